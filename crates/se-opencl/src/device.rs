//! An open device, with a context of its own.
//!
//! One context for several devices would tie their memory together, and can't span two drivers.

use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use opencl_sys as sys;
use se_core::backend::{DeviceBackend, Execution, ForeignBackend, ModuleBackend, StreamBackend};
use se_core::memory::{DevicePtr, PointerInfo};
use se_core::{MemorySpace, ModuleSpec, Result};

use crate::description::Facts;
use crate::error::log_failure;
use crate::module::Module;
use crate::object::{Id, RawContext, RawQueue};
use crate::platform::Listed;
use crate::stream::Stream;
use crate::{api, memory};

pub(crate) struct Context {
    pub(crate) raw: RawContext,
    pub(crate) device: Id,
    pub(crate) facts: &'static Facts,
    pub(crate) queues: Mutex<Vec<Weak<RawQueue>>>,
    /// Whether a launch has ever been told of all of the context's memory.
    pub(crate) has_lent_all: AtomicBool,
}

impl Context {
    pub(crate) fn new(listed: &'static Listed) -> Result<Self> {
        let (api, device) = (api::enter()?, listed.id);
        let properties = [sys::CL_CONTEXT_PLATFORM, listed.platform.0 as isize, 0];
        // SAFETY: the list ends in 0, the device is the platform's, and the result is ours.
        let raw = unsafe {
            let list = properties.as_ptr();
            RawContext::new(create!(api, clCreateContext(list, 1, &device.0, None, null_mut()))?)
        };
        se_gpu::process::watch();
        let (queues, has_lent_all) = Default::default();
        Ok(Self { raw, device, facts: &listed.facts, queues, has_lent_all })
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

pub(crate) struct Device(pub(crate) &'static Context);

// SAFETY: each method is the driver's call of the same meaning, and `memory.rs` aligns. The
// capabilities list no space that the host can address.
unsafe impl DeviceBackend for Device {
    fn execution(&self) -> Execution {
        Execution::Queued
    }

    fn allocate(&self, _: MemorySpace, bytes: usize) -> Result<DevicePtr> {
        memory::allocate(self.0, bytes)
    }

    unsafe fn free(&self, _: MemorySpace, ptr: DevicePtr, _bytes: usize) -> Result<()> {
        // The core could only log it too, and would warn of every block that is left at the exit.
        // SAFETY: promised by the caller.
        log_failure("freeing memory", unsafe { memory::free(ptr) });
        Ok(())
    }

    /// The driver can't be asked about an address, so only what this back end allocated is known.
    fn pointer_info(&self, ptr: DevicePtr) -> Option<PointerInfo> {
        memory::Blocks::read().info(ptr, self.0)
    }

    fn foreign(&self) -> Option<&dyn ForeignBackend> {
        Some(self)
    }

    fn create_stream(&self, _priority: i32) -> Result<Arc<dyn StreamBackend>> {
        Ok(Arc::new(Stream::new(self.0)?))
    }

    fn compiler(&self) -> Result<String> {
        self.0.facts.target().map(|_| self.0.facts.driver.clone())
    }

    fn load_module(&self, spec: &ModuleSpec) -> Result<Box<dyn ModuleBackend>> {
        Ok(Box::new(Module::load(self.0, spec)?))
    }
}
