//! `cargo xtask bindings`: generates the `-sys` crates from the vendors' headers, and checks them.

#[cfg(feature = "bindings")]
mod generator;

use std::path::PathBuf;

#[cfg(feature = "bindings")]
pub(crate) use generator::run;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the libraries of these modules, such as `nccl`.
    modules: Vec<String>,
    /// Write nothing, and fail if the committed output is stale.
    #[arg(long)]
    check: bool,
    /// Also use the releases that `ci/vendor --moving` installs.
    #[arg(long)]
    moving: bool,
    /// Use only this installed CUDA toolkit or ROCm, instead of what `ci/vendor` installs.
    #[arg(long, value_name = "FOLDER", conflicts_with = "moving")]
    toolkit: Option<PathBuf>,
}

/// Runs the same command again in a build that has the generator.
#[cfg(not(feature = "bindings"))]
pub(crate) fn run(_: &Options) -> anyhow::Result<()> {
    use std::env;

    let mut cargo = crate::process::cargo();
    cargo.args(["run", "--quiet", "--features", "bindings", "--manifest-path"]);
    cargo.arg(crate::process::in_workspace("xtask/Cargo.toml")).arg("--");
    let status = cargo.args(env::args_os().skip(1)).status()?;
    std::process::exit(status.code().unwrap_or(1))
}
