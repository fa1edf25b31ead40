//! `se doctor` on machines with no GPU.

use serde_json::json;
use stream_executor::loader::testing::{or_skip, pocl_variables};

use crate::support::{assert_has, column, json, platform, succeeds};

#[test]
fn with_no_driver_it_says_what_to_install_and_that_auto_picks_the_host() {
    let report = json(&succeeds("doctor --json", &[]));
    assert_eq!(column(&report["platforms"], "name"), ["cuda", "rocm", "opencl", "host"]);
    for (name, compiler) in [("cuda", "NVRTC"), ("rocm", "hipRTC")] {
        let platform = platform(&report, name);
        assert!(platform["devices"] == json!([]) && platform["libraries"][1]["name"] == compiler);
        for library in platform["libraries"].as_array().unwrap() {
            assert!(library.get("path").is_none() && library.get("version").is_none());
            assert_has(&library["advice"], &["install", "SE_LIBRARY_PATH"]);
        }
    }
    assert_has(&platform(&report, "opencl")["libraries"][0]["advice"], &["install an ICD loader"]);
    assert_has(&report["mpi"]["advice"], &["install"]);
    let host = &platform(&report, "host")["devices"][0];
    assert!(host["works"] == true && host["compiler"]["name"].is_string(), "{host}");
    assert_eq!(column(&host["plugins"], "name")[..10], ["cpu", "portable"].repeat(5));
    assert_eq!(host["plugins"][10]["library"], "collective");
    assert!(column(&host["plugins"], "error").iter().all(|error| error.is_null()), "{host}");
    assert_eq!(report["auto"]["device"], "host:0");
    assert_eq!(column(&report["auto"]["passed_over"], "device"), ["cuda", "rocm", "opencl"]);

    let libraries = ["cuda: no usable driver\n", "NVRTC was not found\n", "to fix: "];
    let rest = ["blas plugins: cpu, portable\n", "auto picks host:0\n", "not rocm: the HIP"];
    assert_has(&succeeds("doctor", &[]), &[libraries, rest].concat());
}

#[test]
#[cfg(target_os = "linux")]
fn each_place_tried_is_listed_with_what_came_of_it() {
    let (empty, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let file = broken.path().join("libcuda.so.1");
    std::fs::write(&file, "not a library").unwrap();
    let (empty, file) = (empty.path().to_str().unwrap(), file.to_str().unwrap());
    let path = format!("{empty}:{}", broken.path().display());
    let variables = [("SE_LIBRARY_PATH", path.as_str())];

    let report = json(&succeeds("doctor --json", &variables));
    let tried = &platform(&report, "cuda")["libraries"][0]["tried"];
    assert_eq!(column(tried, "path"), [empty, file]);
    assert_eq!(column(tried, "outcome"), ["absent", "refused"]);
    assert!(tried[1]["origin"] == "SE_LIBRARY_PATH" && tried[1]["reason"].is_string());

    let (absent, refused) = (format!("not in: {empty}\n"), format!("refused {file}: "));
    assert_has(&succeeds("doctor", &variables), &["driver can't be used\n", &absent, &refused]);
}

#[test]
fn the_host_works_without_a_compiler_and_says_what_that_costs() {
    let variables = [("SE_HOST_CXX", "no-such-compiler")];
    let report = json(&succeeds("doctor --json", &variables));
    let host = &platform(&report, "host")["devices"][0];
    assert!(host["works"] == true && host["plugins"][0].get("error").is_none(), "{host}");
    assert_has(&host["compiler"]["error"], &["no-such-compiler", "install g++"]);
    assert_has(&host["plugins"][1]["error"], &["install g++"]);
    let lines = ["no compiler: ", "blas plugins: cpu\n", "not portable: it needs the compiler\n"];
    assert_has(&succeeds("doctor", &variables), &lines);
}

#[test]
fn it_says_when_auto_follows_the_variable_and_succeeds_while_a_device_works() {
    let second = [("SE_HOST_DEVICES", "2"), ("SE_DEVICE", "host:1")];
    assert_has(&succeeds("doctor", &second), &["2 of 2", "auto picks host:1, as SE_DEVICE is"]);
    assert_has(&succeeds("doctor", &[("SE_DEVICE", " Auto")]), &["auto picks host:0\n"]);

    let absent = [("SE_DEVICE", "cuda")];
    assert_has(&succeeds("doctor", &absent), &["auto picks nothing: ", "chosen by SE_DEVICE"]);
    let auto = json(&succeeds("doctor --json", &absent))["auto"].take();
    assert!(auto["variable"] == "cuda" && auto["error"].is_string() && auto["device"].is_null());
}

#[test]
fn with_the_real_drivers_and_no_gpu_it_says_so_and_auto_picks_the_host() {
    let path = std::env::var("SE_VENDOR_DIR").and_then(|_| std::env::var("SE_LIBRARY_PATH"));
    let path = path.map_err(|_| "the real drivers are not at hand; run ci/vendor, as it says");
    let Some(path) = or_skip(path) else { return };
    // No device has this number, so a machine with GPUs shows none.
    let hidden = [("CUDA_VISIBLE_DEVICES", "-1"), ("HIP_VISIBLE_DEVICES", "-1")];
    let variables = [hidden[0], hidden[1], ("SE_LIBRARY_PATH", &path)];

    let report = json(&succeeds("doctor --json", &variables));
    assert_eq!(report["auto"]["device"], "host:0");
    let reasons = column(&report["auto"]["passed_over"], "reason");
    let expected = [("cuda", "CUDA_ERROR_NO_DEVICE"), ("rocm", "hipErrorNoDevice")];
    assert_eq!(reasons.len(), expected.len() + 1);
    // PoCL is in reach too, and loading it beside this ROCm would abort.
    assert_has(&reasons[2], &["LLVM", "name the device"]);
    for ((name, status), reason) in expected.into_iter().zip(reasons) {
        let platform = platform(&report, name);
        assert_has(&platform["error"], &[status, "lists a GPU"]);
        assert_eq!(platform["error"], reason);
        for driver_or_compiler in &platform["libraries"].as_array().unwrap()[..2] {
            assert!(driver_or_compiler["version"].is_string(), "{driver_or_compiler}");
        }
    }
    let lines = ["cuda: cuInit failed: no CUDA-capable device", "NVRTC 13.0 at ", "picks host:0"];
    assert_has(&succeeds("doctor", &variables), &lines);
}

#[test]
fn an_opencl_cpu_works_by_name_and_is_never_picked() {
    let Some(pocl) = or_skip(pocl_variables(env!("CARGO_TARGET_TMPDIR"))) else { return };
    let variables = Vec::from_iter(pocl.iter().map(|(name, value)| (*name, value.as_str())));

    let report = json(&succeeds("doctor --json", &variables));
    let device = &platform(&report, "opencl")["devices"][0];
    assert_eq!(device["works"], true, "{device}");
    assert_has(&device["compiler"]["name"], &["Portable Computing Language"]);
    assert_eq!(report["auto"]["device"], "host:0");
    assert_has(&report["auto"]["passed_over"][2]["reason"], &["no GPU", "opencl:0"]);
    assert_has(&succeeds("check --device opencl fill::", &variables), &["opencl:0", "0 failed"]);

    let no_driver = tempfile::tempdir().unwrap();
    let no_driver = [variables[0], ("OCL_ICD_VENDORS", no_driver.path().to_str().unwrap())];
    let words = ["opencl: the ICD loader finds no OpenCL driver", "/etc/OpenCL/vendors"];
    assert_has(&succeeds("doctor", &no_driver), &words);
}

#[test]
#[cfg(target_os = "linux")]
fn auto_picks_an_opencl_gpu_and_devices_that_cannot_be_used_are_listed_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/opencl_devices.c");
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", source, "-o"]).arg(folder.path().join("libOpenCL.so.1"));
    assert!(compiler.status().unwrap().success());

    let variables = [("SE_LIBRARY_PATH", folder.path().to_str().unwrap())];
    let report = json(&succeeds("doctor --json", &variables));
    let devices = &platform(&report, "opencl")["devices"];
    assert_eq!(column(devices, "name"), ["new GPU", "CPU", "old GPU", "unshared GPU"]);
    assert_eq!(report["auto"]["device"], "opencl:0");
    assert_has(&devices[0]["error"], &["has no clCreateCommandQueueWithProperties"]);
    assert_has(&devices[2]["error"], &["OpenCL 1.2", "2.0 or 3.0"]);
    assert_has(&devices[3]["error"], &["no shared virtual memory"]);
    assert_has(&succeeds("devices", &variables), &["old GPU", "no shared virtual memory"]);
}
