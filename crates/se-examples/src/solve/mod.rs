//! Three scientific problems, each solved in `f64` by a program of safe thunks, and then checked by
//! plain loops on the host.

#![forbid(unsafe_code)]

mod array;
mod conjugate_gradients;
mod gaussian_process;
mod poisson;

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;
use stream_executor::thunk::Program;
use stream_executor::{Args, Buffer, Executor};

pub use conjugate_gradients::ConjugateGradients;
pub use gaussian_process::GaussianProcess;
pub use poisson::Poisson;

/// How one problem went.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The problem's name.
    pub name: &'static str,
    /// The number of unknowns.
    pub unknowns: usize,
    /// The time of its program's one run, without loading, uploads and downloads.
    pub seconds: f64,
    /// Figures of interest, which decide nothing.
    pub figures: BTreeMap<&'static str, f64>,
    /// What the host found of the solution.
    pub checks: Vec<Check>,
}

/// An error that the host has measured.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Check {
    /// What it is the error of.
    pub name: &'static str,
    /// Its relative size.
    pub value: f64,
    /// The largest that is accepted.
    pub limit: f64,
    /// Whether it is a number within the limit.
    pub passed: bool,
}

impl Check {
    fn new(name: &'static str, value: f64, limit: f64) -> Self {
        Self { name, value, limit, passed: value <= limit }
    }

    /// For a method whose only error is the rounding of sums of about `terms` terms.
    fn of_rounding(name: &'static str, value: f64, terms: usize) -> Self {
        Self::new(name, value, 4.0 * (terms + 4) as f64 * f64::EPSILON)
    }
}

/// Fails, saying what to install, unless the device can compile the kernels that the programs use.
pub fn check_device(executor: &Executor) -> stream_executor::Result<()> {
    let smallest = ConjugateGradients { side: 2, tolerance: 0.0, max_iterations: 1 };
    smallest.program()?.initialize(executor).map(drop)
}

fn check_size(name: &str, size: usize, least: usize, most: usize) -> Result<()> {
    ensure!((least..=most).contains(&size), "{name} is {size}, but must be from {least} to {most}");
    Ok(())
}

/// Runs a program whose arguments are of `f64`: `inputs`, and then `N` results. It returns those,
/// and the seconds of the run.
fn run<const N: usize>(
    executor: &Executor,
    program: &Program,
    inputs: &[&[f64]],
) -> Result<([Vec<f64>; N], f64)> {
    let (executable, stream) = (program.initialize(executor)?, executor.stream()?);
    let inputs = inputs.iter().map(|input| stream.upload(input));
    let inputs: Vec<Buffer<f64>> = inputs.collect::<Result<_, _>>()?;
    let results = program.arguments().skip(inputs.len());
    let results = results.map(|result| stream.alloc(result.shape().iter().product()));
    let mut results: Vec<Buffer<f64>> = results.collect::<Result<_, _>>()?;
    stream.wait()?;

    let (mut args, start) = (Args::new(), Instant::now());
    inputs.iter().for_each(|input| _ = args.read(input));
    results.iter_mut().for_each(|result| _ = args.write(result));
    executable.run(&stream, &args)?;
    stream.wait()?;
    let seconds = start.elapsed().as_secs_f64();

    let mut downloaded = [const { Vec::new() }; N];
    for (values, result) in downloaded.iter_mut().zip(&results) {
        *values = stream.download(result)?;
    }
    Ok((downloaded, seconds))
}

/// The largest magnitude, or NaN if there is one.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

/// `‖A x − b‖ / (‖A‖ ‖x‖ + ‖b‖)` in the maximum norm: the least relative change of A and b that
/// makes x exact.
fn backward_error(product: &[f64], matrix_norm: f64, x: &[f64], b: &[f64]) -> f64 {
    let residual = largest(product.iter().zip(b).map(|(product, b)| product - b));
    residual / (matrix_norm * largest(x.iter().copied()) + largest(b.iter().copied()))
}
