//! The models and their programs on the simulated GPUs.

use std::process::Output;

use se_sim::Simulation;
use serde_json::{Value, json};

use crate::generate::{
    PROMPT, assert_logits_match, assert_refused, assert_runs_end, prompt_ids, saved,
};
use crate::support::tiny_gpt2::Storage;
use crate::support::tiny_resnet::{Kind, TinyResNet};
use crate::{classify, sampling, solve, train};

/// The tokens of a prompt, and the most that are added.
const LENGTHS: [usize; 2] = [9, 3];
const TOKENS: usize = 6;
const ALL_BUT_DRIVERS: &str = "nvrtc,cublas,hiprtc,rocblas";

#[test]
fn logits_match_the_reference_in_any_order_of_the_driver_s_work() {
    for (device, product) in [("cuda", "cublasLtMatmul"), ("rocm:1", "rocblas_gemm_ex")] {
        Simulation::new().seeds(0..3).test(|sim| {
            assert_logits_match(device, &json!({}), LENGTHS);
            let calls = sim.calls();
            assert!(calls.iter().any(|(name, _)| name.starts_with(product)), "{calls:?}");
        });
    }
}

#[test]
fn logits_match_the_reference_without_the_vendor_s_blas() {
    let changes = json!({"activation_function": "silu", "tie_word_embeddings": false});
    for device in ["cuda:1", "rocm"] {
        Simulation::new().with("hide", "cublas,rocblas").seeds(0..3).test(|sim| {
            assert_logits_match(device, &changes, LENGTHS);
            assert!(sim.calls().iter().all(|(name, _)| !name.contains("blas")));
        });
    }
}

#[test]
fn a_run_on_a_gpu_ends_when_its_reader_leaves_or_its_text_does() {
    for device in ["cuda", "rocm"] {
        Simulation::new().seeds(0..1).test(|_| assert_runs_end(device));
    }
}

#[test]
fn the_portable_sampler_chooses_as_the_reference_does() {
    for device in ["cuda", "rocm"] {
        Simulation::new().seeds(0..1).test(|_| {
            sampling::assert_greedy(device, [1, 255, 700]);
            sampling::assert_draws(device);
            sampling::assert_needs_a_finite_maximum(device, [0, 299]);
        });
    }
}

/// Runs `generate` on a machine that lacks `hidden`, and gives the reference's tokens too.
fn generate(hidden: &str, device: &str) -> (Output, Value) {
    let (reference, folder) = saved(1, &json!({"eos_token_id": null}), Storage::default());
    let log = tempfile::NamedTempFile::new().unwrap();
    let machine = Simulation::new().with("hide", hidden).with("log", log.path().display());
    let mut command = machine.command(env!("CARGO_BIN_EXE_generate")).unwrap();
    command.env_remove("SE_DEVICE").arg(PROMPT).arg("--model").arg(folder.path());
    command.args(["--json", "--device", device, "--tokens", &TOKENS.to_string()]);
    let output = command.output().unwrap();
    assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "");
    (output, json!(reference.greedy(&prompt_ids(folder.path()), TOKENS)))
}

/// Checks that `auto` gives the reference's tokens on `device`, and returns what it had to say.
#[track_caller]
fn assert_auto_runs_on(device: &str, hidden: &str) -> String {
    let (output, tokens) = generate(hidden, "auto");
    let remarks = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{remarks}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&report["device"], &report["tokens"]), (&device.into(), &tokens));
    remarks
}

#[test]
fn generate_takes_whichever_gpu_there_is_and_gives_the_same_tokens() {
    for (device, hidden) in [("cuda:0", ""), ("rocm:0", "cuda"), ("host:0", "cuda,amdhip64")] {
        assert_eq!(assert_auto_runs_on(device, hidden), "");
    }
}

#[test]
fn with_only_a_driver_generate_says_what_to_install_and_runs_on_the_host() {
    let remarks = assert_auto_runs_on("host:0", ALL_BUT_DRIVERS);
    for part in ["not using cuda:0", "pip install nvidia-cuda-nvrtc", "install hipRTC"] {
        assert!(remarks.contains(part), "expected {part:?} in: {remarks}");
    }
}

#[test]
fn with_only_a_driver_a_named_gpu_fails_with_the_same_advice() {
    for (device, advice) in [("cuda", "pip install nvidia-cuda-nvrtc"), ("rocm", "install hipRTC")]
    {
        assert_refused(&generate(ALL_BUT_DRIVERS, device).0, &[device, advice]);
    }
}

#[test]
fn resnet_logits_match_the_reference_on_both_gpus() {
    for (device, kind) in [
        ("cuda", Kind::Basic),
        ("rocm", Kind::Basic),
        ("cuda:1", Kind::Next),
        ("rocm:1", Kind::Bottleneck),
    ] {
        Simulation::new().seeds(0..1).test(|_| classify::assert_logits_match(device, kind));
    }
}

#[test]
fn classify_takes_whichever_device_can_run_it_and_gives_the_same_labels() {
    let reference = TinyResNet::new(Kind::Basic);
    let folder = reference.save(&json!({}));
    let machines = [("cuda:0", ""), ("rocm:0", "cuda"), ("host:0", ALL_BUT_DRIVERS)];
    for (device, hidden) in machines {
        let machine = Simulation::new().with("hide", hidden);
        let mut command = machine.command(env!("CARGO_BIN_EXE_classify")).unwrap();
        command.env_remove("SE_DEVICE");
        let output = classify::classify_with(command, folder.path(), &["photo.png", "--json"]);
        assert_eq!(classify::assert_reports(&output, &reference)["device"], device);
    }
}

#[test]
fn solve_passes_its_checks_on_both_gpus_with_and_without_the_vendor_s_libraries() {
    let libraries = "cublas,cusolver,cufft,cudnn,rocblas,rocsolver,rocfft,MIOpen";
    for (device, hidden) in
        [("cuda:0", ""), ("rocm:0", ""), ("cuda:1", libraries), ("rocm:1", libraries)]
    {
        let log = tempfile::NamedTempFile::new().unwrap();
        let machine = Simulation::new().with("hide", hidden).with("log", log.path().display());
        let command = machine.command(env!("CARGO_BIN_EXE_solve")).unwrap();
        solve::assert_solves(command, device, [40, 12, 5]);
        assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "");
    }
}

#[test]
fn with_only_a_driver_solve_says_what_to_install() {
    let machine = Simulation::new().with("hide", ALL_BUT_DRIVERS);
    let mut command = machine.command(env!("CARGO_BIN_EXE_solve")).unwrap();
    let output = command.args(["--device", "cuda"]).output().unwrap();
    assert_refused(&output, &["pip install nvidia-cuda-nvrtc"]);
}

#[test]
fn two_replicas_of_train_give_the_host_s_losses_with_and_without_the_vendor_s_libraries() {
    let (folder, args) = (train::stripes(), "--data . --steps 4 --batch 3 --replicas 2 --no-save");
    let host = train::report(folder.path(), args);
    for (device, hidden) in [("cuda", ""), ("rocm", ""), ("cuda", "cublas,cudnn,nccl")] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let machine = Simulation::new().with("hide", hidden).with("log", log.path().display());
        let (command, args) =
            (machine.command(train::TRAIN).unwrap(), format!("{args} --device {device}"));
        let report = train::report_of(command, folder.path(), &args);
        train::assert_near(&report, &host);
        assert_eq!(report["devices"][1], format!("{device}:1"));
        assert_eq!(report["accuracy"], host["accuracy"]);
        assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "");
    }
}
