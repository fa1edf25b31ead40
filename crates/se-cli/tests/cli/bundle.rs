//! The script that runs from the bundle of `ci/gpu`, with stand-ins for the programs beside `se`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use se_sim::Simulation;
use tempfile::TempDir;

use crate::simulated::command;
use crate::support::{SE, assert_has, text};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/gpu-run");
const QUICK: [&str; 4] = ["--check", "empty_fills", "--bench", "alloc"];

struct Bundle(TempDir);

impl Bundle {
    fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        symlink(SE, folder.path().join("se")).unwrap();
        symlink(SCRIPT, folder.path().join("run")).unwrap();
        Self(folder).with_program("solve", "true").with_program("train", r#"echo "train got $*""#)
    }

    /// Adds a shell script. Another process writes it, as a file that this one had open while a
    /// second test forked could not be executed.
    fn with_program(self, name: &str, body: &str) -> Self {
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", write]).arg(self.0.path().join(name)).arg(body);
        assert!(shell.status().unwrap().success());
        self
    }

    /// The status and the report.
    fn run(&self, machine: &Simulation, args: &[&str]) -> (Option<i32>, String) {
        let folder: &Path = self.0.path();
        let mut run = command(machine, folder.join("run"));
        run.env("SE_SANITIZER", folder.join("compute-sanitizer"));
        let output = run.current_dir(folder).args(QUICK).args(args).output().unwrap();
        let report = fs::read_to_string(folder.join("gpu-report.txt")).unwrap_or_default();
        assert_eq!(text(&output.stdout), report, "{}", text(&output.stderr));
        (output.status.code(), report)
    }
}

/// The compilers would only make `se doctor` slower.
fn machine() -> Simulation {
    Simulation::new().with("hide", "nvrtc,hiprtc")
}

#[test]
fn the_first_gpu_of_each_platform_is_reported_and_what_was_not_run_is_named() {
    let (status, report) = Bundle::new().run(&machine(), &[]);
    assert_eq!(status, Some(0), "{report}");
    let passed = ["passed   doctor\n", "passed   check cuda:0: 1 passed", "passed   bench rocm:0"];
    let notes = ["not run  compute-sanitizer", "not run  generate", "simulated"];
    assert_has(&report, &[passed, notes].concat());
    assert_has(&report, &["passed   solve cuda:0", "train got --device rocm:0"]);
    assert!(!report.contains("check cuda:1"), "{report}");
}

#[test]
fn it_goes_on_after_a_failure_and_fails_at_the_end() {
    let sanitizer = r#"echo "sanitizer got $*"; [ "$2" != racecheck ]"#;
    let bundle = Bundle::new().with_program("compute-sanitizer", sanitizer);
    let (status, report) = bundle.run(&machine(), &["rocm:7", "cuda:1"]);
    assert_eq!(status, Some(1), "{report}");
    let failed = ["FAILED   check rocm:7", "no device 7", "FAILED   racecheck cuda:1"];
    let later = ["passed   bench cuda:1", "passed   synccheck cuda:1", "got --tool memcheck"];
    assert_has(&report, &[failed, later].concat());
}

#[test]
fn a_machine_with_no_gpu_fails_with_the_doctor_s_advice() {
    let (status, report) = Bundle::new().run(&Simulation::new().with("hide", "cuda,amdhip64"), &[]);
    assert_eq!(status, Some(1), "{report}");
    assert_has(&report, &["install NVIDIA's driver", "FAILED   there is no GPU"]);
}

#[test]
fn a_gpu_must_generate_the_tokens_that_the_host_does() {
    let generate =
        r#"case "$*" in *rocm*) echo '{"tokens":[1,3]}' ;; *) echo '{"tokens":[1,2]}' ;; esac"#;
    let bundle = Bundle::new().with_program("generate", generate);
    let (status, report) = bundle.run(&machine(), &["--model", "."]);
    assert_eq!(status, Some(1), "{report}");
    assert_has(
        &report,
        &["passed   cuda:0 gives the host's", "FAILED   rocm:0 gives other tokens"],
    );
}

#[test]
fn a_wrong_argument_is_refused_before_anything_runs() {
    for args in [&["--model", "no-such-folder"][..], &["--model"], &["--fast"]] {
        assert_eq!(Bundle::new().run(&machine(), args), (Some(2), String::new()));
    }
}
