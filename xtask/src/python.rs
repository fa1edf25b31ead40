//! The Python environments that hold the peers.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{self, in_workspace};

/// A folder under `target/peers`, and the packages in it.
#[derive(Debug, PartialEq)]
pub(crate) struct Environment {
    name: &'static str,
    pip: &'static [&'static str],
    /// Preferred to `pip` where there are any and micromamba is present.
    conda: &'static [&'static str],
}

/// On Linux, pip's PyTorch brings gigabytes of CUDA libraries, and conda-forge's need not.
pub(crate) const TORCH: Environment = Environment {
    name: "torch",
    pip: &["torch", "transformers>=5", "torchvision", "timm", "onnx"],
    conda: &["python=3.12", "pytorch-cpu", "transformers>=5", "torchvision", "timm", "onnx"],
};

/// Apart from PyTorch, so that NumPy uses the OpenBLAS in its wheel and not PyTorch's MKL.
pub(crate) const JAX: Environment =
    Environment { name: "jax", pip: &["numpy", "scipy", "jax", "onnxruntime", "onnx"], conda: &[] };

/// conda-forge's PoCL is years newer than the wheel.
pub(crate) const POCL: Environment = Environment {
    name: "pocl",
    pip: &["pyopencl[pocl]"],
    conda: &["python=3.12", "pyopencl", "pocl-cpu"],
};

/// Both sources bring MPICH and its `mpiexec`, so the machine needs no MPI.
pub(crate) const MPI: Environment = Environment {
    name: "mpi",
    pip: &["mpi4py", "mpich", "numpy"],
    conda: &["python=3.12", "mpi4py", "mpich", "numpy"],
};

impl Environment {
    fn folder(&self) -> PathBuf {
        in_workspace("target/peers").join(self.name)
    }

    fn python(&self) -> Command {
        Command::new(self.folder().join("bin/python"))
    }

    /// Installs the packages, unless an earlier call finished doing so.
    pub(crate) fn install(&self) -> Result<()> {
        let folder = self.folder();
        let (receipt, recipe) = (folder.join("receipt"), format!("{self:?}"));
        if fs::read_to_string(&receipt).is_ok_and(|installed| installed == recipe) {
            return Ok(());
        }
        eprintln!("installing peers in {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        let has_micromamba = || process::run(Command::new("micromamba").arg("--version")).is_ok();
        if !self.conda.is_empty() && has_micromamba() {
            let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
            process::run(Command::new("micromamba").args(create).arg(&folder).args(self.conda))?;
        } else {
            process::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))
                .context("the peers need Python 3 with its venv module")?;
            process::run(self.python().args(["-m", "pip", "install", "--quiet"]).args(self.pip))?;
        }
        Ok(fs::write(receipt, recipe)?)
    }

    /// A command that runs `script` of `xtask/python` on the CPU.
    pub(crate) fn script(&self, script: &str) -> Command {
        let mut command = self.python();
        command.arg(in_workspace("xtask/python").join(script));
        command.env("CUDA_VISIBLE_DEVICES", "").env("JAX_PLATFORMS", "cpu");
        command.env("HF_HUB_VERBOSITY", "error").env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
        command.env("TRANSFORMERS_VERBOSITY", "error");
        command
    }
}
