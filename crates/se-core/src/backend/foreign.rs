//! What a back end provides so that other libraries can use its driver beside it.

use std::any::Any;
use std::sync::Arc;

use super::{StreamBackend, lacks};
use crate::memory::DevicePtr;
use crate::{Result, Stream};

/// A device whose context, streams and addresses mean something to other libraries.
///
/// # Safety
///
/// Each method does what its documentation says; the safe layer relies on it for memory safety.
pub unsafe trait ForeignBackend: Send + Sync {
    /// Calls `work` once, with the device's context current on this thread, unless it fails. The
    /// work may wait for the device, and may call this back end.
    fn enter(&self, work: &mut dyn FnMut()) -> Result<()>;

    /// The address at which kernels reach `ptr`, which lies in a buffer.
    fn kernel_address(&self, ptr: DevicePtr) -> Result<DevicePtr> {
        Ok(ptr)
    }

    /// Makes the later work of the driver's stream `then` wait for the work so far of `first`.
    ///
    /// # Safety
    ///
    /// Both are live streams of this device, as the calling thread knows them.
    unsafe fn order_streams(&self, first: usize, then: usize) -> Result<()>;

    /// A stream over the driver's own, which it never destroys. It keeps a clone of `owner` for as
    /// long as it needs the driver's.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this device while `owner` lives.
    unsafe fn borrow_stream(
        &self,
        _raw: usize,
        _owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Arc<dyn StreamBackend>> {
        lacks("way to borrow a stream")
    }

    /// A handle of the library behind `plugin`, which gives its work to `stream` and lives as long.
    fn library_handle(&self, _stream: &Stream, _plugin: &str) -> Result<usize> {
        lacks("library handles")
    }
}
