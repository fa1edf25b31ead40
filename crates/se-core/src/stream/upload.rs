//! Copies from ordinary host memory.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Pitch, Stream};
use crate::command::{Direction, Op, Transfer, Use};
use crate::order::{Access, Wait};
use crate::{Args, Buffer, Executor, Pod, Result, Slice, SliceMut};

/// An upload of up to this many bytes travels in the command itself.
const INLINE: usize = 4096;

impl Stream {
    /// A new buffer that holds `src`.
    pub fn upload<T: Pod>(&self, src: &[T]) -> Result<Buffer<T>> {
        // SAFETY: it is written whole before anyone else sees it.
        let mut buffer = unsafe { self.alloc_uninit(src.len())? };
        self.upload_into(src, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies `src` to an equally long range. The device gets the elements as they are at this
    /// call: they are copied at once if the stream is free, and staged if it is not.
    pub fn upload_into<'a, T: Pod>(
        &self,
        src: &[T],
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        // SAFETY: `src` is borrowed for the call.
        unsafe { self.upload_as("upload", src, None, dst.into().into(), None) }
    }

    /// Like [`upload_into`](Self::upload_into), but it owns the source, so it neither stages it
    /// nor waits.
    pub fn upload_vec<'a, T: Pod + Send>(
        &self,
        src: Vec<T>,
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let elements = std::ptr::slice_from_raw_parts(src.as_ptr(), src.len());
        // SAFETY: the elements stay where they are while the vector lives.
        unsafe { self.upload_as("upload", elements, Some(Box::new(src)), dst.into().into(), None) }
    }

    /// Like [`upload_into`](Self::upload_into), for a rectangle.
    pub fn upload_2d<'a, T: Pod>(
        &self,
        src: &[T],
        dst: impl Into<SliceMut<'a, T>>,
        pitch: Pitch,
    ) -> Result<()> {
        // SAFETY: `src` is borrowed for the call.
        unsafe { self.upload_as("upload_2d", src, None, dst.into().into(), Some(pitch)) }
    }

    /// # Safety
    ///
    /// `src` is valid while `owner` lives or, without one, for the call. `dst` may be written.
    unsafe fn upload_as<T: Pod>(
        &self,
        operation: &str,
        src: *const [T],
        owner: Option<Box<dyn Any + Send>>,
        dst: Slice<'_, T>,
        pitch: Option<Pitch>,
    ) -> Result<()> {
        self.doing(operation, || {
            self.check_device("the destination", dst.allocation)?;
            let pitch = pitch.map_or_else(|| Pitch::whole(src.len(), dst.len()), Ok)?;
            let Some(layout) = pitch.check(size_of::<T>(), src.len(), dst.len())? else {
                return Ok(());
            };
            let (shape, dst, src) = (layout.shape, dst.slice(..layout.dst_len)?, src.cast::<u8>());
            if let Some(recording) = self.recording() {
                // SAFETY: the shape fits both sides, and this much of the source is valid.
                return unsafe {
                    let src = std::slice::from_raw_parts(src, layout.src_len * size_of::<T>());
                    recording.upload(src, dst.bytes(), shape, layout.dst_access)
                };
            }
            let (allocation, span, access) = (dst.allocation, dst.span(), layout.dst_access);
            self.check_order(&[Use { allocation, span, access }])?;
            let mut args = Args::new();
            if shape.rows == 1 && shape.width <= INLINE {
                // SAFETY: the shape fits the source, and is as large as the destination.
                unsafe {
                    args.value_bytes(std::slice::from_raw_parts(src, shape.width), 1);
                    self.enqueue(Op::Write, args.buffer(dst, layout.dst_access));
                }
                return Ok(());
            }
            let (borrowed, was_free) = (owner.is_none(), self.timeline().is_drained());
            // SAFETY: a borrowed source is settled below, before the call returns.
            let transfer =
                Arc::new(unsafe { Transfer::new(Direction::Upload, src.into(), shape, owner) });
            args.buffer(dst, layout.dst_access);
            // SAFETY: the shape fits the destination, which this device can address.
            let seq = unsafe { self.enqueue(Op::Transfer(transfer.clone()), &args) };
            if borrowed {
                self.settle(&transfer, seq, was_free);
            }
            self.timeline().rouse();
            Ok(())
        })
    }

    /// Returns only when the upload no longer needs the caller's memory.
    fn settle(&self, transfer: &Transfer, seq: u64, was_free: bool) {
        let timeline = self.timeline();
        // A free stream may still have to wait for another, which may be waiting for the caller.
        let wait = Wait::HELPING.needing(0);
        let briefly = wait.until(Some(Instant::now() + Duration::from_millis(1)));
        if was_free && timeline.wait_issued(seq, briefly).is_ok() || timeline.failed_at() <= seq {
            transfer.cancel();
            return;
        }
        if let Err(error) = transfer.stage()
            && timeline.wait_issued(seq, wait).is_err()
        {
            // It can be neither staged nor waited for, so its destination stays unwritten.
            timeline.abandon(seq, error.during("upload", self.executor().id()));
            transfer.cancel();
        }
    }
}

impl Executor {
    /// Copies `src` to an equally long range, after the work that is using that, and blocks until
    /// it is done.
    pub fn upload_blocking<'a, T: Pod>(
        &self,
        src: &[T],
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let dst = dst.into();
        self.await_operand("upload", dst.as_slice(), Access::Overwrite)?;
        self.blocking(|stream| stream.upload_into(src, dst))
    }
}
