//! A back end's stream that finishes each operation before it returns, and examines what that did.
//!
//! The core treats such a stream as [`Inline`](crate::backend::Execution::Inline). So callers still
//! don't block, and command buffers are replayed through it, one command at a time.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::probe::Probe;
use super::scope::Operand;
use super::{Heap, Keep, Scope, finding, nan};
use crate::backend::{
    CopyRegion, EventBackend, Fill, KernelBackend, Operation, RawArgs, StreamBackend, TimerBackend,
    TimestampBackend,
};
use crate::memory::{DevicePtr, Pool};
use crate::{LaunchConfig, Result};

pub(crate) struct CheckedStream {
    inner: Arc<dyn StreamBackend>,
    pool: Arc<Pool>,
    heap: Arc<Heap>,
}

/// Waits for what a host step gave to the driver's handle, if the stream is checked.
pub(crate) fn finish_step(stream: &dyn StreamBackend) -> Result<()> {
    if (stream as &dyn Any).is::<CheckedStream>() { stream.synchronize() } else { Ok(()) }
}

impl CheckedStream {
    pub(crate) fn new(inner: Arc<dyn StreamBackend>, pool: Arc<Pool>, heap: Arc<Heap>) -> Self {
        Self { inner, pool, heap }
    }

    fn probe(&self) -> Probe<'_> {
        Probe(&*self.inner)
    }

    /// Even work that failed may have left something running.
    fn finish(&self, issued: Result<()>) -> Result<()> {
        issued.and(self.inner.synchronize())
    }

    /// Runs an operation whose indexing the library does not know.
    ///
    /// # Safety
    ///
    /// The scope's memory is the operation's until this returns.
    unsafe fn watch(&self, scope: &Scope<'_>, issue: impl FnOnce() -> Result<()>) -> Result<()> {
        self.pool.sweep(Keep::Recent);
        let is_compared =
            |it: &Operand| !it.is_writable || self.heap.finds_nan && nan::is_possible(it.dtype);
        // SAFETY: promised by the caller.
        unsafe {
            let copy = |it: &Operand| {
                self.probe().read(it.range.start, if is_compared(it) { it.bytes() } else { 0 })
            };
            let before = scope.operands.iter().map(copy).collect::<Result<Vec<_>>>()?;
            self.finish(issue())?;
            // All three run, since two of them repair what they find.
            let guards = self.check_guards(scope);
            guards.and(self.check_read_only(scope, &before)).and(self.check_freed(scope))?;
            if self.heap.finds_nan { self.check_nan(scope, &before) } else { Ok(()) }
        }
    }

    /// # Safety
    ///
    /// As for [`watch`](Self::watch).
    unsafe fn check_guards(&self, scope: &Scope<'_>) -> Result<()> {
        let (mut seen, mut first) = (BTreeSet::new(), None);
        let buffers = scope.operands.iter().filter(|operand| !operand.range.is_empty());
        let zones = buffers.filter_map(|operand| self.heap.zone(operand.range.start));
        for guard in zones.filter(|zone| seen.insert(zone.whole().start)).flat_map(|z| z.guards()) {
            // SAFETY: a buffer's guards are allocated with it, and are nobody's to use.
            unsafe {
                if let Some(address) = self.probe().unmarked(guard.clone())? {
                    first.get_or_insert(address);
                    self.probe().repair(guard)?;
                }
            }
        }
        first.map_or(Ok(()), |address| {
            Err(finding(format!("it wrote out of bounds, at {}", scope.describe(address))))
        })
    }

    /// # Safety
    ///
    /// As for [`watch`](Self::watch).
    unsafe fn check_read_only(&self, scope: &Scope<'_>, before: &[Vec<u8>]) -> Result<()> {
        for (operand, before) in scope.operands.iter().zip(before).filter(|it| !it.0.is_writable) {
            for part in scope.frozen_parts(operand) {
                let start = operand.range.start.offset(part.start);
                // SAFETY: promised by the caller.
                if let Some(address) = unsafe { self.probe().compare(start, &before[part])? } {
                    let place = scope.within(operand, address);
                    return Err(finding(format!("it wrote to read-only memory, at {place}")));
                }
            }
        }
        Ok(())
    }

    fn check_freed(&self, scope: &Scope<'_>) -> Result<()> {
        self.heap.written_after_free(self.probe())?.map_or(Ok(()), |address| {
            Err(finding(format!("it wrote to freed memory, at {}", scope.describe(address))))
        })
    }

    /// # Safety
    ///
    /// As for [`watch`](Self::watch).
    unsafe fn check_nan(&self, scope: &Scope<'_>, before: &[Vec<u8>]) -> Result<()> {
        let operands = || scope.operands.iter().zip(before);
        let place = |it: &Operand, offset| scope.within(it, it.range.start.offset(offset));
        for (output, old) in
            operands().filter(|(it, _)| it.is_writable && nan::is_possible(it.dtype))
        {
            // SAFETY: promised by the caller.
            let new = unsafe { self.probe().read(output.range.start, output.bytes())? };
            let Some(offset) = nan::first_new(output.dtype, old, &new) else { continue };
            let error = finding(format!("it wrote a NaN, at {}", place(output, offset)));
            let given = operands().filter(|(it, _)| !it.is_writable).find_map(|(input, bytes)| {
                nan::first_new(input.dtype, &[], bytes).map(|offset| place(input, offset))
            });
            return Err(match given {
                Some(place) => error.adding(format_args!("it was given one at {place}")),
                None => error,
            });
        }
        Ok(())
    }
}

// SAFETY: each call goes to the inner stream, and has ended when it returns. The checks read only
// an operation's own memory and the heap's, and write only the heap's.
unsafe impl StreamBackend for CheckedStream {
    fn raw_handle(&self) -> usize {
        self.inner.raw_handle()
    }

    fn enter_thread(&self) {
        self.inner.enter_thread();
    }

    unsafe fn copy(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: promised by the caller.
        self.finish(unsafe { self.inner.copy(region) })
    }

    unsafe fn upload(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: promised by the caller.
        self.finish(unsafe { self.inner.upload(region) })
    }

    unsafe fn download(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: promised by the caller.
        self.finish(unsafe { self.inner.download(region) })
    }

    unsafe fn fill(&self, dst: DevicePtr, bytes: usize, pattern: Fill) -> Result<()> {
        // SAFETY: promised by the caller.
        self.finish(unsafe { self.inner.fill(dst, bytes, pattern) })
    }

    unsafe fn launch(
        &self,
        kernel: &dyn KernelBackend,
        config: &LaunchConfig,
        args: RawArgs<'_>,
    ) -> Result<()> {
        let scope = Scope::new(&self.heap, args, kernel.signature().as_ref());
        // SAFETY: promised by the caller.
        unsafe {
            self.watch(&scope, || self.inner.launch_checked(kernel, config, scope.args, &scope))
        }
    }

    unsafe fn call(&self, operation: &dyn Operation, args: RawArgs<'_>) -> Result<()> {
        let scope = Scope::new(&self.heap, args, None);
        // SAFETY: promised by the caller. The operation gets the inner stream, which it may downcast.
        unsafe { self.watch(&scope, || self.inner.call(operation, scope.args)) }
    }

    fn record(&self) -> Result<Arc<dyn EventBackend>> {
        self.inner.record()
    }

    fn wait_event(&self, event: &dyn EventBackend) -> Result<()> {
        self.finish(self.inner.wait_event(event))
    }

    fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()
    }

    fn start_timer(&self) -> Result<Box<dyn TimerBackend>> {
        Ok(Box::new(FinishedTimer(self.inner.start_timer()?, self.inner.clone())))
    }

    fn timestamp(&self) -> Result<Box<dyn TimestampBackend>> {
        self.inner.timestamp()
    }
}

/// A timer that can be read as soon as it is stopped.
struct FinishedTimer(Box<dyn TimerBackend>, Arc<dyn StreamBackend>);

impl TimerBackend for FinishedTimer {
    fn stop(&mut self) -> Result<()> {
        self.0.stop().and(self.1.synchronize())
    }

    fn elapsed(&self) -> Result<Duration> {
        self.0.elapsed()
    }
}
