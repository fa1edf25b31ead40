//! A GPU's stream: each command becomes calls of the driver, in the device's context.

use std::any::Any;
use std::sync::{Arc, Mutex};

use se_core::backend::{
    CopyRegion, EventBackend, Fill, KernelBackend, Operation, RawArgs, StreamBackend, TimerBackend,
    TimestampBackend,
};
use se_core::memory::DevicePtr;
use se_core::{ErrorKind, LaunchConfig, Result};

use crate::context::{Context, log_failure};
use crate::device::Shared;
use crate::driver::{EventKind, StreamHandle};
use crate::event::{Event, Timestamp};
use crate::module::GpuKernel;
use crate::staging::Stage;
use crate::timer::Timers;
use crate::{Driver, downcast, lock};

/// The driver's stream, which outlives the events that were recorded on it.
pub(crate) struct RawStream<D: Driver> {
    pub(crate) handle: StreamHandle,
    pub(crate) context: Arc<Context<D>>,
    /// What keeps it alive, if it is another library's.
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl<D: Driver> Drop for RawStream<D> {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        // SAFETY: it is live, and this is its last use.
        let destroy = |driver: &D| unsafe { driver.destroy_stream(self.handle) };
        log_failure("destroying a stream", self.context.insisting(destroy));
    }
}

pub(crate) struct GpuStream<D: Driver> {
    raw: Arc<RawStream<D>>,
    // Those of `raw`, a load nearer to a launch.
    pub(crate) handle: StreamHandle,
    pub(crate) context: Arc<Context<D>>,
    pub(crate) device: Arc<Shared<D>>,
    timers: Timers<D>,
    stage: Mutex<Stage<D>>,
}

impl<D: Driver> GpuStream<D> {
    /// `priority` is in the driver's numbers.
    pub(crate) fn new(device: &Arc<Shared<D>>, priority: i32) -> Result<Self> {
        let handle = device.context.with(|driver| driver.create_stream(priority))?;
        Ok(Self::over(device, handle, None))
    }

    /// Without an `owner`, it destroys the driver's stream in the end.
    pub(crate) fn over(
        device: &Arc<Shared<D>>,
        handle: StreamHandle,
        owner: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        let (context, stage) = (device.context.clone(), Mutex::new(Stage::new()));
        let raw = Arc::new(RawStream { handle, context: context.clone(), owner });
        Self { raw, handle, context, device: device.clone(), timers: Timers::new(), stage }
    }

    pub(crate) fn event(&self, kind: EventKind) -> Result<Event<D>> {
        Event::record(&self.raw, kind)
    }

    /// Gives a copy to the driver as it is.
    ///
    /// # Safety
    ///
    /// The context is current. The driver knows both sides, which stay valid until the work is complete.
    pub(crate) unsafe fn enqueue_copy(&self, region: &CopyRegion) -> Result<()> {
        let CopyRegion { src, dst, width, rows, src_pitch, dst_pitch, .. } = *region;
        let driver = &self.context.driver;
        // SAFETY: promised by the caller, and each row lies within the region.
        unsafe {
            if rows == 1 || (src_pitch, dst_pitch) == (width, width) {
                return driver.copy(self.handle, src, dst, width * rows);
            }
            if driver.copy_rows(self.handle, region)? {
                return Ok(());
            }
            (0..rows).try_for_each(|row| {
                let (src, dst) = (src.offset(row * src_pitch), dst.offset(row * dst_pitch));
                driver.copy(self.handle, src, dst, width)
            })
        }
    }

    /// Enqueues one command with the context current, and counts it for the open timers.
    pub(crate) fn command(&self, calls: impl FnOnce(&D) -> Result<()>) -> Result<()> {
        self.context.with(|driver| self.timers.measure(self, || calls(driver)))
    }
}

// SAFETY: all work goes to one in-order stream of the driver. Staging copies the host's side before
// `upload` returns, and writes the destination of a `download` only from the calling thread.
unsafe impl<D: Driver> StreamBackend for GpuStream<D> {
    fn raw_handle(&self) -> usize {
        self.handle.0
    }

    fn enter_thread(&self) {
        // The thread is ours, so the context may stay current. Without that it is only slower.
        let activated =
            self.context.epoch.begin_call().and_then(|_call| self.context.driver.activate());
        log_failure("activating the context of a stream's thread", activated.map(drop));
    }

    unsafe fn copy(&self, region: &CopyRegion) -> Result<()> {
        let pinned = &self.context.runtime.pinned;
        // SAFETY: promised by the caller.
        self.command(|_| unsafe {
            if pinned.contains(region.src) && pinned.contains(region.dst) {
                return lock(&self.stage).copy_within_host(self, region);
            }
            self.enqueue_copy(region)
        })
    }

    unsafe fn upload(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: promised by the caller.
        self.command(|_| unsafe { lock(&self.stage).upload(self, region) })
    }

    unsafe fn download(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: promised by the caller.
        self.command(|_| unsafe { lock(&self.stage).download(self, region) })
    }

    unsafe fn fill(&self, dst: DevicePtr, bytes: usize, pattern: Fill) -> Result<()> {
        // SAFETY: promised by the caller.
        self.command(|driver| unsafe {
            driver.fill(self.handle, self.context.device_address(dst)?, bytes, pattern)
        })
    }

    unsafe fn launch(
        &self,
        kernel: &dyn KernelBackend,
        config: &LaunchConfig,
        args: RawArgs<'_>,
    ) -> Result<()> {
        // SAFETY: the kernel belongs to this device, which makes no other type. Asking for its type
        // would be an indirect call.
        let kernel = unsafe { &*std::ptr::from_ref(kernel).cast::<GpuKernel<D>>() };
        // SAFETY: promised by the caller.
        let launch = || unsafe { kernel.launch(self, config, args) };
        self.context.with_caller(|_| self.timers.measure(self, launch))
    }

    unsafe fn call(&self, operation: &dyn Operation, args: RawArgs<'_>) -> Result<()> {
        // SAFETY: promised by the caller.
        self.command(|_| unsafe { operation.run(self, args) })
    }

    fn record(&self) -> Result<Arc<dyn EventBackend>> {
        let event = self.event(EventKind::Order)?;
        // Someone means to wait for it or to poll it, so nothing may hold it back.
        self.context.hold.release();
        Ok(Arc::new(event))
    }

    fn wait_event(&self, event: &dyn EventBackend) -> Result<()> {
        let event = downcast::<Event<D>>(event)?;
        self.context.with(|driver| {
            // The wait is no part of this stream's own time.
            self.context.hold.release();
            // SAFETY: both are live.
            unsafe { driver.wait_event(self.handle, event.handle) }
        })
    }

    fn synchronize(&self) -> Result<()> {
        self.context.freeing(|driver| {
            // SAFETY: the stream is live.
            let waited = unsafe { driver.synchronize_stream(self.handle) };
            // After a fault nothing runs. After any other failure the work may still be running.
            if waited.as_ref().is_err_and(|error| error.kind() != ErrorKind::DeviceFault) {
                log_failure("waiting for the device", driver.synchronize());
            }
            waited
        })
    }

    fn start_timer(&self) -> Result<Box<dyn TimerBackend>> {
        Ok(Box::new(self.timers.start(self)?))
    }

    fn timestamp(&self) -> Result<Box<dyn TimestampBackend>> {
        Ok(Box::new(Timestamp(self.event(EventKind::Timing)?)))
    }
}

impl<D: Driver> Drop for GpuStream<D> {
    fn drop(&mut self) {
        // After a fork, another thread may have left any of the locks held.
        if self.context.epoch.check().is_err() {
            return;
        }
        log_failure("waiting for a dropped stream", self.synchronize());
        let clean_up = || {
            lock(&self.stage).close(&self.device.slabs, self.handle);
            let is_own = |key: &(StreamHandle, _), _: &mut _| key.0 == self.handle;
            let attached: Vec<_> = lock(&self.device.attachments).extract_if(is_own).collect();
            drop(attached);
        };
        match self.raw.owner {
            Some(_) => self.device.borrowers.leave(self.handle, clean_up),
            None => clean_up(),
        }
    }
}
