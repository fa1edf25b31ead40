//! Finding PoCL, and running a kernel on it.

use std::path::Path;
use std::sync::LazyLock;

use se_core::Executor;
use se_loader::testing::or_skip;

/// PoCL's settings, unless the caller has its own.
const SETTINGS: &[(&str, &str)] = &[
    // Two devices, for copies between them and for collectives.
    ("POCL_DEVICES", "cpu cpu"),
    // Each kernel is compiled once, and not again for each shape of block.
    ("POCL_WORK_GROUP_SPECIALIZATION", "0"),
    ("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl")),
];

/// PoCL's first device, on a platform of its own. Every test begins with it.
#[track_caller]
pub(crate) fn pocl() -> Option<Executor> {
    static FOUND: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let folder = std::env::var_os("SE_VENDOR_DIR").map(|dir| Path::new(&dir).join("pocl/lib"));
        let folder = folder.filter(|folder| folder.is_dir());
        let folder = folder.ok_or("PoCL is not at hand; run ci/vendor, as it says")?;
        // SAFETY: no test reaches a library that reads the environment before it has passed here.
        unsafe {
            std::env::set_var("SE_LIBRARY_PATH", folder);
            for (name, value) in SETTINGS.iter().filter(|(name, _)| std::env::var(name).is_err()) {
                std::env::set_var(name, value);
            }
        }
        se_portable::register();
        Ok(())
    });
    or_skip(FOUND.clone()).map(|()| se_opencl::new_platform().executor(0).unwrap())
}
