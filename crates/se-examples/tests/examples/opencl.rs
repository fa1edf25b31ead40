//! The programs on OpenCL, through PoCL.

use std::process::Command;

use serde_json::{Value, json};
use stream_executor::loader::testing::{or_skip, pocl_variables};

use crate::generate::{PROMPT, prompt_ids, saved};
use crate::support::tiny_gpt2::Storage;
use crate::support::tiny_resnet::{Kind, TinyResNet};
use crate::{classify, solve, train};

#[track_caller]
fn with_pocl(program: &str) -> Option<Command> {
    let mut command = Command::new(program);
    command.envs(or_skip(pocl_variables(env!("CARGO_TARGET_TMPDIR")))?);
    Some(command)
}

#[test]
fn generate_gives_the_reference_s_tokens_and_draws_the_host_s() {
    let (reference, folder) = saved(1, &json!({"eos_token_id": null}), Storage::default());
    let tokens = |device: &str, temperature: &str| {
        let mut command = with_pocl(env!("CARGO_BIN_EXE_generate"))?;
        command.arg(PROMPT).arg("--model").arg(folder.path()).args(["--json", "--tokens", "6"]);
        command.args(["--device", device, "--temperature", temperature, "--seed", "7"]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["device"], device);
        Some(report["tokens"].take())
    };
    let Some(greedy) = tokens("opencl:0", "0") else { return };
    assert_eq!(greedy, json!(reference.greedy(&prompt_ids(folder.path()), 6)));
    assert_eq!(tokens("opencl:0", "0.9"), tokens("host:0", "0.9"));
}

#[test]
fn classify_gives_the_reference_s_labels() {
    let Some(command) = with_pocl(env!("CARGO_BIN_EXE_classify")) else { return };
    let reference = TinyResNet::new(Kind::Basic);
    let (folder, args) =
        (reference.save(&json!({})), ["photo.png", "--json", "--device", "opencl"]);
    let output = classify::classify_with(command, folder.path(), &args);
    assert_eq!(classify::assert_reports(&output, &reference)["device"], "opencl:0");
}

#[test]
fn solve_passes_its_checks_with_the_host_s_figures() {
    let Some(command) = with_pocl(env!("CARGO_BIN_EXE_solve")) else { return };
    let sizes = [40, 12, 5];
    let (ours, host) = (solve::assert_solves(command, "opencl:0", sizes), solve::on_host(sizes));
    for (index, name) in
        [(0, "rms_error"), (0, "rms_deviation"), (1, "largest_potential"), (2, "iterations")]
    {
        let [ours, host] = [&ours, &host].map(|figures| figures[index][name].as_f64().unwrap());
        assert!((ours - host).abs() <= 1e-9 * host, "{name} is {ours}, and {host} on the host");
    }
}

#[test]
fn two_replicas_of_train_give_the_host_s_losses() {
    let Some(command) = with_pocl(train::TRAIN) else { return };
    let (folder, args) = (train::stripes(), "--data . --steps 4 --batch 3 --replicas 2 --no-save");
    let report = train::report_of(command, folder.path(), &format!("{args} --device opencl"));
    let host = train::report(folder.path(), args);
    train::assert_near(&report, &host);
    assert_eq!(
        (&report["devices"][1], &report["accuracy"]),
        (&json!("opencl:1"), &host["accuracy"])
    );
}
