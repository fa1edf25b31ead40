//! Starting the driver; counting, describing, opening and activating its devices.

use std::any::Any;
use std::ffi::c_int;
use std::sync::Arc;

use se_core::{Architecture, Capability, DeviceDescription, Error, Result, Version};
use se_gpu::driver::{Clock, PlatformCalls, absent, bandwidth, known, known_axes, text};
use se_gpu::sysfs;
use se_kernel::cuda::Target;

use crate::error::call;
use crate::sys::driver::*;

/// A device, and its primary context or a borrowed one.
pub(crate) struct Cuda {
    pub(crate) api: &'static Api,
    pub(crate) device: CUdevice,
    pub(crate) context: CUcontext,
    pub(crate) ordinal: usize,
    pub(crate) target: Target,
    pub(crate) max_pitch: usize,
    /// What keeps a borrowed context alive.
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

// SAFETY: a context may be current on any number of threads, and the driver locks for itself.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

pub(crate) fn api() -> Result<&'static Api> {
    load().map_err(absent)
}

pub(crate) fn device(api: &Api, ordinal: usize) -> Result<CUdevice> {
    let mut device = 0;
    // SAFETY: it writes one handle.
    unsafe { call!(api, cuDeviceGet(&mut device, ordinal as c_int)) }.map(|()| device)
}

pub(crate) fn attribute(api: &Api, device: CUdevice, which: CUdevice_attribute) -> Result<c_int> {
    let mut value = 0;
    // SAFETY: it writes one integer.
    unsafe { call!(api, cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value)
}

pub(crate) fn compute_capability(api: &Api, device: CUdevice) -> Result<(u32, u32)> {
    let major = attribute(api, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(api, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok((major.unsigned_abs(), minor.unsigned_abs()))
}

/// The newest version of CUDA that the driver supports, as 1000 × major + 10 × minor.
fn driver_version(api: &Api) -> Result<u32> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { call!(api, cuDriverGetVersion(&mut version)) }.map(|()| version.unsigned_abs())
}

fn pci_id(api: &Api, device: CUdevice) -> Result<Option<String>> {
    let mut id = [0; 64];
    // SAFETY: it writes no more than the size that it is given.
    unsafe { call!(api, cuDeviceGetPCIBusId(id.as_mut_ptr(), id.len() as c_int, device))? };
    Ok(sysfs::pci_id(&text(&id)))
}

fn capabilities(api: &Api, device: CUdevice, pci_id: Option<&str>) -> Result<Vec<Capability>> {
    let has = |which| attribute(api, device, which).map(|value| value != 0);
    let clusters = api.cuLaunchKernelEx.is_some() && api.cuOccupancyMaxActiveClusters.is_some();
    let optional = [
        // Without concurrent access, touching any such memory while any kernel runs is a crash.
        (Capability::UnifiedMemory, has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?),
        (Capability::HostRegistration, has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)?),
        (Capability::StreamPriorities, has(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED)?),
        (
            Capability::CooperativeLaunch,
            api.cuLaunchCooperativeKernel.is_some() && has(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)?,
        ),
        (Capability::Load, crate::load::of(pci_id).is_ok()),
        (Capability::Clusters, clusters && has(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)?),
        (
            Capability::TensorMaps,
            api.cuTensorMapEncodeTiled.is_some()
                && has(CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED)?,
        ),
    ];
    Ok(optional.into_iter().filter_map(|(capability, has)| has.then_some(capability)).collect())
}

impl Cuda {
    /// The device in the context that `context` gives. Without an `owner`, that is retained.
    pub(crate) fn over(
        ordinal: usize,
        owner: Option<Arc<dyn Any + Send + Sync>>,
        context: impl FnOnce(&Api, CUdevice) -> Result<CUcontext>,
    ) -> Result<Self> {
        let api = api()?;
        let device = device(api, ordinal)?;
        if attribute(api, device, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? == 0 {
            return Err(Error::unsupported("the device does not share the host's address space"));
        }
        let (major, minor) = compute_capability(api, device)?;
        let target = Target::new(major, minor).with_driver(driver_version(api)?);
        let max_pitch = attribute(api, device, CU_DEVICE_ATTRIBUTE_MAX_PITCH)?.max(0) as usize;
        let context = context(api, device)?;
        Ok(Self { api, device, context, ordinal, target, max_pitch, owner })
    }
}

// SAFETY: the description is the driver's, and a device without unified addressing is not opened.
unsafe impl PlatformCalls for Cuda {
    const NAME: &'static str = crate::NAME;

    /// The thread's stack of contexts remembers it.
    type Previous = ();

    fn start() -> Result<()> {
        // SAFETY: it has no precondition.
        unsafe { call!(api()?, cuInit(0)) }
    }

    fn device_count() -> Result<usize> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(api()?, cuDeviceGetCount(&mut count)) }.map(|()| count.max(0) as usize)
    }

    fn describe(ordinal: usize) -> Result<DeviceDescription> {
        let api = api()?;
        let device = device(api, ordinal)?;
        let (mut name, mut memory) = ([0; 256], 0);
        // SAFETY: each writes no more than the size that it is given.
        unsafe {
            call!(api, cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, device))?;
            call!(api, cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let get = |which| attribute(api, device, which);
        let count = |which| get(which).map(known);
        let axes = |x, y, z| Ok::<_, Error>(known_axes([get(x)?, get(y)?, get(z)?]));
        let ((major, minor), driver) = (compute_capability(api, device)?, driver_version(api)?);
        let architecture = Architecture::new("sm", Version::new(major, minor, 0));

        let mut it = DeviceDescription::default();
        it.name = text(&name);
        it.vendor = Some("NVIDIA".to_owned());
        it.architecture = Some(architecture.named(format!("sm_{major}{minor}")));
        it.driver_version = Some(Version::new(driver / 1000, driver % 1000 / 10, 0));
        it.pci_id = pci_id(api, device)?;
        it.cores = count(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        it.clock_hz = count(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?.map(|khz| u64::from(khz) * 1000);
        it.memory_bytes = Some(memory as u64);
        it.memory_bandwidth = bandwidth(
            count(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
            count(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?,
        );
        it.ecc = Some(get(CU_DEVICE_ATTRIBUTE_ECC_ENABLED)? != 0);
        it.warp_size = count(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
        it.max_grid = axes(
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
        )?;
        it.max_block = axes(
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
        )?;
        it.threads_per_block = count(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        it.threads_per_core = count(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        it.blocks_per_core = count(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?;
        it.registers_per_block = count(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?;
        it.registers_per_core = count(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?;
        it.shared_memory_per_block = count(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(count(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?);
        it.shared_memory_per_core =
            count(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        it.capabilities = capabilities(api, device, it.pci_id.as_deref())?.into_iter().collect();
        Ok(it)
    }

    fn open(ordinal: usize) -> Result<Self> {
        Self::over(ordinal, None, |api, device| {
            let mut context = std::ptr::null_mut();
            // SAFETY: it writes one handle.
            unsafe { call!(api, cuDevicePrimaryCtxRetain(&mut context, device)) }.map(|()| context)
        })
    }

    unsafe fn close(&self) -> Result<()> {
        if self.owner.is_some() {
            return Ok(());
        }
        // SAFETY: `open` retained it.
        unsafe { call!(self.api, cuDevicePrimaryCtxRelease_v2(self.device)) }
    }

    #[inline]
    fn activate(&self) -> Result<Option<()>> {
        let mut current = std::ptr::null_mut();
        // SAFETY: it writes one handle, and ours is retained.
        unsafe {
            call!(self.api, cuCtxGetCurrent(&mut current))?;
            if current == self.context {
                return Ok(None);
            }
            call!(self.api, cuCtxPushCurrent_v2(self.context)).map(Some)
        }
    }

    unsafe fn restore(&self, (): ()) -> Result<()> {
        // SAFETY: it writes one handle, and ours is on top.
        unsafe { call!(self.api, cuCtxPopCurrent_v2(&mut std::ptr::null_mut())) }
    }

    fn clock(&self) -> Option<Clock> {
        let khz = known(attribute(self.api, self.device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE).ok()?)?;
        Some(Clock { function: "clock64", hertz: u64::from(khz) * 1000 })
    }

    fn load(&self) -> Result<f64> {
        crate::load::of(pci_id(self.api, self.device)?.as_deref())
    }
}
