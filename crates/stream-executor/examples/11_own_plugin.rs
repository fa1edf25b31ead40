//! Adds a BLAS plugin from outside the library, and selects it.
//!
//! The plugin multiplies dense `f32` matrices with compensated sums, which keep the small terms that
//! a plain sum loses. It declines everything else, which the next plugin then does.

use std::sync::Arc;

use stream_executor::Complex64;
use stream_executor::blas::plugin::{BlasPlugin, GemmOperands, GemmProblem, PlannedGemm, registry};
use stream_executor::plugin::PluginInfo;
use stream_executor::prelude::*;

const NAME: &str = "compensated";

/// Each block computes one row of C.
fn multiply(block: &Block, c: &mut [f32], a: &[f32], b: &[f32]) {
    let (row, n) = (&a[block.chunk(a.len())], c.len());
    for (j, c) in c.iter_mut().enumerate() {
        let (mut sum, mut lost) = (0.0f32, 0.0f32);
        for (p, a) in row.iter().enumerate() {
            let term = a * b[p * n + j];
            let next = sum + term;
            lost += if sum.abs() >= term.abs() { (sum - next) + term } else { (term - next) + sum };
            sum = next;
        }
        *c = sum + lost;
    }
}

/// One is made for each executor that uses the plugin.
struct Compensated(Kernel);

struct Product {
    kernel: Kernel,
    rows: u32,
}

fn is_dense(layout: MatrixLayout) -> bool {
    (layout.columns() == 1 || layout.column_stride() == 1)
        && (layout.rows() == 1 || layout.row_stride() == layout.columns())
}

// SAFETY: its only work is a safe Rust kernel on the operands.
unsafe impl BlasPlugin for Compensated {
    fn plan_gemm(&self, _: &Executor, problem: &GemmProblem) -> Result<Box<dyn PlannedGemm>> {
        let is_plain = problem.uniform_dtype() == Some(DType::F32)
            && (problem.batches, problem.alpha, problem.beta)
                == (1, Complex64::ONE, Complex64::ZERO)
            && problem.k > 0
            && !problem.has_epilogue()
            && [problem.a, problem.b, problem.c].into_iter().all(is_dense);
        match u32::try_from(problem.m) {
            Ok(rows) if is_plain => Ok(Box::new(Product { kernel: self.0.clone(), rows })),
            _ => Err(Error::unsupported("it takes only plain products of dense f32 matrices")),
        }
    }
}

// SAFETY: as for the plugin.
unsafe impl PlannedGemm for Product {
    fn algorithm(&self) -> &'static str {
        "neumaier"
    }

    unsafe fn run(&self, stream: &Stream, operands: GemmOperands<'_>) -> Result<()> {
        let (a, b, c) = (operands.a.cast::<f32>()?, operands.b.cast::<f32>()?, operands.c);
        stream.launch_rust(
            &self.kernel,
            self.rows,
            Args::new().write(c.cast::<f32>()?).read(a).read(b),
        )
    }
}

/// A stream on a host device that tries the new plugin first, and then the host's own.
fn open() -> Result<Stream> {
    // Its low priority leaves other executors as they were: it runs only where it is chosen.
    let info = PluginInfo::new(NAME).for_platform("host").with_priority(-1);
    registry().register(info, |executor| {
        Ok(Arc::new(Compensated(executor.load_kernel(&KernelSpec::rust("multiply", multiply))?)))
    });
    let options = DeviceOptions::new().with_plugins("blas", [NAME, "cpu"]);
    stream_executor::new_platform("host")?.executor_with(0, &options)?.stream()
}

/// The product of two rows, whose sums are 1 and 6, with a column of ones, and the plugin that ran.
fn sums(stream: &Stream, gemm: &Gemm) -> Result<(Vec<f32>, &'static str)> {
    let a = stream.upload(&[1e8f32, 1.0, -1e8, 1.0, 2.0, 3.0])?;
    let (ones, mut c) = (stream.upload(&[1.0f32; 3])?, stream.alloc::<f32>(2)?);
    stream.gemm(gemm, &a, &ones, &mut c)?;
    Ok((stream.download(&c)?, stream.last_dispatch().map_or("none", |ran| ran.plugin)))
}

pub(crate) fn main() -> Result<()> {
    let (stream, gemm) = (open()?, Gemm::new(2, 1, 3));
    let (result, plugin) = sums(&stream, &gemm)?;
    println!("A·B = {result:?}, by {plugin}");
    assert_eq!((result, plugin), (vec![1.0, 6.0], NAME));

    // It declines a factor, so the next plugin runs.
    let (result, plugin) = sums(&stream, &gemm.with_alpha(2))?;
    println!("2·A·B = {result:?}, by {plugin}");
    assert_eq!((result[1], plugin), (12.0, "cpu"));

    // Other executors use it only where a plan names it.
    let usual = stream_executor::open("host")?;
    assert_eq!(sums(&usual.stream()?, &gemm)?.1, "cpu");
    assert_eq!(GemmPlan::named(&usual, &gemm, NAME, "neumaier")?.plugin(), Some(NAME));
    Ok(())
}
