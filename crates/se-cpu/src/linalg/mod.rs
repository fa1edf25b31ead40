//! BLAS beyond the matrix product, and the Cholesky factorization, in `f32`, `f64`, `c64` and `c128`.
//!
//! The routines on matrices halve their problem until it is small, which leaves nearly all of the
//! arithmetic to the kernels of [`gemm_any`](crate::gemm_any). Factors are `[real, imaginary]`, and
//! strides count elements.

/// Evaluates `$body` with `$floats` bound to the vectors for the parts of `$format`.
macro_rules! with_floats {
    ($simd:expr, $format:expr, |$floats:ident| $body:expr) => {
        if $format.lane() == $crate::Format::F64 {
            let $floats = $simd.doubles();
            $body
        } else {
            let $floats = $simd;
            $body
        }
    };
}

pub(crate) mod cholesky;
pub(crate) mod reduce;
mod substitute;
pub(crate) mod syrk;
pub(crate) mod trsm;
pub(crate) mod update;

pub use cholesky::{Cholesky, cholesky};
pub use reduce::{Reduction, reduce};
pub use syrk::{Syrk, syrk};
pub use trsm::{Trsm, trsm};
pub use update::{Update, update};

use crate::gemm::WORK_PER_THREAD;
use crate::{Format, pool};

/// The operands of a routine on one or two vectors. Element `i` of x is at `i · x_increment`.
#[derive(Clone, Copy, Debug)]
pub struct VectorPair {
    /// The element type.
    pub format: Format,
    /// The elements in each vector.
    pub len: usize,
    /// The first element of x.
    pub x: *const u8,
    /// From one element of x to the next.
    pub x_increment: usize,
    /// The first element of y. Only `update` writes through it.
    pub y: *mut u8,
    /// From one element of y to the next.
    pub y_increment: usize,
}

// SAFETY: it holds only addresses. Whoever passes it to an `unsafe fn` vouches for the memory.
unsafe impl Sync for VectorPair {}

/// Calls `f(index, threads)` for each of `count` independent problems of about `work` multiply-adds,
/// on up to `threads` threads. Each call may use as many threads as it is told.
pub fn for_each_problem(
    count: usize,
    work: usize,
    threads: usize,
    f: &(dyn Fn(usize, usize) + Sync),
) {
    /// Even the least problem costs about as much as this many multiply-adds.
    const OVERHEAD: usize = 2048;
    let total = count.saturating_mul(work.max(OVERHEAD));
    let threads = threads.min(total / WORK_PER_THREAD).max(1);
    // With few problems, a thread that has finished helps with the others.
    let each = if count / 4 < threads { threads } else { 1 };
    pool::run_shares(count, threads, &|index, _| f(index, each));
}

/// Where to halve an order that is above 32, so that the first part is of whole tiles and panels.
fn split(order: usize) -> usize {
    (order / 2).next_multiple_of(16)
}
