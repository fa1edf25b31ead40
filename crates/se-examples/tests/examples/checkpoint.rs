//! Reading safetensors files, sound and damaged.

use std::fs;

use se_examples::checkpoint::Checkpoint;
use se_examples::hub::Repository;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::safetensors::{Array, assemble, encode};
use crate::support::{assert_fails, write_json};

/// The tensor `x` of two rows, after another. Element `i` is [`value`]`(i)`.
fn file(columns: usize, dtype: &str) -> Vec<u8> {
    let first = Array { shape: vec![3], values: vec![9.0; 3] };
    let values = (0..2 * columns).map(|index| value(index).into()).collect();
    encode(
        [("first".into(), &first), ("x".into(), &Array { shape: vec![2, columns], values })],
        dtype,
    )
}

fn value(index: usize) -> f32 {
    (index % 251) as f32 / 4.0 - 30.0
}

fn folder_with(name: &str, bytes: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    folder
}

fn open(folder: &TempDir) -> anyhow::Result<Checkpoint> {
    Checkpoint::open(&Repository::folder(folder.path()))
}

fn weights(bytes: &[u8]) -> TempDir {
    folder_with("model.safetensors", bytes)
}

#[test]
fn every_float_type_reads_as_f32_whole_or_in_part() {
    let expected: Vec<_> = (0..40_002).map(value).collect();
    for dtype in ["F32", "F16", "BF16", "F64"] {
        let folder = weights(&file(20_001, dtype));
        let checkpoint = open(&folder).unwrap();
        let tensor = checkpoint.tensor("x", &[2, 20_001]).unwrap();
        assert!(tensor.read().unwrap() == expected, "{dtype}");
        let mut part = [0.0; 7];
        tensor.read_part(39_995, &mut part).unwrap();
        assert_eq!(part, expected[39_995..]);
        assert_fails(tensor.read_part(39_996, &mut part), &["exceed the 40002"]);
        assert_fails(tensor.read_into(&mut part), &["40002 elements, not 7"]);
    }
}

#[test]
fn a_wrong_name_shape_or_type_is_named() {
    let folder = weights(&file(3, "I8"));
    let checkpoint = open(&folder).unwrap();
    assert_fails(checkpoint.tensor("y", &[2, 3]), &["model.safetensors", "no tensor y"]);
    assert_fails(checkpoint.tensor("x", &[3, 2]), &["model.safetensors", "[2, 3]", "[3, 2]"]);
    assert_fails(checkpoint.tensor("x", &[2, 3]), &["model.safetensors", "holds I8"]);
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let bytes = file(3, "F32");
    for length in 0..bytes.len() {
        assert_fails(open(&weights(&bytes[..length])), &["model.safetensors", "truncated"]);
    }
}

#[test]
fn a_foreign_or_damaged_file_is_named_for_what_it_is() {
    let entry = |shape: &[u64], start: u64, end: u64| json!({"dtype": "F32", "shape": shape, "data_offsets": [start, end]});
    for (bytes, cause) in [
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "git lfs pull"),
        (b"<!DOCTYPE html><html>".to_vec(), "begins with \"<!DOCTYPE"),
        (b"PK\x03\x04 and the rest of it".to_vec(), "zip archive"),
        (b"\xff\xff\xff\xff\xff\xff\xff\xff{}".to_vec(), "not a safetensors file"),
        ([file(3, "F32"), vec![0]].concat(), "damaged"),
        (assemble(&json!({"x": {"dtype": "F32"}}), &[]), "it has no shape"),
        (assemble(&json!({"x": entry(&[1 << 32, 1 << 32], 0, 0)}), &[]), "does not fit"),
        (assemble(&json!({"x": entry(&[1 << 40], 0, 4 << 40)}), &[0; 4]), "truncated"),
        (assemble(&json!({"x": entry(&[1], 0, 4), "y": entry(&[1], 0, 4)}), &[0; 4]), "spans"),
    ] {
        assert_fails(open(&weights(&bytes)), &["model.safetensors", cause]);
    }
}

#[test]
fn a_changed_header_byte_gives_an_error_or_the_right_values() {
    let (sound, mut rng) = (file(3, "F32"), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let mut bytes = sound.clone();
        bytes[rng.usize(..sound.len() - 9 * 4)] = rng.u8(b'0'..=b'9');
        if let Ok(values) = open(&weights(&bytes)).and_then(|c| c.tensor("x", &[2, 3])?.read()) {
            assert_eq!(values, (0..6).map(value).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_missing_or_outside_shard_is_named() {
    let folder = folder_with("one.safetensors", &file(3, "F32"));
    for (shard, cause) in [("two.safetensors", "has no"), ("../two.safetensors", "inside")] {
        let index = json!({"weight_map": {"x": "one.safetensors", "y": shard}});
        write_json(folder.path(), "model.safetensors.index.json", &index);
        assert_fails(open(&folder), &[shard, cause]);
    }
}

#[test]
fn pickled_weights_come_with_a_way_to_convert_them() {
    assert_fails(
        open(&folder_with("pytorch_model.bin", b"")),
        &["pytorch_model.bin", "save_pretrained"],
    );
    assert_fails(open(&tempdir().unwrap()), &["has no weights"]);
}
