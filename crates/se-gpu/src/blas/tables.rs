//! The tables of addresses that batched routines take. Kernels write them from their arguments, so
//! that no command holds an address as a value.

use std::ffi::c_int;
use std::sync::OnceLock;

use se_core::kernel::Image;
use se_core::{
    Args, Buffer, DType, ErrorKind, Executor, Kernel, LaunchConfig, ModuleSpec, Result, Slice,
    SliceMut, Stream,
};

use super::Matrix;

/// The addresses that one launch takes.
const LISTED: usize = 32;
const THREADS: usize = 256;
const MOST_BLOCKS: usize = 65_535;

/// The kernels, which are compiled on first use. Without a compiler there are none, and a batch is
/// a call for each matrix.
#[derive(Default)]
pub(super) struct Tables(OnceLock<Option<Kernels>>);

pub(super) struct Kernels {
    strided: Kernel,
    listed: Kernel,
    triangle: Kernel,
}

impl Tables {
    pub(super) fn if_wanted(&self, stream: &Stream, wanted: bool) -> Result<Option<&Kernels>> {
        if wanted && self.0.get().is_none() {
            let loaded = match Kernels::load(stream.executor()) {
                Err(e) if matches!(e.kind(), ErrorKind::Unavailable | ErrorKind::Unsupported) => {
                    log::info!("batches go one matrix at a time: {e}");
                    None
                }
                loaded => Some(loaded?),
            };
            self.0.get_or_init(|| loaded);
        }
        Ok(self.0.get().and_then(Option::as_ref).filter(|_| wanted))
    }
}

fn threads(count: usize) -> LaunchConfig {
    LaunchConfig::new(count.div_ceil(THREADS).min(MOST_BLOCKS) as u32, THREADS as u32)
}

impl Kernels {
    fn load(executor: &Executor) -> Result<Self> {
        executor.compiler()?;
        let source = Image::source(include_str!("tables.cu")).with_name("tables.cu");
        let module = executor.load_module(&ModuleSpec::new().with_image(source))?;
        Ok(Self {
            strided: module.kernel("se_strided_table")?,
            listed: module.kernel("se_listed_table")?,
            triangle: module.kernel("se_copy_triangle")?,
        })
    }

    /// The table of a batch that starts at `first`.
    pub(super) fn strided(
        &self,
        stream: &Stream,
        first: Slice<'_, u8>,
        dtype: DType,
        matrix: &Matrix,
        batches: c_int,
    ) -> Result<Buffer<u64>> {
        let (count, stride) = (batches as usize, matrix.stride as u64 * dtype.size() as u64);
        // SAFETY: the kernel writes each entry, and follows no address.
        unsafe {
            let (mut table, mut args) = (stream.alloc_uninit::<u64>(count)?, Args::new());
            args.overwrite(&mut table).read(first).value(stride).value(count as u64);
            stream.launch(&self.strided, threads(count), &args)?;
            Ok(table)
        }
    }

    /// The table of `entries`.
    pub(super) fn listed(&self, stream: &Stream, entries: &[Slice<'_, u8>]) -> Result<Buffer<u64>> {
        // SAFETY: the launches write each entry between them, and follow no address.
        unsafe {
            let mut table = stream.alloc_uninit::<u64>(entries.len())?;
            for (first, part) in (0..).step_by(LISTED).zip(entries.chunks(LISTED)) {
                let mut args = Args::new();
                args.overwrite(table.slice_mut(first..first + part.len())?);
                args.value(part.len() as u64);
                (0..LISTED).for_each(|index| _ = args.read_or_null(part.get(index).copied()));
                stream.launch(&self.listed, LaunchConfig::new(1, LISTED as u32), &args)?;
            }
            Ok(table)
        }
    }

    /// Copies the lower or the upper triangle of each matrix of a batch.
    ///
    /// # Safety
    ///
    /// Both span the batch.
    pub(super) unsafe fn copy_triangles(
        &self,
        stream: &Stream,
        factorization: &super::solver::Factorization,
        from: Slice<'_, u8>,
        to: SliceMut<'_, u8>,
    ) -> Result<()> {
        let super::solver::Factorization { dtype, a, batches, lower, .. } = *factorization;
        let (width, n, batches) = (dtype.size() / 4, a.rows as usize, batches as usize);
        let mut args = Args::new();
        args.write(to).read(from);
        for value in [width, n, a.leading as usize, a.stride as usize, batches, lower.into()] {
            args.value(value as u64);
        }
        // SAFETY: each thread copies its own words, within the batch.
        unsafe { stream.launch(&self.triangle, threads(batches * n * n * width), &args) }
    }
}
