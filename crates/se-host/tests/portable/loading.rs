//! Faults, the choice among a module's forms, and loading without a compiler.

use se_core::kernel::{Format, Image, RustKernel, RustModule};
use se_core::{Args, Block, ErrorKind, ModuleSpec};
use se_kernel::host::{self, Options};

use crate::Bench;

fn source() -> Image {
    Image::source(include_str!("kernels/faults.cu")).with_name("faults.cu")
}

fn assert_runs(bench: &Bench) {
    let mut x = bench.zeros::<i32>(64);
    bench.launch("fine", 1, 64, Args::new().write(&mut x));
    assert_eq!(bench.download(&x), (0..64).map(|thread| thread ^ 1).collect::<Vec<_>>());
}

#[test]
fn a_fault_poisons_its_stream_and_names_its_place() {
    let mut bench = Bench::new(source());
    for (name, grid, words) in [
        ("trap", 4, ["faults.cu:2:", "trapped", "block (2, 0, 0), thread (5, 0, 0)"]),
        ("divide", 1, ["faults.cu:3:", "divided by zero", "divide"]),
        ("check", 4, ["faults.cu:6:", "seen != 40", "block (3, 0, 0), thread (41, 0, 0)"]),
    ] {
        let mut x = bench.zeros::<i32>(64);
        bench.launch(name, grid, 64, Args::new().write(&mut x));
        let error = bench.stream.wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DeviceFault);
        assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");

        bench.stream = bench.module.executor().stream().unwrap();
        assert_runs(&bench);
    }
}

#[test]
fn a_rust_form_is_preferred_to_source() {
    let rust = RustModule::new().with_kernel("fine", RustKernel::new(|_: &Block<'_>| {}));
    let spec = ModuleSpec::new().with_image(Image::source("not C")).with_rust(rust);
    assert!(Bench::load(&spec).unwrap().kernel("fine").is_safe());
}

#[test]
fn source_stands_in_for_a_library_that_does_not_load() {
    // SAFETY: it is damaged, and not forged.
    let stale = unsafe { Image::new(Format::HostLibrary, "stale").trusted() };
    let spec = ModuleSpec::new().with_image(stale);
    assert_eq!(Bench::load(&spec).err().unwrap().kind(), ErrorKind::InvalidArgument);
    assert_runs(&Bench::load(&spec.with_image(source())).unwrap());
}

/// Runs the calling test again in a process with `variables` set, where `ROLE` tells it so.
fn rerun(variables: &[(&str, &std::path::Path)]) {
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", &name]).envs(variables.iter().copied()).output().unwrap();
    let log = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && log.contains("1 passed"), "{log}");
}

const ROLE: &str = "SE_TEST_CHILD";

#[test]
fn without_a_compiler_source_is_unavailable_and_a_prebuilt_library_runs() {
    if let Some(library) = std::env::var_os(ROLE) {
        let spec = ModuleSpec::new().with_image(source());
        let error = Bench::load(&spec).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("install g++"), "{error}");

        // SAFETY: the parent process compiled it.
        let prebuilt = unsafe { Image::from_file(Format::HostLibrary, library).unwrap().trusted() };
        let bench = Bench::load(&spec.with_image(prebuilt)).unwrap();
        assert_eq!(bench.module.executor().compiler().unwrap_err().kind(), ErrorKind::Unavailable);
        return assert_runs(&bench);
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("library");
    std::fs::write(
        &library,
        host::compile(&source(), &Options::new().for_any_cpu()).unwrap().bytes(),
    )
    .unwrap();
    rerun(&[(ROLE, &library), ("PATH", folder.path()), ("SE_HOST_CXX", "".as_ref())]);
}

#[test]
#[cfg(unix)]
fn loading_a_cached_kernel_starts_no_compiler() {
    use std::os::unix::fs::PermissionsExt;

    if std::env::var_os(ROLE).is_some() {
        return assert_runs(&Bench::new(source()));
    }
    let folder = tempfile::tempdir().unwrap();
    let (wrapper, starts) = (folder.path().join("c++"), folder.path().join("starts"));
    let script =
        format!("#!/bin/sh\necho >> {starts:?}\nexec {:?} \"$@\"\n", host::compiler().unwrap());
    std::fs::write(&wrapper, script).unwrap();
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o700)).unwrap();
    let started_so_far = || {
        rerun(&[
            (ROLE, folder.path()),
            ("SE_KERNEL_CACHE", folder.path()),
            ("SE_HOST_CXX", &wrapper),
        ]);
        std::fs::read(&starts).unwrap().len()
    };
    let first = started_so_far();
    assert!(first > 0);
    assert_eq!(started_so_far(), first);
}
