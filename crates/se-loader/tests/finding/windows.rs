//! Windows's names and folders, with stand-ins that are built for this system.

use se_loader::Naming;

use crate::machine::{Machine, choice, cublas, driver, hip, hiprtc, nvrtc, source};

#[test]
fn the_libraries_are_found_where_their_installers_for_windows_put_them() {
    let machine = Machine::new();
    let variables = [
        ("SYSTEMROOT", "win"),
        ("CUDA_PATH", "cuda"),
        ("VIRTUAL_ENV", "venv"),
        ("HIP_PATH", "hip"),
    ];
    let environment = machine.environment(&variables).with_naming(Naming::Windows);
    let absent = driver(&environment).api().unwrap_err().to_string();
    assert!(absent.contains("(nvcuda.dll)"), "{absent}");

    let file = machine.install("win/System32/nvcuda.dll", &source::driver(13000));
    assert_eq!(choice(&driver(&environment)), (file, "13.0".into()));

    machine.install("cuda/bin/x64/cublas64_14.dll", source::FATAL);
    let file = machine.install("cuda/bin/x64/cublas64_13.dll", &source::cublas(13, "1"));
    assert_eq!(choice(&cublas(&environment)), (file, "13.1".into()));

    let wheel = "venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll";
    let file = machine.install(wheel, &source::nvrtc(13, 0));
    assert_eq!(choice(&nvrtc(&environment)), (file, "13.0".into()));

    let file = machine.install("hip/bin/amdhip64_6.dll", &source::hip(60400000));
    assert_eq!(choice(&hip(&environment)), (file, "6.4".into()));
    let file = machine.install("hip/bin/hiprtc0604.dll", source::HIPRTC);
    assert_eq!(choice(&hiprtc(&environment)), (file, "6.4".into()));
}
