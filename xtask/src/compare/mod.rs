//! `cargo xtask compare`: our results beside other libraries'.

mod gpt2;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::process;
use crate::python::{Environment, JAX, TORCH};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to compare. By default, everything.
    subjects: Vec<Subject>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Subject {
    /// BLAS, the solver, Fourier transforms and random numbers, with NumPy and SciPy.
    Numpy,
    /// Neural-network operations and recurrent networks, with PyTorch.
    Torch,
    /// generate's greedy tokens, with PyTorch's.
    Gpt2,
    /// classify's results, with PyTorch's.
    Resnet,
    /// Tensors shared by DLPack, with NumPy and PyTorch.
    Dlpack,
    /// train's first losses and its weights, with PyTorch's.
    Train,
}

impl Subject {
    fn compare(self) -> Result<()> {
        match self {
            Self::Numpy => by_script(&JAX, "compare_numpy.py", "se-compare"),
            Self::Torch => by_script(&TORCH, "compare_torch.py", "se-compare"),
            Self::Gpt2 => gpt2::run(),
            Self::Resnet => by_script(&TORCH, "compare_resnet.py", "classify"),
            Self::Dlpack => {
                let bridge =
                    process::build_target("Cargo.toml", "--example", "dlpack_bridge", None)?;
                run_script(&TORCH, "compare_dlpack.py", &bridge)
            }
            Self::Train => by_script(&TORCH, "compare_train.py", "train"),
        }
    }
}

/// Runs a script that takes the path of one of our programs, and reports for itself.
fn by_script(environment: &Environment, script: &str, program: &str) -> Result<()> {
    run_script(environment, script, &process::build("Cargo.toml", program, None)?)
}

fn run_script(environment: &Environment, script: &str, program: &Path) -> Result<()> {
    environment.install()?;
    let status = environment.script(script).arg(program).status();
    let status = status.with_context(|| format!("cannot start {script}"))?;
    ensure!(status.success(), "{script} failed ({status})");
    Ok(())
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let all = options.subjects.is_empty();
    let mut failed = Vec::new();
    for &subject in if all { Subject::value_variants() } else { &options.subjects } {
        if let Err(error) = subject.compare() {
            eprintln!("{error:#}");
            failed.push(subject);
        }
    }
    ensure!(failed.is_empty(), "these comparisons failed: {failed:?}");
    Ok(())
}
