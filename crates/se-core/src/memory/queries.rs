//! What an executor tells about memory, and giving memory back.

use super::{DevicePtr, MemoryInfo, MemorySpace, MemoryStats, PointerInfo};
use crate::{Executor, Result};

impl Executor {
    /// The device's free and total memory, for all processes.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.device().doing("memory_info", || self.backend().memory_info())
    }

    /// The pool's figures for one space.
    pub fn memory_stats(&self, space: MemorySpace) -> MemoryStats {
        self.device().pool.stats(space)
    }

    /// Restarts the count, the largest and the peaks from the present state, in every space.
    pub fn clear_memory_stats(&self) {
        self.device().pool.clear_stats();
    }

    /// Gives the pool's cached memory back to the device, and returns how many bytes that is.
    /// The device gets them in the background, as the work on them ends;
    /// [`synchronize`](Self::synchronize) waits for that.
    pub fn release_memory(&self) -> usize {
        self.device().pool.release()
    }

    /// Runs something that takes device memory from outside the pool, such as making a library's
    /// handle. If that is out of memory, the pool gives back what it can, and it runs once more.
    #[doc(hidden)]
    pub fn retry_with_memory<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.device().pool.retry(attempt)
    }

    /// The live allocation of this device that holds an address.
    pub fn pointer_info(&self, ptr: DevicePtr) -> Option<PointerInfo> {
        self.device().pool.locate(ptr).unwrap_or_else(|| self.backend().pointer_info(ptr))
    }

    /// Whether all `bytes` from `ptr` on lie in one pinned or registered allocation.
    pub fn is_pinned(&self, ptr: DevicePtr, bytes: usize) -> bool {
        self.pointer_info(ptr)
            .is_some_and(|info| info.space == MemorySpace::Pinned && info.contains(ptr, bytes))
    }
}
