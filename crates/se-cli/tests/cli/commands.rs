//! `se devices`, `se check` and `se bench` on a machine with no GPU.

use std::process::Stdio;

use serde_json::Value;

use crate::support::{SOME_CASES, fails, json, platform, se, succeeds};

fn host_devices(variables: &[(&str, &str)]) -> Vec<Value> {
    let listing = json(&succeeds("devices --json", variables));
    platform(&listing, "host")["devices"].as_array().unwrap().clone()
}

#[test]
fn devices_gives_what_is_known_and_leaves_out_the_rest() {
    let [host] = &host_devices(&[("SE_HOST_THREADS", "3")])[..] else { panic!("not one device") };
    assert_eq!((&host["device"], &host["kind"]), (&"host:0".into(), &"cpu".into()));
    assert_eq!((&host["cores"], &host["address_bits"]), (&3.into(), &usize::BITS.into()));
    assert!(host["capabilities"].as_array().unwrap().contains(&"rust-kernels".into()));
    assert_eq!((&host["blas_plugins"][0], &host["dnn_plugins"][0]), (&"cpu".into(), &"cpu".into()));
    if cfg!(target_os = "linux") {
        assert!(
            host["memory_free_bytes"].as_u64().unwrap() <= host["memory_bytes"].as_u64().unwrap()
        );
    }
    assert!(host.get("pci_id").is_none() && host.get("memory_limit_bytes").is_none());

    let listing = succeeds("devices", &[]);
    for fact in ["host:0\n", host["name"].as_str().unwrap(), "rust-kernels", "blas plugins"] {
        assert!(listing.contains(fact), "{listing}");
    }
}

#[test]
fn variables_set_the_number_of_devices_and_their_limit() {
    let devices = host_devices(&[("SE_HOST_DEVICES", "3"), ("SE_MEMORY_LIMIT_MB", "5")]);
    let names: Vec<_> = devices.iter().map(|device| &device["device"]).collect();
    assert_eq!(names, ["host:0", "host:1", "host:2"]);
    assert!(devices.iter().all(|device| device["memory_limit_bytes"] == 5 << 20));
}

#[test]
fn a_bad_variable_is_named_with_its_value_by_every_command() {
    for (name, value) in [
        ("SE_HOST_DEVICES", "0"),
        ("SE_HOST_DEVICES", "two"),
        ("SE_HOST_ISA", "sse9"),
        ("SE_HOST_THREADS", "-1"),
        ("SE_MEMORY_LIMIT_MB", "0"),
        ("SE_MEMORY_LIMIT_MB", "2GB"),
        ("SE_MEMORY_LIMIT_MB", "18446744073709551615"),
    ] {
        let (variables, words) = ([(name, value)], [name, value]);
        assert_eq!(fails("check", &variables, &words), "");
        assert_eq!(fails("bench alloc --json", &variables, &words), "");
        for command in ["devices", "devices --json", "doctor", "doctor --json"] {
            let listing = fails(command, &variables, &["no device"]);
            assert!(words.iter().all(|word| listing.contains(word)), "{listing}");
        }
    }
}

#[test]
fn the_flag_chooses_the_device_and_else_the_variable() {
    let variables = [("SE_HOST_DEVICES", "3"), ("SE_DEVICE", "host:2")];
    let device = |flag| json(&succeeds(&format!("check empty_fills --json {flag}"), &variables));
    assert_eq!(device("")["device"], "host:2");
    assert_eq!(device("--device host:1")["device"], "host:1");
    assert!(succeeds("bench alloc", &variables).starts_with("host:2"));
    succeeds("check empty_fills --device host", &[("SE_DEVICE", "no:such")]);
}

#[test]
fn an_unknown_device_is_an_error_and_never_another_device() {
    for command in ["check", "bench"] {
        for (selector, word) in
            [("abacus", "host"), ("host:7", "only device 0"), ("host:x", "auto")]
        {
            assert_eq!(fails(&format!("{command} --device {selector}"), &[], &[word]), "");
            assert_eq!(fails(command, &[("SE_DEVICE", selector)], &[word, "SE_DEVICE"]), "");
        }
    }
}

#[test]
fn a_gpu_that_is_named_and_absent_is_an_error_with_advice() {
    assert_eq!(fails("check --device cuda", &[], &["libcuda.so.1", "install"]), "");
    assert_eq!(fails("bench", &[("SE_DEVICE", "rocm")], &["libamdhip64", "SE_DEVICE"]), "");
}

#[test]
fn check_passes_and_counts_its_cases() {
    let report = json(&succeeds(&format!("check --json {SOME_CASES}"), &[]));
    let cases = report["cases"].as_array().unwrap();
    let count = |status| cases.iter().filter(|case| case["status"] == status).count();
    assert!(["passed", "failed", "skipped"].iter().all(|status| report[status] == count(*status)));
    assert!(count("passed") > 100 && count("passed") + count("skipped") == cases.len());
}

#[test]
fn the_libraries_pass_at_every_level_of_vector_instructions() {
    for isa in ["scalar", "neon", "avx2", "avx512"] {
        // With no compiler, the host's own plugins take every call.
        let variables = [("SE_HOST_ISA", isa), ("SE_HOST_CXX", "no-such-compiler")];
        let architecture = host_devices(&variables)[0]["architecture"].clone();
        if !architecture.as_str().unwrap().ends_with(isa) {
            assert_ne!(isa, "scalar");
            println!("skipping {isa}: the widest level within it is {architecture}");
            continue;
        }
        let report =
            json(&succeeds("check blas:: gemm:: softmax:: attention:: --json", &variables));
        assert!(report["passed"] != 0 && report["failed"] == 0 && report["skipped"] == 0);
    }
}

#[test]
fn a_failing_case_gives_its_reason_and_status_1() {
    let (limit, args) = ([("SE_MEMORY_LIMIT_MB", "1")], "check a_copy_sees empty_fills");
    let report = json(&fails(&format!("{args} --json"), &limit, &["1 of 2 cases failed"]));
    assert!(report["passed"] == 1 && report["failed"] == 1 && report["skipped"] == 0);
    assert!(report["cases"][0]["reason"].as_str().unwrap().contains("SE_MEMORY_LIMIT_MB"));
    assert!(fails(args, &limit, &[]).ends_with("1 passed, 1 failed, 0 skipped\n"));
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    fails("check fill:: no_such_case", &[], &["no_such_case", "callback"]);
}

#[test]
fn bench_prints_a_line_for_each_case_in_order() {
    let cases = ["launch_wait", "gemm_3x70x9", "alloc_100000_live", "launch", "alloc"];
    let output = succeeds(&format!("bench --json {}", cases.join(" ")), &[]);
    let lines: Vec<_> = output.lines().map(json).collect();
    assert_eq!(lines.iter().map(|line| &line["case"]).collect::<Vec<_>>(), cases);
    for line in &lines {
        assert!(line["seconds"].as_f64().unwrap() > 0.0 && line.as_object().unwrap().len() == 2);
    }
    assert!(succeeds("bench gemm_1x1x1", &[]).contains("GFLOP/s"));
    assert_eq!(succeeds("bench portable_saxpy portable_reduction --json", &[]).lines().count(), 2);
}

#[test]
fn an_unknown_case_lists_the_known_ones_before_any_runs() {
    for case in ["lunch", "gemm_4x4", "gemm_4x4x4x4", "gemm_0x4x4", "gemm_4xfourx4"] {
        let words = [case, "launch_wait", "gemm_128x3072x768", "gemm_MxNxK"];
        assert_eq!(fails(&format!("bench alloc {case}"), &[], &words), "");
    }
}

#[test]
fn a_product_that_cannot_fit_is_an_error() {
    let limit = [("SE_MEMORY_LIMIT_MB", "1")];
    fails("bench gemm_1024x1024x8", &limit, &["gemm_1024x1024x8", "4194304", "1048576"]);
    fails(&format!("bench gemm_{}x1x1", usize::MAX / 8), &[], &["exceed"]);
    fails(&format!("bench gemm_{}x2x2", usize::MAX), &[], &["too large"]);
}

#[test]
fn a_closed_pipe_changes_no_status() {
    for (args, status) in [
        ("devices", 0),
        ("doctor", 0),
        ("bench alloc --json", 0),
        ("check empty_fills", 0),
        ("check a_copy_sees", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = se(args, &[("SE_MEMORY_LIMIT_MB", "1")]);
        command.stdout(writer.try_clone().unwrap()).stderr(writer).stdin(Stdio::null());
        assert_eq!(command.status().unwrap().code(), Some(status), "se {args}");
    }
}
