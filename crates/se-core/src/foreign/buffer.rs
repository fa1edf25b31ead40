//! Buffers over another library's memory.

use crate::command::Slot;
use crate::memory::{Allocation, DevicePtr, Source};
use crate::sync::Mutex;
use crate::{Args, Buffer, Capability, Error, Executor, MemorySpace, Pod, Refused, Result, Stream};

impl<T: Pod> Buffer<T> {
    /// A buffer over `len` elements of another library's memory, without a copy. They need be
    /// aligned only for `T`. On a GPU the driver tells their [space](Self::space), and memory that
    /// it does not know is refused.
    ///
    /// `owner` keeps the memory alive. It is dropped on a background thread, once the buffer is
    /// gone and all work on it has ended. The memory never joins the pool, and does not count
    /// against the limit.
    ///
    /// # Safety
    ///
    /// - The elements are initialized, and stay allocated while `owner` lives.
    /// - The other library's work on them has ended, or comes before the present end of `stream`.
    ///   We order all our own work after that.
    /// - Until `owner` is dropped, any other use of them is ordered through [`Stream::lend`] or by
    ///   waiting, unless both sides only read. That includes another buffer over the same bytes.
    pub unsafe fn from_raw<O: Send + 'static>(
        stream: &Stream,
        ptr: DevicePtr,
        len: usize,
        owner: O,
    ) -> Result<Self, Refused<O>> {
        let device = stream.executor().device();
        let checked = stream.doing("from_raw", || {
            stream.check_live("from_raw")?;
            let bytes = check_range::<T>(ptr, len)?;
            Ok((bytes, space_of(stream.executor(), ptr, bytes)?))
        });
        let (bytes, space) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(Refused::new(error, owner)),
        };
        device.reaper.slow_down();
        let ptr = if bytes == 0 { DevicePtr::NULL } else { ptr };
        let source = Source::Foreign(Box::new(Mutex::new(owner)));
        let mut buffer = Self::new(Allocation::new(device, space, ptr, bytes, source).into());
        stream.stamp_foreign_work(Args::new().write(&mut buffer));
        Ok(buffer)
    }
}

/// The size in bytes of `len` elements at `ptr`.
fn check_range<T>(ptr: DevicePtr, len: usize) -> Result<usize> {
    let (size, align) = (size_of::<T>(), align_of::<T>());
    let most = Slot::MAX_BYTES.min(isize::MAX as u64 / 2).min(u64::MAX - ptr.address());
    let Some(bytes) = len.checked_mul(size).filter(|&bytes| bytes as u64 <= most) else {
        let message = format!("{len} elements of {size} bytes at {ptr:?} exceed {most} bytes");
        return Err(Error::invalid(message));
    };
    if bytes > 0 && ptr == DevicePtr::NULL {
        return Err(Error::invalid(format!("the address of {len} elements is null")));
    }
    if bytes > 0 && !ptr.address().is_multiple_of(align as u64) {
        let message = format!("the address {ptr:?} is not a multiple of {align}");
        return Err(Error::invalid(message).with_help("copy the elements to aligned memory"));
    }
    Ok(bytes)
}

fn space_of(executor: &Executor, ptr: DevicePtr, bytes: usize) -> Result<MemorySpace> {
    if bytes == 0 || executor.has(Capability::HostAccess) {
        return Ok(MemorySpace::Device);
    }
    let first = executor.pointer_info(ptr).ok_or_else(|| {
        Error::invalid(format!("{ptr:?} is not in this device's, pinned or unified memory"))
            .with_help("use a stream of the device that holds it, or upload it")
    })?;
    // An allocator that maps memory piece by piece makes one range of several allocations.
    let last = || executor.pointer_info(ptr.offset(bytes - 1));
    if !first.contains(ptr, bytes) && last().is_none_or(|last| last.space != first.space) {
        let (base, size) = (first.base, first.bytes);
        let message = format!("{bytes} bytes at {ptr:?} overrun the {size} allocated at {base:?}");
        return Err(Error::invalid(message));
    }
    Ok(first.space)
}
