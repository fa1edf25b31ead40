//! `SE_CHECK` and `SE_ALLOCATIONS`, each in a process of its own.

use std::process::Command;
use std::sync::Arc;

use se_core::Buffer;
use se_core::check::CheckLevel;
use se_core::plugin::{PluginInfo, PluginRegistry};

const CHILD: &str = "SE_TEST_CHILD";

/// In the parent, runs this test again with `variable` set, and gives what that wrote to standard
/// error. In the child, runs `body`.
fn in_child(variable: &str, value: &str, body: impl FnOnce()) -> Option<String> {
    if let Ok(chosen) = std::env::var(CHILD) {
        (chosen == value).then(body);
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(CHILD, value).env(variable, value).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_variable_chooses_the_level_unless_the_program_does() {
    let level = || se_host::new_platform(1).executor(0).map(|it| it.options().checks());
    in_child("SE_CHECK", "nan", || assert_eq!(level().unwrap(), CheckLevel::Nan));
    in_child("SE_CHECK", "1", || {
        assert_eq!(level().unwrap(), CheckLevel::On);
        let off = se_core::DeviceOptions::new().with_checks(CheckLevel::Off);
        let executor = se_host::new_platform(1).executor_with(0, &off).unwrap();
        assert_eq!(executor.options().checks(), CheckLevel::Off);
    });
    in_child("SE_CHECK", "yes", || {
        let error = level().unwrap_err().to_string();
        assert!(error.contains("SE_CHECK is \"yes\"; set it to 0 or 1 or nan"), "{error}");
    });
}

#[test]
fn a_leak_is_reported_at_exit_with_the_line_that_made_it() {
    let line = line!() + 4;
    let body = || {
        let stream = se_host::platform().executor(0).unwrap().stream().unwrap();
        let _dropped = stream.alloc::<u8>(5).unwrap();
        std::mem::forget(stream.alloc::<f32>(100).unwrap().with_label("lost"));
    };
    let Some(report) = in_child("SE_ALLOCATIONS", "1", body) else { return };
    let (heading, leak) = report.split_once('\n').expect(&report);
    assert_eq!(heading, "host:0 had 1 live buffer of 400 bytes when the program ended:");
    assert!(leak.starts_with("  400 bytes \"lost\" from "), "{report}");
    // A build with no line tables has only the function's name.
    let origins = [format!("variables.rs:{line}:"), "from checked::variables::a_leak_is".into()];
    assert!(origins.iter().any(|origin| leak.contains(origin)), "{report}");
}

#[test]
fn a_buffer_that_outlives_its_executor_is_reported_once() {
    let body = || {
        let stream = se_host::new_platform(1).executor(0).unwrap().stream().unwrap();
        let buffer = stream.alloc::<u8>(7).unwrap();
        stream.wait().unwrap();
        drop(stream);
        buffer.executor().synchronize().unwrap();
        std::mem::forget(buffer);
    };
    let Some(report) = in_child("SE_ALLOCATIONS", "1", body) else { return };
    assert!(
        report.starts_with("host:0 had 1 live buffer of 7 bytes when its executor ended:"),
        "{report}"
    );
    assert_eq!(report.lines().count(), 2, "{report}");
}

#[test]
fn what_a_plugin_keeps_is_no_leak() {
    static TABLES: PluginRegistry<Buffer<u8>> = PluginRegistry::new("tables");
    let body = || {
        TABLES.register(PluginInfo::new("table"), |it| it.stream()?.alloc(9).map(Arc::new));
        let executor = se_host::platform().executor(0).unwrap();
        TABLES.chain(&executor).unwrap().get(&executor, "table").unwrap();
        assert_eq!(executor.live_allocations().unwrap().len(), 1);
    };
    let Some(report) = in_child("SE_ALLOCATIONS", "1", body) else { return };
    assert_eq!(report, "");
}

#[test]
#[cfg(feature = "portable")]
fn the_host_can_be_made_to_run_the_source_of_a_kernel_with_two_forms() {
    use se_core::kernel::Image;
    use se_core::{Args, Block, Capability, KernelSpec};

    for (form, expected) in [("rust", 1), ("source", 2)] {
        in_child("SE_HOST_FORM", form, || {
            let spec = KernelSpec::rust("form", |_: &Block, x: &mut [i32]| x[0] = 1)
                .with_image(Image::source("__global__ void form(int* x) { *x = 2; }"));
            let executor = se_host::platform().executor(0).unwrap();
            let (kernel, stream) =
                (executor.load_kernel(&spec).unwrap(), executor.stream().unwrap());
            let mut x = stream.alloc::<i32>(1).unwrap();
            // SAFETY: either form writes the one element.
            unsafe { stream.launch(&kernel, 1, Args::new().write(&mut x)).unwrap() };
            assert_eq!(stream.download(&x).unwrap(), [expected]);
            assert_eq!(executor.has(Capability::RustKernels), form == "rust");
        });
    }
}
