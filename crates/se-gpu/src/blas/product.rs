//! Planned products: by the library's GEMM, `gemv` or `ger`, or by its library for epilogues.

use std::ffi::c_int;
use std::fmt;
use std::sync::Arc;

use se_blas::plugin::{GemmOperands, GemmProblem, PlannedGemm};
use se_blas::{MatrixLayout, Precision};
use se_core::memory::DevicePtr;
use se_core::{Args, Complex64, DType, Error, ErrorKind, Result, SliceMut, Stream};

use super::routine::{either_way, turned};
use super::{Library, Matrix, Plugin, Product, Routine, Scalar, Shared, Workspace};
use crate::library::{Aligner, Call, Handle, narrow};

/// A product for a library with epilogues. A bias has an element for each of C's stored rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fused {
    /// The problem as it was posed.
    pub problem: GemmProblem,
    /// The same in the vendors' terms.
    pub product: Product,
    swapped: bool,
}

/// A vendor's library that offers several algorithms for a product, and fuses epilogues.
pub trait Fusing: Send + Sync {
    /// At least one of its algorithms within the workspace limit, the most promising first; or only
    /// that one, unless `all` are wanted.
    fn algorithms(&self, fused: &Fused, all: bool) -> Result<Vec<Box<dyn PlannedGemm>>>;
}

/// A product that is one [`Call`].
pub struct Planned<H: Handle> {
    problem: GemmProblem,
    /// Whether the library's left operand is the problem's B.
    swapped: bool,
    algorithm: &'static str,
    workspace: usize,
    /// The least alignment of any operand, beyond the size of its elements.
    alignment: usize,
    call: Call<H>,
}

impl<H: Handle> Planned<H> {
    /// `work` is given the library's A and B, the bias or null, C, and the workspace.
    ///
    /// # Safety
    ///
    /// With operands of this alignment, `work` computes the product and touches nothing else.
    pub unsafe fn fused(
        fused: &Fused,
        (algorithm, workspace, alignment): (&'static str, usize, usize),
        work: impl Fn(&H, [DevicePtr; 4], Workspace) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let Fused { problem, product, swapped } = *fused;
        let shape = (product, problem.output, problem.bias, problem.activation, algorithm);
        let call = Call::new("gemm", shape, move |handle, mut arguments| {
            work(handle, arguments.addresses()?, arguments.sized()?)
        });
        Self { problem, swapped, algorithm, workspace, alignment, call }
    }
}

impl<H: Handle> fmt::Debug for Planned<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Planned").field(&self.algorithm).field(&self.problem).finish()
    }
}

// SAFETY: the call names the elements of the problem that the operands were checked against.
unsafe impl<H: Handle> PlannedGemm for Planned<H> {
    fn algorithm(&self) -> &'static str {
        self.algorithm
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    unsafe fn run(&self, stream: &Stream, operands: GemmOperands<'_>) -> Result<()> {
        let GemmProblem { input, output, m, n, k, .. } = self.problem;
        let GemmOperands { a, b, bias, c, workspace, .. } = operands;
        Call::<H>::prepare(stream)?;
        let zeros = (k == 0).then(|| stream.alloc::<u8>(m.max(n) * input.size())).transpose()?;
        let (a, b) = zeros.as_ref().map_or((a, b), |zeros| (zeros.as_slice(), zeros.as_slice()));
        let (a, b) = if self.swapped { (b, a) } else { (a, b) };
        let aligner = |dtype: DType| Aligner::new(stream, dtype.size().max(self.alignment));
        let (inputs, outputs, mut copies) = (aligner(input), aligner(output), (None, None, None));
        let (a, b) = (inputs.input(a, &mut copies.0)?, inputs.input(b, &mut copies.1)?);
        let bias = bias.map(|bias| outputs.input(bias, &mut copies.2)).transpose()?;
        outputs.output(c, |c| {
            let mut args = Args::new();
            args.read(a).read(b).read_or_null(bias);
            // SAFETY: the call computes the problem, from the operands in this order.
            unsafe {
                match self.problem.overwrites_c() {
                    true => args.overwrite(c),
                    false => args.write(c),
                };
                match workspace {
                    Some(workspace) => args.write(workspace),
                    None => args.null(),
                };
                self.call.enqueue(stream, &args)
            }
        })
    }
}

/// The problem as a GEMM, and whether that is its transpose, `Cᵀ = Bᵀ · Aᵀ`. A library may refuse
/// a `k` of 0, so then the product has one term, and A and B must be given as `max(m, n)` zeros.
fn as_gemm(problem: &GemmProblem) -> Result<(Product, bool)> {
    let GemmProblem { input, compute, m, n, k, mut a, mut b, c, .. } = *problem;
    if input != compute && !matches!(input, DType::F16 | DType::BF16 | DType::I8) {
        return Err(Error::unsupported(format!("it does not sum {input} in {compute}")));
    }
    if k == 0 {
        let zeros = |rows, columns| MatrixLayout::row_major(rows, columns).with_batch_stride(0);
        (a, b) = (zeros(m, 1), zeros(1, n));
    }
    either_way(&c, |swapped| {
        let a = Matrix::input("A", &turned(a, swapped))?;
        let b = Matrix::input("B", &turned(b, swapped))?;
        let product = Product {
            input,
            compute,
            tf32: problem.precision == Precision::Tf32,
            k: narrow("a size", k.max(1))?,
            batches: narrow("a batch", problem.batches)?,
            alpha: Scalar::new(problem.alpha, compute),
            beta: Scalar::new(problem.beta, compute),
            a: if swapped { b } else { a },
            b: if swapped { a } else { b },
            c: Matrix::output("C", &turned(c, swapped))?,
        };
        Ok((product, swapped))
    })
}

/// The increment of a matrix of one column that is not conjugated.
fn increment(column: &MatrixLayout) -> Option<c_int> {
    let increment = if column.rows() == 1 { 1 } else { column.row_stride() };
    let spans = c_int::try_from(increment.checked_mul(column.rows())?).is_ok();
    (column.columns() == 1 && increment > 0 && spans).then_some(increment as c_int)
}

/// The problem, or its transpose, as a `gemv` or a `ger`, if it is one.
fn as_level_2(problem: &GemmProblem, swapped: bool) -> Option<Routine> {
    let dtype = problem.uniform_dtype().filter(|_| problem.batches == 1 && problem.k > 0)?;
    let [a, b, c] = [problem.a, problem.b, problem.c].map(|layout| turned(layout, swapped));
    let (a, b) = if swapped { (b, a) } else { (a, b) };
    let (alpha, beta) = (Scalar::new(problem.alpha, dtype), Scalar::new(problem.beta, dtype));
    let gemv = || {
        let (incx, incy) = (increment(&b).filter(|_| !b.is_conjugated())?, increment(&c)?);
        Some(Routine::Gemv { a: Matrix::input("A", &a).ok()?, incx, incy, alpha, beta })
    };
    let ger = || {
        let incx =
            increment(&a).filter(|_| !a.is_conjugated() && problem.beta == Complex64::ONE)?;
        let (incy, conjugate) = (increment(&b.transposed())?, b.is_conjugated());
        Some(Routine::Ger { a: Matrix::output("C", &c).ok()?, incx, incy, alpha, conjugate })
    };
    gemv().or_else(ger)
}

/// A product by the BLAS library itself.
struct Plain<L: Library> {
    planned: Planned<L>,
    shared: Arc<Shared<L>>,
}

impl<L: Library> Plain<L> {
    fn new(shared: &Arc<Shared<L>>, problem: &GemmProblem) -> Result<Self> {
        if problem.has_epilogue() {
            return Err(Error::unsupported("it has no such epilogue"));
        }
        let level_2 = |swapped| Some((as_level_2(problem, swapped)?, swapped));
        let (routine, swapped) = match level_2(false).or_else(|| level_2(true)) {
            Some(found) => found,
            None => as_gemm(problem).map(|(product, swapped)| (Routine::Gemm(product), swapped))?,
        };
        let dtype = problem.output;
        let workspace = L::workspace(&shared.planner, dtype, &routine, problem.workspace_limit)?;
        let call = Call::new("gemm", (dtype, routine), move |library: &L, mut arguments| {
            let ([a, b, _, c], workspace) = (arguments.addresses()?, arguments.sized()?);
            // SAFETY: `Planned::run` gives these, aligned.
            unsafe { library.run(dtype, &routine, [a, b, c], workspace) }
        });
        let (problem, algorithm) = (*problem, routine.name());
        let planned = Planned { problem, swapped, algorithm, workspace, alignment: 1, call };
        Ok(Self { planned, shared: shared.clone() })
    }

    /// Enqueues the whole list as one call. False means that it can't, and has enqueued nothing.
    ///
    /// # Safety
    ///
    /// As for [`PlannedGemm::run_list`].
    unsafe fn run_together(&self, stream: &Stream, list: &mut [GemmOperands<'_>]) -> Result<bool> {
        let problem = &self.planned.problem;
        let (Ok((product, swapped)), Ok(batches @ 2..)) =
            (as_gemm(problem), c_int::try_from(list.len()))
        else {
            return Ok(false);
        };
        let inputs = list.iter().map(|entry| entry.a).chain(list.iter().map(|entry| entry.b));
        let entries = Vec::from_iter(inputs.chain(list.iter().map(|entry| entry.c.as_slice())));
        let alignment = L::list_alignment(&product).max(problem.output.size());
        let aligner = Aligner::new(stream, alignment);
        let wanted = problem.k > 0 && entries.iter().all(|&entry| aligner.accepts(entry));
        let Some(kernels) = self.shared.tables.if_wanted(stream, wanted)? else { return Ok(false) };
        let (routine, limit) =
            (Routine::GemmTables(Product { batches, ..product }), problem.workspace_limit);
        let mut ready = match self.shared.ready(stream, problem.output, routine, limit) {
            Ok(ready) if ready.workspace.len() <= limit => ready,
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            _ => return Ok(false),
        };
        let (table, len) = (kernels.listed(stream, &entries)?, list.len());
        let mut args = Args::new();
        for part in if swapped { [1, 0, 2] } else { [0, 1, 2] } {
            args.read(table.slice(part * len..(part + 1) * len)?);
        }
        for entry in list {
            args.also_read(entry.a).also_read(entry.b).also_write(entry.c.reborrow());
        }
        // SAFETY: the tables lead to the entries, which are declared too.
        unsafe { ready.enqueue(args) }.map(|_| true)
    }
}

// SAFETY: as for `Planned`.
unsafe impl<L: Library> PlannedGemm for Plain<L> {
    fn algorithm(&self) -> &'static str {
        self.planned.algorithm
    }

    fn workspace_bytes(&self) -> usize {
        self.planned.workspace
    }

    unsafe fn run(&self, stream: &Stream, operands: GemmOperands<'_>) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { self.planned.run(stream, operands) }
    }

    unsafe fn run_list(
        &self,
        stream: &Stream,
        list: &mut [GemmOperands<'_>],
        workspace: Option<SliceMut<'_, u8>>,
    ) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe {
            if self.run_together(stream, list)? {
                return Ok(());
            }
            self.planned.run_list(stream, list, workspace)
        }
    }
}

type Plans = Vec<Box<dyn PlannedGemm>>;

/// Puts a refusal aside, where another way may remain.
fn declinable<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
        result => Ok(result),
    }
}

impl<L: Library> Plugin<L> {
    /// The BLAS library picks its own kernel, so it comes first wherever it takes the problem.
    pub(super) fn plans(&self, problem: &GemmProblem, all: bool) -> Result<Plans> {
        if problem.packed_b {
            return Err(Error::unsupported("it has no packed weights"));
        }
        let plain = declinable(Plain::new(&self.shared, problem))?;
        let plain = plain.map(|plain| -> Plans { vec![Box::new(plain)] });
        let Some(fusing) = self.fusing.as_ref().filter(|_| all || plain.is_err()) else {
            return plain;
        };
        let fused = as_gemm(problem).and_then(|(product, swapped)| {
            if problem.bias && !swapped {
                return Err(Error::unsupported("it adds a bias only to a row-major C"));
            }
            fusing.algorithms(&Fused { problem: *problem, product, swapped }, all)
        });
        match (plain, declinable(fused)?) {
            (Err(_), fused) => fused,
            (Ok(plain), fused) => Ok(plain.into_iter().chain(fused.unwrap_or_default()).collect()),
        }
    }
}
