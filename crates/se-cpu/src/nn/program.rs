//! Operations as lists of passes, which are planned once and run without allocating.

use super::formula::Formula;
use super::math::with_math;
use super::pass::{Fold, Operand, Pass, Source};
use super::{Float, Op};
use crate::Config;
use crate::simd::{Simd, dispatch};

/// The size of an axis, which is not 0, and the strides along it of `a`, `b`, `c` and the output.
pub type Axis = (usize, [usize; 4]);

/// An operation that is ready to run. Each way to make one lists the addresses that it takes.
///
/// Sums are kept in `f64`, and don't depend on the number of threads.
///
/// ```
/// use se_cpu::nn::{Float, Op, Program};
///
/// // Half of the sum of each of two rows.
/// let axes = [(2, [3, 0, 0, 1]), (3, [1, 0, 0, 0])];
/// let program = Program::pointwise(Op::Scale, [Some(Float::F32), None, None], Float::F64, &axes);
/// let (mut x, mut y) = ([1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0f64; 2]);
/// let none = std::ptr::null_mut();
/// // SAFETY: the arrays span the axes.
/// unsafe { program.run(&[x.as_mut_ptr().cast(), none, none, y.as_mut_ptr().cast()], [0.5, 1.0]) };
/// assert_eq!(y, [3.0, 7.5]);
/// ```
#[derive(Debug)]
pub struct Program {
    passes: Vec<Pass>,
    /// What is computed in.
    pub(super) number: Float,
    sizes: Vec<usize>,
    /// The index of the workspace's address, and its size.
    workspace: (usize, usize),
}

impl Program {
    /// `out = op(a, b, c)`, summed along the axes on which the output has a stride of 0. An input
    /// that has no type is absent, and counts as 0. The addresses are of `a`, `b`, `c` and `out`.
    pub fn pointwise(op: Op, inputs: [Option<Float>; 3], out: Float, axes: &[Axis]) -> Program {
        let number = if inputs.contains(&Some(Float::F64)) { Float::F64 } else { out.number() };
        let mut program = Program::new(number, axes.iter().map(|axis| axis.0).collect(), 4);
        let [a, b, c, y] =
            [0, 1, 2, 3].map(|index| match inputs.get(index).unwrap_or(&Some(out)) {
                Some(float) => {
                    (Source::At(index, 0, *float), axes.iter().map(|a| a.1[index]).collect())
                }
                None => program.constant(false),
            });
        let used = match op {
            Op::Scale | Op::Activation(_) => 1,
            Op::ActivationBackward(_) | Op::Binary(_) => 2,
            Op::BinaryBackward(..) | Op::Epilogue(_) => 3,
        };
        let fold = axes.iter().any(|axis| axis.0 > 1 && axis.1[3] == 0).then_some(Fold::Sum(1.0));
        let pass = program.push(Formula::Public(op), &[&a, &b, &c][..used], &y, fold);
        pass.scales = [0, 1].map(|index| inputs[index].is_none().then_some(0.0));
        program
    }

    /// The bytes that the last address needs, aligned for `f64`, or `usize::MAX` if that overflows.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace.1
    }

    /// Runs it, on the pool if it is large enough. Only a pointwise operation takes the `scales`.
    ///
    /// # Safety
    ///
    /// The inputs' elements are readable. Those of the outputs and the workspace are writable, used
    /// by nothing else, and distinct. An output is disjoint from the inputs, or is the very tensor
    /// that it is documented to replace; a pointwise one may replace any input if it sums nothing.
    // Inlined in a debug build, all of this module would be compiled in its unoptimized caller.
    #[cfg_attr(not(debug_assertions), inline)]
    pub unsafe fn run(&self, addresses: &[*mut u8], scales: [f64; 2]) {
        // SAFETY: the same contract.
        dispatch!(Config::effective().isa, |simd| unsafe { self.run_with(simd, addresses, scales) })
    }

    /// # Safety
    ///
    /// As for [`Program::run`].
    pub(crate) unsafe fn run_with<S: Simd>(
        &self,
        simd: S,
        addresses: &[*mut u8],
        scales: [f64; 2],
    ) {
        for pass in &self.passes {
            // SAFETY: the same contract.
            with_math!(simd, self.number == Float::F64, |math| unsafe {
                pass.run(math, addresses, scales);
            });
        }
    }

    /// Over a space of `sizes`, with its workspace at the address with that index.
    pub(super) fn new(number: Float, sizes: Vec<usize>, workspace: usize) -> Program {
        Program { passes: Vec::new(), number, sizes, workspace: (workspace, 0) }
    }

    pub(super) fn constant(&self, is_one: bool) -> Operand {
        (Source::Constant(is_one), vec![0; self.sizes.len()])
    }

    /// `len` numbers in the workspace.
    pub(super) fn temporary(&mut self, len: usize, strides: &[usize]) -> Operand {
        let (address, start) = self.workspace;
        self.workspace.1 = start.saturating_add(len.saturating_mul(self.number.size()));
        (Source::At(address, start, self.number), strides.to_vec())
    }

    /// Adds a pass with scales of 1. Without a fold, it leaves out the axes that the output lacks.
    pub(super) fn push(
        &mut self,
        formula: Formula,
        inputs: &[&Operand],
        out: &Operand,
        fold: Option<Fold>,
    ) -> &mut Pass {
        let size = |(&size, &stride)| if fold.is_none() && stride == 0 { 1 } else { size };
        let sizes: Vec<usize> = self.sizes.iter().zip(&out.1).map(size).collect();
        let index = self.passes.len();
        self.passes.push(Pass::new((formula, self.number), &sizes, inputs, out, fold));
        self.passes[index].scales = [Some(1.0); 2];
        &mut self.passes[index]
    }
}
