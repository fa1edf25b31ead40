//! An open host device: every memory space is the process's own memory.

use std::alloc::Layout;
use std::ops::RangeInclusive;
use std::sync::Arc;

use se_core::backend::{DeviceBackend, Execution, ModuleBackend, StreamBackend};
use se_core::memory::{ALIGNMENT, DevicePtr, MemoryInfo};
use se_core::{Error, ErrorKind, MemorySpace, ModuleSpec, Result};

use crate::stream::HostStream;
use crate::{module, os};

pub(crate) struct HostDevice {
    /// Whether portable source is compiled with checks.
    #[cfg_attr(not(feature = "portable"), allow(dead_code))]
    pub(crate) checks: bool,
    pub(crate) prefers_source: bool,
}

/// `bytes` of host memory, aligned to 256.
pub(crate) fn allocate(bytes: usize) -> Result<DevicePtr> {
    let ptr = if bytes >= os::MAP_FROM {
        os::map(bytes)
    } else {
        // Like mapped memory it is initialized, whatever becomes of the work that should write it.
        // SAFETY: the size is not zero.
        let zeroed = |layout| unsafe { std::alloc::alloc_zeroed(layout) };
        layout(bytes).map_or(std::ptr::null_mut(), zeroed)
    };
    if ptr.is_null() {
        return Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("the system refused {bytes} bytes"),
        ));
    }
    Ok(ptr.into())
}

/// # Safety
///
/// `ptr` came from [`allocate`] with this size, and is not used again.
pub(crate) unsafe fn free(ptr: DevicePtr, bytes: usize) {
    // SAFETY: the size picks the way that it was allocated.
    unsafe {
        if bytes >= os::MAP_FROM {
            os::unmap(ptr.as_ptr(), bytes);
        } else if let Some(layout) = layout(bytes) {
            std::alloc::dealloc(ptr.as_ptr(), layout);
        }
    }
}

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()
}

// SAFETY: memory is ordinary host memory, which every host stream can address.
unsafe impl DeviceBackend for HostDevice {
    fn execution(&self) -> Execution {
        Execution::Inline
    }

    fn allocate(&self, _space: MemorySpace, bytes: usize) -> Result<DevicePtr> {
        allocate(bytes)
    }

    unsafe fn free(&self, _space: MemorySpace, ptr: DevicePtr, bytes: usize) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { free(ptr, bytes) };
        Ok(())
    }

    // A CPU reaches pageable memory as it does any other, so there is nothing to pin.
    unsafe fn register_host(&self, _ptr: DevicePtr, _bytes: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn unregister_host(&self, _ptr: DevicePtr) -> Result<()> {
        Ok(())
    }

    fn memory_info(&self) -> Result<MemoryInfo> {
        os::memory_info().ok_or_else(|| Error::unsupported("this system doesn't tell its memory"))
    }

    fn load(&self) -> Result<f64> {
        os::load().ok_or_else(|| Error::unsupported("this system doesn't tell its load"))
    }

    fn priorities(&self) -> RangeInclusive<i32> {
        os::LOWEST_PRIORITY..=0
    }

    fn create_stream(&self, priority: i32) -> Result<Arc<dyn StreamBackend>> {
        Ok(Arc::new(HostStream::new(priority)))
    }

    fn can_access_peer(&self, _peer: &dyn DeviceBackend) -> Result<bool> {
        Ok(true)
    }

    fn enable_peer_access(&self, _peer: &dyn DeviceBackend) -> Result<()> {
        Ok(())
    }

    fn compiler(&self) -> Result<String> {
        module::compiler()
    }

    fn load_module(&self, spec: &ModuleSpec) -> Result<Box<dyn ModuleBackend>> {
        module::load(spec, self)
    }
}
