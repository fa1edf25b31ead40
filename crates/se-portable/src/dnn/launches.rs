//! A plan that launches kernels one after another, each on all of its problem's operands.

use se_core::{Args, DType, Error, Executor, Kernel, LaunchConfig, Result, Stream};
use se_dnn::plugin::{Operands, Planned};
use se_dnn::{ActivationMode, TensorLayout};

use crate::source::{Kernels, Source, THREADS, blocks};

/// The bytes of a kernel's struct, all of whose fields have 64 bits.
#[derive(Default)]
pub(super) struct Fields(Vec<u8>);

impl Fields {
    pub(super) fn new() -> Self {
        Self::default()
    }

    pub(super) fn sizes(&mut self, sizes: impl AsRef<[usize]>) -> &mut Self {
        self.0.extend(sizes.as_ref().iter().flat_map(|&size| (size as u64).to_ne_bytes()));
        self
    }

    pub(super) fn signed<const N: usize>(&mut self, steps: [isize; N]) -> &mut Self {
        self.0.extend(steps.iter().flat_map(|&step| (step as i64).to_ne_bytes()));
        self
    }

    pub(super) fn real(&mut self, value: f64) -> &mut Self {
        self.0.extend(value.to_ne_bytes());
        self
    }

    /// `Activation` of `activation.cuh`.
    pub(super) fn activation(&mut self, mode: ActivationMode) -> Result<&mut Self> {
        let code = match mode {
            ActivationMode::Identity => 0,
            ActivationMode::Relu => 1,
            ActivationMode::Relu6 => 2,
            ActivationMode::LeakyRelu(_) => 3,
            ActivationMode::Elu(_) => 4,
            ActivationMode::Sigmoid => 5,
            ActivationMode::Tanh => 6,
            ActivationMode::Gelu => 7,
            ActivationMode::GeluTanh => 8,
            ActivationMode::Silu => 9,
            _ => return Err(Error::unsupported(format!("it has no {mode:?}"))),
        };
        Ok(self.sizes([code]).real(mode.parameter()))
    }
}

/// Each kernel takes `shape`, then the declared operands, then the
/// two scales as `double` if it is `scaled`.
pub(super) struct Launches {
    algorithm: &'static str,
    shape: Vec<u8>,
    steps: Vec<(Kernel, LaunchConfig)>,
    workspace: usize,
    scaled: bool,
}

/// Where a plan's kernels come from.
pub(super) struct Loader<'a> {
    pub(super) kernels: &'a Kernels,
    pub(super) executor: &'a Executor,
}

impl Loader<'_> {
    /// A plan of these kernels, each with a block for each of so many pieces of work.
    pub(super) fn launches(
        &self,
        algorithm: &'static str,
        source: &Source,
        dtype: DType,
        Fields(shape): Fields,
        steps: &[(&'static str, usize)],
    ) -> Result<Launches> {
        let load = |&(name, pieces)| {
            Ok((self.kernels.get(self.executor, source, dtype, name)?, blocks(pieces)))
        };
        let steps = steps.iter().map(load).collect::<Result<_>>()?;
        Ok(Launches { algorithm, shape, steps, workspace: 0, scaled: false })
    }
}

impl Launches {
    pub(super) fn with_workspace(self, workspace: usize) -> Self {
        Self { workspace, ..self }
    }

    pub(super) fn with_scales(self) -> Self {
        Self { scaled: true, ..self }
    }

    /// # Safety
    ///
    /// On the operands of the problem that `shape` describes, the kernels have no data race, stay
    /// within those operands and the workspace, and together do what [`Operands::declare`] asks.
    pub(super) unsafe fn into_plan(self) -> Box<dyn Planned> {
        Box::new(Vouched(self))
    }
}

struct Vouched(Launches);

// SAFETY: promised to `into_plan`.
unsafe impl Planned for Vouched {
    fn algorithm(&self) -> &'static str {
        self.0.algorithm
    }

    fn workspace_bytes(&self) -> usize {
        self.0.workspace
    }

    unsafe fn run(&self, stream: &Stream, operands: Operands<'_>) -> Result<()> {
        let (mut args, [s, t]) = (Args::new(), operands.scales);
        args.value_bytes(&self.0.shape, align_of::<u64>());
        // SAFETY: promised to `into_plan`, for operands that the caller has checked.
        unsafe {
            operands.declare(&mut args);
            if self.0.scaled {
                args.value(s).value(t);
            }
            self.0.steps.iter().try_for_each(|(kernel, grid)| stream.launch(kernel, *grid, &args))
        }
    }
}

/// The pieces of work for a thread for each of `count` things.
pub(super) fn each(count: usize) -> usize {
    count.div_ceil(THREADS)
}

/// Whether the channels of a five-dimensional layout are closer together than its places.
pub(super) fn has_channels_inside(layout: &TensorLayout) -> bool {
    let strides = layout.strides();
    strides[1] > 0 && strides[2..].iter().all(|&stride| stride == 0 || strides[1] < stride)
}
