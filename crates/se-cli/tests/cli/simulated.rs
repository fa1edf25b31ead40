//! `se` on the simulated GPUs.

use std::ffi::OsStr;
use std::process::Command;

use se_sim::Simulation;
use serde_json::Value;

use crate::support::{SE, SOME_CASES, assert_has, column, isolate, json, output_of, platform};

pub(crate) fn command(machine: &Simulation, program: impl AsRef<OsStr>) -> Command {
    let mut command = machine.command(program).unwrap();
    isolate(&mut command);
    command
}

/// The output of a run that succeeds and breaks none of the drivers' rules.
#[track_caller]
pub(crate) fn succeeds(machine: &Simulation, args: &str) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    let machine = machine.clone().with("log", log.path().display());
    let output = output_of(command(&machine, SE).args(args.split_whitespace()));
    assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "");
    output
}

fn one_gpu() -> Simulation {
    Simulation::new().with("devices", 1)
}

/// Those of the math libraries.
fn usable_plugins(device: &Value) -> Vec<&Value> {
    let plugins = device["plugins"].as_array().unwrap().iter();
    let plugins = plugins.filter(|plugin| plugin["library"] != "collective");
    plugins.filter(|plugin| plugin["error"].is_null()).map(|plugin| &plugin["name"]).collect()
}

#[test]
fn doctor_finds_every_library_device_and_plugin() {
    let report = json(&succeeds(&Simulation::new(), "doctor --json"));
    let cuda = ("cuda", "NVRTC", ["cublas", "cusolver", "cufft", "curand", "cudnn"]);
    let rocm = ("rocm", "hipRTC", ["rocblas", "rocsolver", "rocfft", "rocrand", "miopen"]);
    for (name, compiler, vendors) in [cuda, rocm] {
        let platform = platform(&report, name);
        for library in platform["libraries"].as_array().unwrap() {
            assert!(std::fs::exists(library["path"].as_str().unwrap()).unwrap());
            assert!(library["version"].is_string() && library["advice"].is_null(), "{library}");
        }
        let selectors = [format!("{name}:0"), format!("{name}:1")];
        assert_eq!(column(&platform["devices"], "device"), selectors);
        for device in platform["devices"].as_array().unwrap() {
            assert_eq!(device["works"], true, "{device}");
            assert_has(&device["compiler"]["name"], &[compiler]);
            let plugins = usable_plugins(device).into_iter();
            let (portable, others): (Vec<_>, Vec<_>) = plugins.partition(|it| *it == "portable");
            assert_eq!(others, vendors);
            assert_eq!(portable.len(), vendors.len());
        }
    }
    assert_eq!(report["auto"], serde_json::json!({ "device": "cuda:0", "passed_over": [] }));
}

#[test]
fn doctor_says_what_a_machine_with_only_drivers_lacks() {
    let hidden = "nvrtc,cublas,cublasLt,cusolver,cufft,curand,cudnn,cuLaunchKernelEx,\
                  hiprtc,rocblas,rocsolver,rocfft,rocrand,MIOpen";
    let machine = one_gpu().with("hide", hidden);
    let report = json(&succeeds(&machine, "doctor --json"));
    for name in ["cuda", "rocm"] {
        let device = &platform(&report, name)["devices"][0];
        assert!(device["works"] == true && usable_plugins(device).is_empty(), "{device}");
        assert_has(&device["compiler"]["error"], &["install"]);
    }
    let libraries =
        ["the CUDA driver 13.0 at ", "it lacks cuLaunchKernelEx\n", "nvidia-cuda-nvrtc"];
    let devices = ["cuda:0 (Simulated CUDA", "blas plugins: none\n", "auto picks cuda:0"];
    assert_has(&succeeds(&machine, "doctor"), &[libraries, devices].concat());
}

#[test]
fn doctor_names_the_call_at_which_a_device_fails() {
    let machine = one_gpu().with("hide", "nvrtc,hiprtc");
    let closed = succeeds(&machine.clone().with("fail", "cuDevicePrimaryCtxRetain=46"), "doctor");
    assert_has(&closed, &["cuda: 0 of 1", "exclusive mode", "picks rocm:0\n  not cuda:0: "]);

    let report = json(&succeeds(&machine.with("fail", "cuMemcpyAsync=999"), "doctor --json"));
    let device = &platform(&report, "cuda")["devices"][0];
    assert_eq!(device["works"], false);
    assert_has(&device["error"], &["cuMemcpyAsync", "999"]);
}

#[test]
fn doctor_names_the_version_of_a_driver_that_is_too_old() {
    let machine = one_gpu().with("cuda_version", "11.8").with("hide", "amdhip64");
    let lines = ["cuda: no usable driver", "refused ", "11.8", "525 or newer", "picks host:0"];
    assert_has(&succeeds(&machine, "doctor"), &lines);
}

fn check_passes(device: &str) {
    let report = json(&succeeds(
        &Simulation::new(),
        &format!("check --json --device {device} {SOME_CASES}"),
    ));
    assert!(report["device"] == format!("{device}:0") && report["failed"] == 0);
    for case in report["cases"].as_array().unwrap().iter().filter(|c| c["status"] != "passed") {
        let reason = case["reason"].as_str().unwrap();
        let is_excused = reason.starts_with("the device lacks") || reason.contains("4 GiB");
        assert!(is_excused, "{case}");
    }
    assert!(report["passed"].as_u64() > report["skipped"].as_u64(), "{report}");
}

#[test]
fn check_passes_on_cuda() {
    check_passes("cuda");
}

#[test]
fn check_passes_on_rocm() {
    check_passes("rocm");
}
