//! Finding and opening the vendors' libraries, with stand-ins built here and with the real ones.

#![cfg(target_os = "linux")]

mod machine;
mod math;
mod places;
mod process;
mod real;
mod refusals;
mod windows;

#[test]
fn no_toolkit_can_affect_the_build_since_there_is_no_build_script() {
    for name in ["se-loader", "se-cuda-sys", "se-rocm-sys"] {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name);
        let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        assert!(!folder.join("build.rs").exists() && !manifest.contains("\nbuild ="), "{name}");
    }
}
