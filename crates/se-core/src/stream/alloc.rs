//! Allocating in a stream's order.

use super::Stream;
use crate::command::Slot;
use crate::memory::{
    ALIGNMENT, AllocOptions, AllocRequest, Allocation, DevicePtr, Holding, Loan, Source,
};
use crate::order::StampLock;
use crate::{Buffer, Error, ErrorKind, Pod, Result};

const MAX_ALIGNMENT: usize = 1 << 30;

impl Stream {
    /// `len` elements of device memory that read as zero. Any stream may use the buffer.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, AllocOptions::new())
    }

    /// Like [`alloc`](Self::alloc), in a [space](crate::MemorySpace) or with other [`AllocOptions`].
    pub fn alloc_with<T: Pod>(
        &self,
        len: usize,
        options: impl Into<AllocOptions>,
    ) -> Result<Buffer<T>> {
        // SAFETY: it is written whole before anyone else sees it.
        let mut buffer = unsafe { self.alloc_uninit_with(len, options)? };
        self.zero(&mut buffer)?;
        Ok(buffer)
    }

    /// `len` elements of device memory, with whatever that held before.
    ///
    /// # Safety
    ///
    /// No element is read, by a device or the host, before it has been written.
    #[inline]
    pub unsafe fn alloc_uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        // SAFETY: promised by the caller.
        unsafe { self.alloc_uninit_with(len, AllocOptions::new()) }
    }

    /// Like [`alloc_uninit`](Self::alloc_uninit), in a [space](crate::MemorySpace) or with other
    /// [`AllocOptions`].
    ///
    /// # Safety
    ///
    /// No element is read, by a device or the host, before it has been written.
    #[inline]
    pub unsafe fn alloc_uninit_with<T: Pod>(
        &self,
        len: usize,
        options: impl Into<AllocOptions>,
    ) -> Result<Buffer<T>> {
        const { assert!(size_of::<T>() > 0, "elements must have a size") };
        self.allocate(len, size_of::<T>(), align_of::<T>(), &options.into(), true).map(Buffer::new)
    }

    /// Room for `len` elements of `size` and `align`. Unless it is `replaceable`, it comes from the
    /// pool whatever allocator is set.
    pub(crate) fn allocate(
        &self,
        len: usize,
        size: usize,
        align: usize,
        options: &AllocOptions,
        replaceable: bool,
    ) -> Result<Holding> {
        let (device, AllocOptions { space, alignment, retry }) = (self.device(), *options);
        self.doing("alloc", || {
            space.capability().map_or(Ok(()), |capability| device.require(capability))?;
            if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
                let message =
                    format!("an alignment of {alignment} is not a power of two up to 2^30");
                return Err(Error::invalid(message));
            }
            let alignment = alignment.max(align).max(ALIGNMENT);
            let most = Slot::MAX_BYTES.min(isize::MAX as u64 / 2);
            let Some(bytes) = len.checked_mul(size).filter(|&bytes| bytes as u64 <= most) else {
                let message =
                    format!("{len} elements of {size} bytes exceed any device's {most} bytes");
                return Err(Error::new(ErrorKind::OutOfMemory, message));
            };
            if bytes == 0 {
                return Ok(
                    Allocation::new(device, space, DevicePtr::NULL, 0, Source::Nothing).into()
                );
            }
            if let Some(recording) = self.recording() {
                return recording.allocate(len, size, align, options);
            }
            if replaceable && let Some(allocator) = self.executor().0.allocator.get() {
                let ordinal = device.id.ordinal();
                let request =
                    AllocRequest { ordinal, space, bytes, alignment, stream: self, retry };
                let loan = Loan::take(allocator, &request);
                let loan = loan.map_err(|error| device.pool.name_holders(space, error))?;
                return device.pool.admit(&loan, true).map(|()| loan);
            }
            let (block, stamps) =
                device.pool.allocate(self.timeline(), space, bytes, alignment, retry)?;
            let mut allocation =
                Allocation::new(device, space, block.ptr(), bytes, Source::Pool(block));
            allocation.stamps = StampLock::new(stamps);
            crate::trace::allocated(device, space, bytes);
            let memory = Holding::from(allocation);
            if device.pool.is_watched() {
                device.pool.admit(&memory, replaceable)?;
            }
            Ok(memory)
        })
    }
}
