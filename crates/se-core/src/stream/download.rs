//! Copies to ordinary host memory.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::{Pitch, Stream};
use crate::command::{Direction, Op, Transfer};
use crate::error::try_vec;
use crate::order::{Access, Point, Wait, Watch};
use crate::{Args, Error, ErrorKind, Executor, Pod, Priority, Result, Slice};

/// A download in flight. It owns its destination, so it is safe to drop or forget.
///
/// It is a [`Future`] for any async runtime, with the result of [`wait`](Self::wait).
#[must_use = "the elements come from `wait` or `.await`"]
pub struct Download<T> {
    /// `None` for no elements.
    transfer: Option<Arc<Transfer>>,
    point: Point,
    len: usize,
    watch: Watch,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Download<T> {
    /// Whether the elements have arrived, or the error that stopped them. This does not block.
    pub fn poll(&self) -> Result<bool> {
        self.point.status()
    }

    /// Blocks until the elements have arrived.
    pub fn wait(self) -> Result<Vec<T>> {
        self.point.wait("download", Wait::HELPING)?;
        // SAFETY: the wait has succeeded.
        unsafe { self.take() }
    }

    /// # Safety
    ///
    /// The copy has succeeded.
    unsafe fn take(&self) -> Result<Vec<T>> {
        let Some(transfer) = &self.transfer else { return Ok(Vec::new()) };
        let Some(mut vec) = transfer.cancel().and_then(|owner| owner.downcast::<Vec<T>>().ok())
        else {
            let message = "the download has already given its elements";
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        };
        // SAFETY: the copy filled this much of the vector's capacity.
        unsafe { vec.set_len(self.len) };
        Ok(*vec)
    }
}

impl<T: Pod> Future for Download<T> {
    type Output = Result<Vec<T>>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        // SAFETY: it is taken only when its point has succeeded.
        this.watch.poll(&this.point, task).map(|ended| ended.and_then(|()| unsafe { this.take() }))
    }
}

impl<T> fmt::Debug for Download<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("len", &self.len).finish_non_exhaustive()
    }
}

impl Stream {
    /// The elements of `src` after the work enqueued so far. This blocks.
    ///
    /// If failed work on another stream left them unwritten, that is the error, and this stream
    /// stays usable.
    pub fn download<'a, T: Pod>(&self, src: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let src = src.into();
        self.doing("download", || {
            let mut vec = try_vec::<T>(src.len())?;
            let dst = std::ptr::slice_from_raw_parts_mut(vec.as_mut_ptr(), src.len());
            // SAFETY: the vector has room for them all, and a download that succeeds writes them all.
            unsafe {
                self.download_now(src, dst, None)?;
                vec.set_len(src.len());
            }
            Ok(vec)
        })
    }

    /// Like [`download`](Self::download), into an equally long slice.
    pub fn download_into<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: &mut [T],
    ) -> Result<()> {
        // SAFETY: `dst` is borrowed for the call.
        self.doing("download", || unsafe { self.download_now(src.into(), dst, None) })
    }

    /// Like [`download_into`](Self::download_into), for a rectangle.
    pub fn download_2d<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: &mut [T],
        pitch: Pitch,
    ) -> Result<()> {
        // SAFETY: `dst` is borrowed for the call.
        let download = || unsafe { self.download_now(src.into(), dst, Some(pitch)) };
        self.doing("download_2d", download)
    }

    /// Enqueues a download and returns at once.
    ///
    /// On a GPU, later work is held on the host until it is done. To overlap the two,
    /// [`copy`](Self::copy) to a pinned buffer on another stream.
    pub fn download_async<'a, T: Pod + Send>(
        &self,
        src: impl Into<Slice<'a, T>>,
    ) -> Result<Download<T>> {
        let src = src.into();
        self.doing("download", || {
            let mut vec = try_vec::<T>(src.len())?;
            let dst = std::ptr::slice_from_raw_parts_mut(vec.as_mut_ptr(), src.len());
            // SAFETY: the vector has room for them all, and its memory stays where it is.
            let (transfer, point) =
                unsafe { self.start_download(src, dst, Some(Box::new(vec)), None)? };
            // Whoever waits for it must not have to wait for later work as well.
            self.fence();
            self.timeline().rouse();
            let (len, watch) = (src.len(), Watch::default());
            Ok(Download { transfer, point, len, watch, element: PhantomData })
        })
    }

    /// # Safety
    ///
    /// `dst` is valid for writes during the call.
    unsafe fn download_now<T: Pod>(
        &self,
        src: Slice<'_, T>,
        dst: *mut [T],
        pitch: Option<Pitch>,
    ) -> Result<()> {
        // SAFETY: the transfer is cancelled below, before the call returns.
        let (transfer, point) = unsafe { self.start_download(src, dst, None, pitch)? };
        let done = point.timeline.wait_issued(point.seq, Wait::HELPING);
        let Some(transfer) = transfer else { return done };
        transfer.cancel();
        done.inspect_err(|_| point.timeline.rouse())?;
        // The bytes have arrived, so all the work before them has ended.
        point.timeline.note_complete(point.seq);
        point.timeline.note_seen(point.seq);
        point.timeline.check(point.seq)
    }

    /// # Safety
    ///
    /// `dst` is valid for writes while `owner` lives or, without one, until the transfer is cancelled.
    unsafe fn start_download<T: Pod>(
        &self,
        src: Slice<'_, T>,
        dst: *mut [T],
        owner: Option<Box<dyn Any + Send>>,
        pitch: Option<Pitch>,
    ) -> Result<(Option<Arc<Transfer>>, Point)> {
        self.check_live("download")?;
        self.check_device("the source", src.allocation)?;
        let pitch = pitch.map_or_else(|| Pitch::whole(src.len(), dst.len()), Ok)?;
        let Some(layout) = pitch.check(size_of::<T>(), src.len(), dst.len())? else {
            return Ok((None, self.end()));
        };
        let src = src.slice(..layout.src_len)?;
        self.check_order(&Args::new().read(src).uses)?;
        if owner.is_none() {
            // The caller is about to block anyway. Waiting here for the other streams' writes
            // hands it their failure without poisoning this stream.
            src.allocation.wait_for_host(Some(self.timeline()), src.span(), Access::Read)?;
        }
        // SAFETY: promised by the caller, and the shape fits both sides.
        unsafe {
            let dst = dst.cast::<T>().into();
            let transfer = Arc::new(Transfer::new(Direction::Download, dst, layout.shape, owner));
            let seq = self.enqueue(Op::Transfer(transfer.clone()), Args::new().read(src));
            Ok((Some(transfer), Point { timeline: self.timeline().clone(), seq }))
        }
    }
}

impl Executor {
    /// Copies `src` to an equally long slice, after the work that writes it, and blocks until it
    /// is done.
    pub fn download_blocking<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: &mut [T],
    ) -> Result<()> {
        self.pooled_stream(Priority::Default)?.download_into(src, dst)
    }
}
