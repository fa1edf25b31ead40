//! The file of format version 1, which no release may change or refuse.

use se_core::{DType, Result, f16};
use se_program::Codec;
use se_program::safetensors::TensorFile;
use se_thunk::custom::{CustomArgs, CustomTarget};
use se_thunk::{Feed, InitOptions, Program, RunOptions, Tensor};

use crate::support::{assert_same, fixture, host, run};

fn add(args: &CustomArgs<'_>) -> Result<()> {
    let sums = args.read::<i32>(0)?.into_iter().map(|it| it + i32::from(args.opaque()[0]));
    args.write(0, &sums.collect::<Vec<_>>())
}

/// The real numbers that a tensor of floats is made of.
fn floats(tensor: &Tensor) -> Option<Vec<f64>> {
    let bytes = tensor.bytes();
    Some(match tensor.dtype() {
        DType::F16 => tensor.to_vec::<f16>().unwrap().into_iter().map(f64::from).collect(),
        DType::F64 => tensor.to_vec().unwrap(),
        DType::F32 | DType::C64 => {
            bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into()).collect()
        }
        _ => return None,
    })
}

fn check(program: &Program) {
    // SAFETY: the fixture's kernel has one thread for each element of its operands.
    let executable = unsafe { program.initialize_unchecked(&host(), &InitOptions::new()) }.unwrap();
    let (infeed, outfeed) = (Feed::new(1), Feed::new(2));
    infeed.push(vec![Tensor::new(&[2], &[1, 2]).unwrap()]).unwrap();
    let options = RunOptions::new().with_infeed(&infeed).with_outfeed(&outfeed);
    let given = ("given", Tensor::new(&[2], &[10f32, 20.0]).unwrap());
    let results = run(&executable, &[given], &options).unwrap();

    let item = [Tensor::new(&[2], &[101, 102]), Tensor::new(&[2, 1], &[-3f32, 0.04])];
    assert_eq!(outfeed.pop().unwrap().unwrap(), item.map(Result::unwrap));
    // With one replica, the collectives hand on what they are given, and nothing is received.
    let item = [[10f32, 20.0], [0.0; 2]].map(|values| Tensor::new(&[2], &values).unwrap());
    assert_eq!(outfeed.pop().unwrap().unwrap(), item);
    let expected = TensorFile::open(fixture("version1.results.safetensors")).unwrap();
    assert_eq!(expected.names().len() + 2, results.len());
    for (name, got) in &results[2..] {
        let wanted = expected.read_as(name, got.dtype(), got.shape()).unwrap();
        let Some((got, wanted)) = floats(got).zip(floats(&wanted)) else {
            assert_eq!(got.bytes(), wanted.bytes(), "{name}");
            continue;
        };
        let is_near =
            |(got, wanted): (&f64, &f64)| (got - wanted).abs() <= 2e-5 * (1.0 + wanted.abs());
        assert!(got.iter().zip(&wanted).all(is_near), "{name} is {got:?}, not {wanted:?}");
    }
}

#[test]
fn it_gives_pytorchs_results_and_so_does_its_round_trip() {
    CustomTarget::new(add).register("fixture_add", None).unwrap();
    let program = se_program::load(fixture("version1.json")).unwrap();
    check(&program);
    let codec = Codec::new();
    let text = codec.to_json(&program).unwrap();
    let again = codec.parse(&text).unwrap();
    assert_same(&program, &again);
    assert_eq!(codec.to_json(&again).unwrap(), text);
    check(&again);
}

#[test]
fn it_and_the_manual_have_every_kind() {
    let unknown = Codec::new().parse(r#"{"version": 1, "thunks": [{"kind": ""}]}"#).unwrap_err();
    let kinds: Vec<_> = unknown.message().split_once("there are ").unwrap().1.split(", ").collect();
    assert!(kinds.len() > 35, "{kinds:?}");
    let read = |name| std::fs::read_to_string(fixture(name)).unwrap();
    let (text, manual) = (read("version1.json"), read("../../../../docs/program-files.md"));
    for kind in kinds {
        assert!(text.contains(&format!(r#""kind": "{kind}""#)), "the fixture has no {kind}");
        assert!(manual.contains(&format!("| `{kind}` |")), "the manual has no {kind}");
    }
}
