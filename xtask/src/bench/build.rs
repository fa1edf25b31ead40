//! How long a program takes to build from clean, with us or with cudarc.

use std::fs;
use std::time::Instant;

use anyhow::{Result, bail};

use super::program::Sample;
use crate::process::{self, in_workspace};

/// Times `cargo build` of an empty program with the dependencies that `case` names.
pub(super) fn measure(case: &str) -> Result<Sample> {
    let path = |name| serde_json::to_string(&in_workspace("crates").join(name));
    let dependencies = match case {
        "build_cuda" => format!(
            "se-core.path = {}\nse-cuda = {{ path = {}, default-features = false }}",
            path("se-core")?,
            path("se-cuda")?
        ),
        "build_cudarc" => r#"cudarc = { version = "0.19", features = ["cuda-12090"] }"#.into(),
        _ => bail!("there is no build called {case}"),
    };
    // Away from the workspace, whose configuration a user's project would not have.
    let folder = tempfile::tempdir()?;
    let package = "[package]\nname = \"empty\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
    fs::write(folder.path().join("Cargo.toml"), format!("{package}\n{dependencies}\n"))?;
    fs::copy(in_workspace("Cargo.lock"), folder.path().join("Cargo.lock"))?;
    fs::create_dir(folder.path().join("src"))?;
    fs::write(folder.path().join("src/main.rs"), "fn main() {}\n")?;
    let cargo = |task| {
        let mut command = process::cargo();
        command.args([task, "--quiet"]).current_dir(&folder).env("CARGO_TARGET_DIR", "target");
        // Cargo builds a registry's crates this way, and ours are named by path here.
        process::run(command.env("CARGO_INCREMENTAL", "0"))
    };
    cargo("fetch")?;
    let start = Instant::now();
    cargo("build")?;
    Ok(Sample { case: case.into(), value: start.elapsed().as_secs_f64(), ..Sample::default() })
}
