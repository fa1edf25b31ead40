//! The algorithms for a planned product, and the epilogue as a step of its own.

use se_blas::plugin::{GemmOperands, GemmProblem, PlannedEpilogue, PlannedGemm};
use se_core::{
    Args, Capability, Complex64, DType, DeviceKind, Executor, Kernel, LaunchConfig, Result, Slice,
    SliceMut, Stream,
};

use super::product::{Product, SOURCE, TILE};
use crate::source::{Kernels, Source, THREADS, blocks};

const SERIAL: Source = Source { part: Some("SERIAL"), ..SOURCE };
/// The side of the square that a block of `gemm_serial` computes.
const SERIAL_TILE: usize = 128;

/// With up to this many rows or columns, a tile would be almost all padding. With up to this many
/// terms, it would save few loads.
const FEW: usize = 4;
/// An algorithm for few is still worth timing with this many.
const SOME: usize = 32;
/// Sums are split until there are this many tiles, which fill a device.
const ENOUGH_TILES: usize = 256;
/// The fewest terms in a part of a sum.
const LEAST_SHARE: usize = 256;
/// The entries that `note_entries` takes.
const ENTRIES: usize = 16;
/// The size of the source's `Entry`.
const ENTRY: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Algorithm {
    Tiled,
    Rows,
    Direct,
    /// Tiles that one thread computes with vectors.
    Serial,
    /// Tiles whose sums are split into this many parts.
    Split(usize),
}

/// Those that suit the problem, the most promising first.
pub(super) fn algorithms(executor: &Executor, problem: &GemmProblem) -> Vec<Algorithm> {
    let GemmProblem { batches, m, n, k, .. } = *problem;
    let tiles = batches * m.div_ceil(TILE) * n.div_ceil(TILE);
    let room = problem.workspace_limit / problem.compute.size() / (batches * m * n);
    let splits = (ENOUGH_TILES / tiles).min(k / LEAST_SHARE).min(room);
    // The host has a faster product of its own, and there the portable one stands in for a GPU's.
    let is_cpu = executor.description().kind == Some(DeviceKind::Cpu)
        && !executor.has(Capability::RustKernels);
    // Each with whether it is offered, and whether it is expected to beat those after it.
    let all = [
        (Algorithm::Direct, k <= SOME, k <= FEW || m * n <= SOME),
        (Algorithm::Serial, is_cpu && problem.compute == DType::F32 && k > 0, true),
        (Algorithm::Rows, m.min(n) <= SOME, m.min(n) <= FEW),
        (Algorithm::Split(splits), splits > 1, splits >= FEW),
        (Algorithm::Tiled, true, true),
    ];
    let mut offered = Vec::from_iter(all.into_iter().filter(|&(_, is_offered, _)| is_offered));
    offered.sort_by_key(|&(_, _, is_promising)| !is_promising);
    offered.into_iter().map(|(algorithm, ..)| algorithm).collect()
}

struct Planned {
    problem: GemmProblem,
    product: Product,
    algorithm: Algorithm,
    /// The kernel that writes C.
    kernel: Kernel,
    /// `gemm_tiled`, for the parts of sums that are split.
    tiled: Kernel,
    note_entries: Kernel,
}

pub(super) fn plan(
    kernels: &Kernels,
    executor: &Executor,
    problem: &GemmProblem,
    algorithm: Algorithm,
) -> Result<Box<dyn PlannedGemm>> {
    let get = |name| {
        let source = if name == "gemm_serial" { &SERIAL } else { &SOURCE };
        kernels.get_mixed(executor, source, (problem.compute, problem.input), name)
    };
    let mut product = Product::of_gemm(problem)?;
    if let Algorithm::Split(splits) = algorithm {
        product.splits = splits;
    }
    let (name, product) = match algorithm {
        Algorithm::Serial => ("gemm_serial", product.along_rows()),
        Algorithm::Tiled => ("gemm_tiled", product.along_rows()),
        Algorithm::Rows => ("gemm_rows", product.transposed_if(problem.n < problem.m)),
        Algorithm::Direct | Algorithm::Split(_) => ("gemm_direct", product.along_rows()),
    };
    let (kernel, tiled, note_entries) = (get(name)?, get("gemm_tiled")?, get("note_entries")?);
    Ok(Box::new(Planned { problem: *problem, product, algorithm, kernel, tiled, note_entries }))
}

/// The launch of the kernel that writes C.
fn config(algorithm: Algorithm, product: &Product) -> LaunchConfig {
    let Product { batches, m, n, b, .. } = *product;
    blocks(match algorithm {
        Algorithm::Serial => {
            let tiles = batches * m.div_ceil(SERIAL_TILE) * n.div_ceil(SERIAL_TILE);
            return LaunchConfig::new(blocks(tiles).grid(), 1);
        }
        Algorithm::Tiled => product.tiles(),
        Algorithm::Rows => {
            let columns = if b.row_stride() < b.column_stride() { THREADS / 32 } else { 32 };
            batches * m * n.div_ceil(columns)
        }
        Algorithm::Direct | Algorithm::Split(_) => (batches * m * n).div_ceil(THREADS),
    })
}

impl Planned {
    /// Writes the source's `Entry` for each of `list` to `table`.
    fn note(
        &self,
        stream: &Stream,
        list: &[GemmOperands<'_>],
        mut table: SliceMut<'_, u8>,
    ) -> Result<()> {
        for (first, entries) in (0..).step_by(ENTRIES).zip(list.chunks(ENTRIES)) {
            let mut args = Args::new();
            let part = table.reborrow().slice(first * ENTRY..(first + entries.len()) * ENTRY)?;
            args.write(part).value(entries.len() as i32);
            for entry in entries {
                let (a, b) = self.product.inputs(entry.a, entry.b);
                args.read(a).read(b).read_or_null(entry.bias).read(entry.c.as_slice());
            }
            for _ in entries.len()..ENTRIES {
                args.null().null().null().null();
            }
            // SAFETY: each of the first threads writes one entry of `part`, and nothing else.
            unsafe { stream.launch(&self.note_entries, blocks(1), &args)? };
        }
        Ok(())
    }
}

// SAFETY: the kernels index only within the checked sizes and strides.
unsafe impl PlannedGemm for Planned {
    fn algorithm(&self) -> &'static str {
        match self.algorithm {
            Algorithm::Tiled => "tiled",
            Algorithm::Rows => "rows",
            Algorithm::Direct => "direct",
            Algorithm::Serial => "serial",
            Algorithm::Split(_) => "split",
        }
    }

    fn workspace_bytes(&self) -> usize {
        let Product { compute, batches, m, n, splits, .. } = self.product;
        if splits > 1 { splits * batches * m * n * compute.size() } else { 0 }
    }

    unsafe fn run(&self, stream: &Stream, mut operands: GemmOperands<'_>) -> Result<()> {
        (operands.a, operands.b) = self.product.inputs(operands.a, operands.b);
        let is_split = operands.workspace.is_some();
        if let Some(partial) = &mut operands.workspace {
            let mut args = Args::new();
            self.product.add_to(&mut args).null().read(operands.a).read(operands.b);
            args.null().null().write(partial);
            // SAFETY: one thread writes each part of each sum.
            unsafe { stream.launch(&self.tiled, blocks(self.product.tiles()), &args)? };
        }
        let mut args = Args::new();
        // SAFETY: the kernel computes the problem, and one thread writes each element of C.
        unsafe {
            operands.declare(&self.problem, self.product.add_to(&mut args).null());
            if !is_split {
                args.null();
            }
            stream.launch(&self.kernel, config(self.algorithm, &self.product), &args)
        }
    }

    unsafe fn run_list(
        &self,
        stream: &Stream,
        list: &mut [GemmOperands<'_>],
        _workspace: Option<SliceMut<'_, u8>>,
    ) -> Result<()> {
        // The entries fill the device together, so their sums are not split.
        let (kernel, algorithm) = match self.algorithm {
            Algorithm::Split(_) => (&self.tiled, Algorithm::Tiled),
            whole => (&self.kernel, whole),
        };
        let mut product = self.product;
        (product.batches, product.splits) = (list.len(), 1);
        // SAFETY: it is written whole before it is read.
        let mut table = unsafe { stream.alloc_uninit::<u8>(list.len() * ENTRY)? };
        self.note(stream, list, table.as_slice_mut())?;
        let mut args = Args::new();
        product.add_to(&mut args).read(&table).null().null().null().null().null();
        for entry in list {
            args.also_read(entry.a).also_read(entry.b).also_write(&mut entry.c);
            if let Some(bias) = entry.bias {
                args.also_read(bias);
            }
        }
        // SAFETY: the table names the operands that are declared, whose batch strides are 0.
        unsafe { stream.launch(kernel, config(algorithm, &product), &args) }
    }
}

/// `C = activation(C + bias)`, as a product with no terms.
struct Epilogue {
    product: Product,
    kernel: Kernel,
}

pub(super) fn plan_epilogue(
    kernels: &Kernels,
    executor: &Executor,
    problem: &GemmProblem,
) -> Result<Box<dyn PlannedEpilogue>> {
    let mut product = Product::of_gemm(problem)?.along_rows();
    (product.k, product.alpha, product.beta) = (0, Complex64::ONE, Complex64::ONE);
    let kernel =
        kernels.get_mixed(executor, &SOURCE, (problem.compute, problem.input), "gemm_direct")?;
    Ok(Box::new(Epilogue { product, kernel }))
}

// SAFETY: as for a product.
unsafe impl PlannedEpilogue for Epilogue {
    unsafe fn run(
        &self,
        stream: &Stream,
        bias: Option<Slice<'_, u8>>,
        c: SliceMut<'_, u8>,
    ) -> Result<()> {
        let mut args = Args::new();
        self.product.add_to(&mut args).null().null().null().read_or_null(bias).write(c).null();
        // SAFETY: one thread takes each element of C.
        unsafe { stream.launch(&self.kernel, config(Algorithm::Direct, &self.product), &args) }
    }
}
