//! `cargo xtask semver REV`: whether programs written for a revision still compile.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{self, in_workspace};

const CHECKER: &str = "cargo-semver-checks";
/// It reads rustdoc's output, so a newer Rust may need a newer one.
const VERSION: &str = "0.51.0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The commit or tag to compare the working tree with.
    revision: String,
    /// Only these crates. By default, every library that is published.
    packages: Vec<String>,
}

pub(crate) fn run(Options { revision, packages }: &Options) -> Result<()> {
    let (before, now) = (libraries_at(revision)?, libraries_now()?);
    let gone: Vec<_> = before.iter().filter(|name| !now.contains(name)).collect();
    ensure!(gone.is_empty(), "these crates of {revision} are no longer published: {gone:?}");
    for name in packages {
        ensure!(before.contains(name), "{revision} has no library {name}: {}", before.join(", "));
    }

    let mut check = checker()?;
    // Even a new major version may break nothing.
    check.args(["semver-checks", "--release-type", "minor", "--baseline-rev", revision]);
    for name in if packages.is_empty() { &before } else { packages } {
        check.args(["--package", name]);
    }
    let status = check.current_dir(in_workspace("")).status();
    let status = status.with_context(|| format!("cannot start {CHECKER}"))?;
    ensure!(status.success(), "{CHECKER} does not pass against {revision} ({status})");
    Ok(())
}

/// The checker under `target/semver`, which is built on first use.
fn checker() -> Result<Command> {
    let root = in_workspace("target/semver");
    let mut install = process::cargo();
    install.args(["install", "--quiet", "--locked", "--debug", "--version", VERSION, "--root"]);
    process::run(install.arg(&root).arg(CHECKER))?;
    Ok(Command::new(root.join("bin").join(CHECKER)))
}

fn git(arguments: &[&str]) -> Result<String> {
    Ok(process::run(Command::new("git").current_dir(in_workspace("")).args(arguments))?.stdout)
}

/// A crate's folder has its name.
fn libraries_at(revision: &str) -> Result<Vec<String>> {
    let files = git(&["ls-tree", "-r", "--name-only", "--end-of-options", revision, "crates"])
        .with_context(|| format!("{revision} is not a revision of this repository"))?;
    let name =
        |path: &'_ str| Some(path.strip_prefix("crates/")?.strip_suffix("/src/lib.rs")?.into());
    let mut published: Vec<String> = Vec::new();
    for name in files.lines().filter_map(name) {
        let manifest = git(&["show", &format!("{revision}:crates/{name}/Cargo.toml")])?;
        published.extend((!manifest.contains("publish = false")).then_some(name));
    }
    ensure!(!published.is_empty(), "{revision} has no library to compare with");
    Ok(published)
}

fn libraries_now() -> Result<Vec<String>> {
    let mut metadata = process::cargo();
    metadata.args(["metadata", "--no-deps", "--format-version", "1"]).current_dir(in_workspace(""));
    let metadata: Value = process::run(&mut metadata)?.json()?.pop().unwrap_or_default();
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    Ok(published.filter_map(|package| package["name"].as_str()).map(str::to_owned).collect())
}
