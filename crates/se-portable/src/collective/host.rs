//! A share of a reduction on the host: one pass from all inputs into all outputs.

use se_collective::plugin::reduce_raw;
use se_core::backend::StreamBackend;
use se_core::{Args, Block, Executor, Kernel, KernelSpec, LaunchConfig, Result};

use super::Share;

/// The bytes that one block takes of each operand. A share of several is spread over the CPUs.
const PIECE: usize = 256 << 10;

pub(super) struct Reducer(Kernel);

impl Reducer {
    pub(super) fn new(device: &Executor) -> Result<Self> {
        device.load_kernel(&KernelSpec::rust("reduce", reduce)).map(Self)
    }

    /// # Safety
    ///
    /// `stream` is on this device, and the share's memory is valid and its alone.
    pub(super) unsafe fn run(&self, stream: &dyn StreamBackend, share: &Share) -> Result<()> {
        let pieces = (share.count * share.dtype.size()).div_ceil(PIECE);
        let config = LaunchConfig::new(pieces.min(1 << 20) as u32, 1);
        let mut args = Args::new();
        args.value(std::ptr::from_ref(share).expose_provenance() as u64);
        // SAFETY: the kernel takes this address, and has ended when the share goes.
        let launched = unsafe { stream.launch(self.0.backend(), &config, args.raw()) };
        launched.and(stream.synchronize())
    }
}

/// Only [`Reducer::run`] launches it, with the address of a share.
fn reduce(block: &Block<'_>, share: u64) -> Result<()> {
    // SAFETY: the share outlives the launch.
    let share = unsafe { &*std::ptr::with_exposed_provenance::<Share>(share as usize) };
    let range = block.chunk(share.count);
    let offset = range.start * share.dtype.size();
    let inputs = share.inputs.iter().map(|input| input.offset(offset).as_ptr::<u8>().cast_const());
    let outputs = share.outputs.iter().map(|output| output.offset(offset).as_ptr::<u8>());
    let (inputs, outputs) = (Vec::from_iter(inputs), Vec::from_iter(outputs));
    // SAFETY: the blocks' ranges are disjoint parts of the share.
    unsafe { reduce_raw(share.dtype, share.reduction, &inputs, &outputs, range.len()) }
}
