//! What a back end provides for a platform and for each open device.

use std::any::Any;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{ForeignBackend, GraphBackend, GraphNode, ModuleBackend, StreamBackend, lacks};
use crate::memory::{DevicePtr, MemoryInfo, MemorySpace, PointerInfo};
use crate::{DeviceDescription, DeviceOptions, ModuleSpec, Result};

/// A family of devices behind one driver.
///
/// # Safety
///
/// A description is true of the device that [`open`](Self::open) returns for the same ordinal.
/// Addresses are unique across the platform's devices, and a stream of any of them can copy
/// between any two.
pub unsafe trait PlatformBackend: Send + Sync + 'static {
    /// The name in selectors and plugin registries, in lower case.
    fn name(&self) -> &str;

    /// How many devices there are, or why the platform can't be used.
    fn device_count(&self) -> Result<usize>;

    /// Describes a device without opening it.
    fn describe(&self, ordinal: usize) -> Result<DeviceDescription>;

    /// Opens a device.
    fn open(&self, ordinal: usize, options: &DeviceOptions) -> Result<Arc<dyn DeviceBackend>>;
}

/// When the work given to a [`StreamBackend`] happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Execution {
    /// Each call does its work before it returns. The core makes the stream asynchronous by
    /// queueing commands for the stream's thread, and needs no events.
    Inline,
    /// Each call hands its work to a driver's in-order queue. The core calls straight through,
    /// and orders streams with events. A [`DeviceFault`](crate::ErrorKind::DeviceFault) with a
    /// vendor's code fails the whole executor.
    Queued,
}

/// An open device.
///
/// # Safety
///
/// Each method does what its documentation says; the safe layer relies on it for memory safety.
pub unsafe trait DeviceBackend: Any + Send + Sync {
    /// How this device's streams run their work.
    fn execution(&self) -> Execution;

    /// Allocates `bytes`, aligned to 256, in a space that the capabilities list. The host can
    /// address pinned and unified memory at the same address, and any memory where the
    /// capabilities have [`HostAccess`](crate::Capability::HostAccess). No room is an
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    fn allocate(&self, space: MemorySpace, bytes: usize) -> Result<DevicePtr>;

    /// Frees an allocation. It may block: it is called in the background, under no lock.
    ///
    /// # Safety
    ///
    /// The arguments are those of one call to [`allocate`](Self::allocate), and no work uses it.
    unsafe fn free(&self, space: MemorySpace, ptr: DevicePtr, bytes: usize) -> Result<()>;

    /// Pins host memory, so that the device can address it at the same address.
    ///
    /// # Safety
    ///
    /// The range stays allocated until it is unregistered.
    unsafe fn register_host(&self, _ptr: DevicePtr, _bytes: usize) -> Result<()> {
        lacks("registration of host memory")
    }

    /// Undoes [`register_host`](Self::register_host).
    ///
    /// # Safety
    ///
    /// `ptr` starts a registered range that no work uses.
    unsafe fn unregister_host(&self, _ptr: DevicePtr) -> Result<()> {
        lacks("registration of host memory")
    }

    /// What the driver knows of an address that the core did not allocate or register.
    fn pointer_info(&self, _ptr: DevicePtr) -> Option<PointerInfo> {
        None
    }

    /// Free and total memory.
    fn memory_info(&self) -> Result<MemoryInfo> {
        lacks("count of free memory")
    }

    /// How busy the device is, from 0 to 1.
    fn load(&self) -> Result<f64> {
        lacks("measure of load")
    }

    /// The stream priorities, from the least to the most urgent. It includes the default, 0.
    fn priorities(&self) -> RangeInclusive<i32> {
        0..=0
    }

    /// Makes a stream with a priority from [`priorities`](Self::priorities).
    fn create_stream(&self, priority: i32) -> Result<Arc<dyn StreamBackend>>;

    /// Whether this device's kernels could address the memory of `peer`, of the same platform.
    fn can_access_peer(&self, _peer: &dyn DeviceBackend) -> Result<bool> {
        Ok(false)
    }

    /// Lets this device's kernels address all memory of `peer`. Enabling it twice is harmless.
    fn enable_peer_access(&self, _peer: &dyn DeviceBackend) -> Result<()> {
        lacks("peer access")
    }

    /// The name and version of what compiles portable source for this device, or
    /// [`Unavailable`](crate::ErrorKind::Unavailable) with what to install.
    fn compiler(&self) -> Result<String> {
        lacks("compiler for portable source")
    }

    /// Loads the best form of `spec` that the device can use.
    fn load_module(&self, spec: &ModuleSpec) -> Result<Box<dyn ModuleBackend>>;

    /// Hands the driver many commands as one graph, and runs none of them. Nodes that it declines
    /// are offered again in spans without control flow, and are otherwise replayed one by one.
    ///
    /// # Safety
    ///
    /// Each node would be valid as a call on one of the device's streams.
    unsafe fn create_graph(&self, _nodes: &[GraphNode<'_>]) -> Result<Box<dyn GraphBackend>> {
        lacks("graphs")
    }

    /// What lets other libraries use the driver beside it. A device whose memory the host can
    /// address, and whose work is [inline](Execution::Inline), needs none.
    fn foreign(&self) -> Option<&dyn ForeignBackend> {
        None
    }

    /// Waits for all work on the device, other libraries' included.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
