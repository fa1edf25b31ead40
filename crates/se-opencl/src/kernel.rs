//! A kernel, and its launches.

use std::ptr::null;
use std::sync::Mutex;

use opencl_sys as sys;
use se_core::backend::{KernelBackend, RawArg, RawArgs};
use se_core::kernel::{KernelMetadata, Signature};
use se_core::memory::DevicePtr;
use se_core::{Dim3, Error, ErrorKind, LaunchConfig, Result};
use se_kernel::opencl::{Entry, Slot};

use crate::api::Api;
use crate::lock;
use crate::memory::Blocks;
use crate::object::{RawKernel, info};
use crate::program::Program;
use crate::queue::Queue;

/// What each thread offers to a warp function.
const EXCHANGED: usize = 8;

/// The driver keeps arguments in the kernel, so each instance is locked from the first of a launch
/// until that is enqueued.
pub(crate) struct Kernel {
    plain: Mutex<RawKernel>,
    /// For launches whose arguments may hold addresses. The driver must be told of all memory that
    /// those lead to, and never forgets it, so other launches use the plain instance.
    roaming: Option<Mutex<RawKernel>>,
    slots: Vec<Slot>,
    /// The parameters that share a launch's dynamic shared memory.
    sharers: usize,
    symbols: DevicePtr,
    metadata: KernelMetadata,
}

impl Kernel {
    pub(crate) fn new(
        api: &Api,
        program: &Program,
        entry: &Entry,
        symbols: DevicePtr,
    ) -> Result<Self> {
        let Entry { name, link_name, slots } = entry;
        for (index, slot) in slots.iter().enumerate() {
            if let Slot::Unusable(what) = slot {
                return Err(Error::unsupported(format!("parameter {index} of {name:?} is {what}"))
                    .with_help("a kernel can take buffers, values and local memory"));
            }
        }
        let (plain, device) = (program.kernel(api, link_name)?, program.context.device.0);
        let ask = |query| {
            // SAFETY: the kernel is live, and its program was built for the device.
            let answer =
                unsafe { info!(api, clGetKernelWorkGroupInfo(plain.raw(), device, query)) };
            answer.map(|answer| u32::try_from(answer.number()).unwrap_or(u32::MAX))
        };
        let threads = ask(sys::CL_KERNEL_WORK_GROUP_SIZE)?;
        let exchange = if slots.contains(&Slot::Exchange) { EXCHANGED as u32 * threads } else { 0 };
        let mut metadata = KernelMetadata::default();
        metadata.threads_per_block = Some(threads);
        metadata.shared_memory = Some(ask(sys::CL_KERNEL_LOCAL_MEM_SIZE)?.saturating_add(exchange));
        metadata.local_memory = ask(sys::CL_KERNEL_PRIVATE_MEM_SIZE).ok();
        let may_roam = slots.iter().any(|slot| matches!(slot, Slot::Given { leads_on: true, .. }));
        Ok(Self {
            roaming: may_roam
                .then(|| program.kernel(api, link_name).map(Mutex::new))
                .transpose()?,
            plain: Mutex::new(plain),
            sharers: slots.iter().filter(|&slot| *slot == Slot::Shared).count(),
            slots: slots.clone(),
            symbols,
            metadata,
        })
    }

    /// # Safety
    ///
    /// As for [`StreamBackend::launch`](se_core::backend::StreamBackend::launch).
    pub(crate) unsafe fn launch(
        &self,
        api: &Api,
        queue: &Queue,
        config: &LaunchConfig,
        args: RawArgs<'_>,
    ) -> Result<()> {
        let roaming = self.roaming.as_ref().filter(|_| self.roams(args));
        let kernel = lock(roaming.unwrap_or(&self.plain));
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(|size| size as usize);
        let (grid, local) = (sizes(config.grid()), sizes(config.block()));
        let global = [0, 1, 2].map(|axis| grid[axis] * local[axis]);
        let axes = 1 + global.iter().rposition(|&size| size > 1).unwrap_or(0) as u32;
        let (own, raw, global, local) =
            (queue.raw.raw(), kernel.raw(), global.as_ptr(), local.as_ptr());
        // SAFETY: promised by the caller, and the kernel is locked. A block that the driver is told
        // of is freed only after the launch: `blocks` lasts until it is enqueued, and `free` waits.
        unsafe {
            self.set_arguments(api, &kernel, config, args)?;
            let blocks = roaming.map(|_| Blocks::read());
            let all = blocks.as_ref().map(|blocks| blocks.lend_all(queue.context));
            if let Some(all) = all.filter(|all| !all.is_empty()) {
                let (what, size) = (sys::CL_KERNEL_EXEC_INFO_SVM_PTRS, size_of_val(&all[..]));
                call!(api, clSetKernelExecInfo(raw, what, size, all.as_ptr().cast()))?;
            }
            queue.command(api, |event| {
                call!(
                    api,
                    clEnqueueNDRangeKernel(own, raw, axes, null(), global, local, 0, null(), event)
                )
            })
        }
    }

    fn roams(&self, args: RawArgs<'_>) -> bool {
        let given = self.slots.iter().filter_map(|slot| match slot {
            Slot::Given { leads_on, .. } => Some(*leads_on),
            _ => None,
        });
        given.zip(args.iter()).any(|(leads_on, arg)| leads_on && !arg.is_null())
    }

    /// # Safety
    ///
    /// `kernel` is locked, and `args` match its signature.
    unsafe fn set_arguments(
        &self,
        api: &Api,
        kernel: &RawKernel,
        config: &LaunchConfig,
        mut args: RawArgs<'_>,
    ) -> Result<()> {
        let kernel = kernel.raw();
        for (index, slot) in (0..).zip(&self.slots) {
            // SAFETY: promised by the caller. An address may be anywhere within a block.
            let pointer = |ptr: DevicePtr| unsafe {
                call!(api, clSetKernelArgSVMPointer(kernel, index, ptr.as_ptr()))
            };
            // SAFETY: promised by the caller. The driver refuses local memory of no size.
            let local = |bytes: usize| unsafe {
                call!(api, clSetKernelArg(kernel, index, bytes.max(1), null()))
            };
            match slot {
                Slot::Shared => local(config.shared_memory() as usize / self.sharers),
                Slot::Exchange => local(EXCHANGED * config.block().count() as usize),
                Slot::Symbols => pointer(self.symbols),
                _ => match args.take() {
                    Some(arg) if arg.is_pointer() => pointer(address(arg)),
                    // SAFETY: promised by the caller. The driver copies the bytes.
                    Some(arg) => unsafe {
                        call!(
                            api,
                            clSetKernelArg(kernel, index, arg.size(), arg.bytes().as_ptr().cast())
                        )
                    },
                    None => Err(Error::new(ErrorKind::Internal, "an argument is missing")),
                },
            }?;
        }
        Ok(())
    }
}

/// The driver takes null or its own memory, and an empty buffer may have neither.
#[inline]
fn address(arg: RawArg<'_>) -> DevicePtr {
    let dangles = arg.size() == 0 && !arg.is_null() && Blocks::read().owner(arg.ptr()).is_none();
    if dangles { DevicePtr::NULL } else { arg.ptr() }
}

// SAFETY: it does not claim to be safe.
unsafe impl KernelBackend for Kernel {
    fn signature(&self) -> Option<Signature> {
        let parameters = self.slots.iter().filter_map(|slot| match slot {
            Slot::Given { parameter, .. } => Some(Some(*parameter)),
            Slot::Measured { .. } => Some(None),
            _ => None,
        });
        parameters.collect()
    }

    fn metadata(&self) -> KernelMetadata {
        self.metadata.clone()
    }
}
