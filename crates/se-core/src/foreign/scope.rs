//! The scope in which foreign code works on our buffers.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::command::{Op, Use};
use crate::memory::DevicePtr;
use crate::order::{Access, Wait};
use crate::{Args, Capability, Error, Result, Stream};

/// What foreign code may use within [`Stream::lend`].
pub struct Scope<'a> {
    stream: &'a Stream,
    buffers: &'a [Use<'a>],
    /// The context is current on this thread alone.
    thread: PhantomData<*const ()>,
}

impl Stream {
    /// Runs foreign code in this stream's order, on the buffers of `args`, and returns its result.
    ///
    /// `work` runs on the calling thread, with the device's context current. What it gives to the
    /// [raw stream](Scope::raw_stream) comes after all earlier work that conflicts with `args`, on
    /// any stream. Later work, and the reuse of the memory, wait for it, even if `work` panics.
    ///
    /// On a GPU this does not wait for the device, only for work that is held on the host, such as
    /// a callback. On the host, whose streams have no driver, it waits for that earlier work, and
    /// `work` uses the memory directly. If that work is known to have failed, `work` is not run.
    ///
    /// ```
    /// # fn example(stream: &se_core::Stream, y: &mut se_core::Buffer<u32>) -> se_core::Result<()> {
    /// # unsafe fn launch_theirs(_stream: usize, _y: u64) {}
    /// // SAFETY: their kernel writes only `y`, on the stream that it is given.
    /// unsafe {
    ///     stream.lend(se_core::Args::new().write(y), |scope| {
    ///         launch_theirs(scope.raw_stream(), scope.ptr(0)?.address());
    ///         Ok(())
    ///     })?
    /// }
    /// # }
    /// ```
    ///
    /// # Safety
    ///
    /// - Of our memory, the foreign work touches only what `args` declares, as it declares it.
    /// - When `work` returns, that work has ended, is on the raw stream, or is
    ///   [waited for](Scope::wait_for).
    /// - Until then, nobody enqueues work that conflicts with `args`. Borrows see to that, except
    ///   for shared views and for buffers that a command buffer holds.
    pub unsafe fn lend<R>(&self, args: &Args<'_>, work: impl FnOnce(&Scope<'_>) -> R) -> Result<R> {
        let device = self.executor().device();
        self.doing("lend", || {
            self.check_live("lend")?;
            self.check_devices(args)?;
            let driver = match device.has(Capability::HostAccess) {
                true => device.backend.foreign(),
                false => Some(device.foreign()?),
            };
            self.await_turn(args)?;
            let scope = Scope { stream: self, buffers: &args.uses, thread: PhantomData };
            let _stamp = Stamp(self, args);
            let Some(driver) = driver else { return Ok(work(&scope)) };
            let (mut work, mut result) = (Some(work), None);
            driver.enter(&mut || result = work.take().map(|work| work(&scope)))?;
            result.ok_or_else(|| Error::new(crate::ErrorKind::Internal, "the work was not run"))
        })
    }

    /// Returns when the back end has been given all that foreign work on `args` must come after.
    fn await_turn(&self, args: &Args<'_>) -> Result<()> {
        let timeline = self.timeline();
        // A wait that is refused here leaves nothing behind.
        timeline.wait_issued(timeline.enqueued(), Wait::HELPING)?;
        // SAFETY: a join takes no operand, and touches no memory.
        let seq = unsafe { self.enqueue(Op::Join, args) };
        timeline.wait_issued(seq, Wait::HELPING).inspect_err(|error| {
            if args.uses.iter().any(|used| used.access == Access::Overwrite) {
                // It is stamped as written, and never will be.
                timeline.abandon(seq, error.clone());
            }
        })
    }

    /// Stamps `args` with the foreign work that the driver's stream has been given so far.
    pub(super) fn stamp_foreign_work(&self, args: &Args<'_>) {
        let has_driver = self.executor().backend().foreign().is_some();
        // Checked mode records no events, so a command must wait for the driver, as a step does.
        let waits = has_driver && !self.timeline().needs_fences();
        let op = if waits { Op::Host(Arc::new(|_| Ok(()))) } else { Op::Join };
        // SAFETY: neither touches any memory.
        unsafe { self.enqueue(op, args) };
    }
}

/// Stamps the buffers again when the foreign work is on the stream. An event for the first stamp
/// may have been recorded before that.
struct Stamp<'a, 'b>(&'a Stream, &'a Args<'b>);

impl Drop for Stamp<'_, '_> {
    fn drop(&mut self) {
        self.0.stamp_foreign_work(self.1);
    }
}

impl Scope<'_> {
    /// The driver's stream, such as a `CUstream` or a `hipStream_t`.
    pub fn raw_stream(&self) -> usize {
        self.stream.raw_handle()
    }

    /// The address at which kernels reach buffer number `index`, counting only buffers. That of an
    /// empty one is null.
    pub fn ptr(&self, index: usize) -> Result<DevicePtr> {
        let device = self.stream.executor().device();
        device.doing("lend", || {
            let Use { allocation, span, .. } = self.buffers.get(index).ok_or_else(|| {
                let count = self.buffers.len();
                Error::invalid(format!("there is no buffer {index}: the scope has {count}"))
            })?;
            let ptr = allocation.ptr.offset(span.start);
            match device.backend.foreign() {
                _ if span.start == span.end => Ok(DevicePtr::NULL),
                Some(driver) => driver.kernel_address(ptr),
                None => Ok(ptr),
            }
        })
    }

    /// A handle of the vendor's library behind a plugin: `cublas`, `cusolver`, `cudnn`, `rocblas`
    /// or `miopen`. It gives its work to the raw stream.
    ///
    /// The stream keeps it for all its scopes, and destroys it. Our own calls use another, so its
    /// modes are yours to set; its stream is not. One thread at a time may use it.
    pub fn library_handle(&self, plugin: &str) -> Result<usize> {
        let device = self.stream.executor().device();
        device.doing("library_handle", || device.foreign()?.library_handle(self.stream, plugin))
    }

    /// Makes the later work of another of the driver's streams wait for the raw stream's so far.
    ///
    /// # Safety
    ///
    /// `other` is a live stream of this device.
    pub unsafe fn signal(&self, other: usize) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { self.order(self.raw_stream(), other) }
    }

    /// Makes the raw stream's later work wait for the work so far of another of the driver's streams.
    ///
    /// # Safety
    ///
    /// `other` is a live stream of this device.
    pub unsafe fn wait_for(&self, other: usize) -> Result<()> {
        // Whoever needs the work so far must not have to wait for the other stream as well.
        self.stream.event()?;
        // SAFETY: promised by the caller.
        unsafe { self.order(other, self.raw_stream()) }
    }

    /// # Safety
    ///
    /// Both are live streams of this device.
    unsafe fn order(&self, first: usize, then: usize) -> Result<()> {
        let device = self.stream.executor().device();
        device.doing("lend", || {
            let driver = device.foreign()?;
            // SAFETY: promised by the caller.
            if first == then { Ok(()) } else { unsafe { driver.order_streams(first, then) } }
        })
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(self.stream).finish()
    }
}
