//! Events, and reusing those that are complete.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use se_core::backend::{EventBackend, TimestampBackend};
use se_core::{Result, WaitMode};

use crate::context::{Context, log_failure};
use crate::driver::{EventHandle, EventKind};
use crate::stream::RawStream;
use crate::{Driver, downcast, lock};

/// The most complete events of each kind that a context keeps.
const SPARES: usize = 256;
/// About what it costs to sleep in the driver and be woken.
const BRIEF: Duration = Duration::from_micros(50);
/// The longest pause between two polls of a driver that has no usable wait.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Complete events by kind. HIP leaves it undefined to record one that is still pending.
#[derive(Default)]
pub(crate) struct SpareEvents([Mutex<Vec<EventHandle>>; 2]);

impl SpareEvents {
    fn take(&self, kind: EventKind) -> Option<EventHandle> {
        lock(&self.0[kind as usize]).pop()
    }

    /// False means that there are enough.
    fn keep(&self, kind: EventKind, event: EventHandle) -> bool {
        let mut spares = lock(&self.0[kind as usize]);
        (spares.len() < SPARES).then(|| spares.push(event)).is_some()
    }

    pub(crate) fn destroy<D: Driver>(&self, context: &Context<D>) {
        let destroyed = context.insisting(|driver| {
            let events = self.0.iter().flat_map(|spares| std::mem::take(&mut *lock(spares)));
            // SAFETY: a spare event is live, and has no other owner.
            events.map(|event| unsafe { driver.destroy_event(event) }).fold(Ok(()), Result::and)
        });
        log_failure("destroying events", destroyed);
    }
}

/// An event that has been recorded, once.
pub(crate) struct Event<D: Driver> {
    pub(crate) handle: EventHandle,
    /// HIP reads an event's stream whenever it is asked about the event.
    pub(crate) stream: Arc<RawStream<D>>,
    kind: EventKind,
    seen_complete: AtomicBool,
}

/// A timing event, for a trace.
pub(crate) struct Timestamp<D: Driver>(pub(crate) Event<D>);

impl<D: Driver> Event<D> {
    /// An event at the end of `stream`.
    pub(crate) fn record(stream: &Arc<RawStream<D>>, kind: EventKind) -> Result<Self> {
        stream.context.with(|driver| {
            let spare = stream.context.spare_events.take(kind);
            let handle = spare.map_or_else(|| driver.create_event(kind), Ok)?;
            // SAFETY: both are live, and the event is new or complete.
            if let Err(error) = unsafe { driver.record(stream.handle, handle) } {
                // SAFETY: it has no other owner. It is not polled: its last stream may be gone.
                log_failure("destroying an event", unsafe { driver.destroy_event(handle) });
                return Err(error);
            }
            Ok(Self { handle, stream: stream.clone(), kind, seen_complete: false.into() })
        })
    }

    /// Waits as the device's options say. The core spins by itself before it calls `wait`; this is
    /// for the waits within a copy.
    pub(crate) fn await_completion(&self) -> Result<()> {
        self.stream.context.hold.release();
        let start = Instant::now();
        loop {
            match self.stream.context.wait_mode {
                WaitMode::Spin => std::hint::spin_loop(),
                WaitMode::Yield => std::thread::yield_now(),
                WaitMode::Auto if start.elapsed() < BRIEF => std::hint::spin_loop(),
                _ => return self.wait(),
            }
            if self.poll()? {
                return Ok(());
            }
        }
    }

    /// The time from this timing event to a later one. Both are complete.
    pub(crate) fn until(&self, end: &Self) -> Result<Duration> {
        // SAFETY: both are live.
        let ms = self
            .stream
            .context
            .with(|driver| unsafe { driver.elapsed(self.handle, end.handle) })?;
        [self, end].iter().for_each(|event| event.seen_complete.store(true, Ordering::Release));
        Ok(Duration::try_from_secs_f64(f64::from(ms) / 1e3).unwrap_or_default())
    }
}

// SAFETY: it is recorded once, and reports what the driver does. A driver's wait refers to the
// recording, not to the event, so destroying or reusing the event does not disturb it.
unsafe impl<D: Driver> EventBackend for Event<D> {
    fn poll(&self) -> Result<bool> {
        // SAFETY: it is live.
        let complete =
            self.stream.context.relaxed(|driver| unsafe { driver.poll_event(self.handle) })?;
        self.seen_complete.fetch_or(complete, Ordering::AcqRel);
        Ok(complete)
    }

    fn wait(&self) -> Result<()> {
        let slept = self.stream.context.relaxed(|driver| {
            // Streams share the hardware's queues, so one that is held back may hold back this one.
            self.stream.context.hold.release();
            // SAFETY: it is live.
            unsafe { driver.synchronize_event(self.handle) }
        })?;
        let start = Instant::now();
        while !slept && !self.poll()? {
            std::thread::sleep(LONGEST_NAP.min(start.elapsed() / 8));
        }
        self.seen_complete.store(true, Ordering::Release);
        Ok(())
    }
}

impl<D: Driver> TimestampBackend for Timestamp<D> {
    fn poll(&self) -> Result<bool> {
        self.0.poll()
    }

    fn since(&self, earlier: &dyn TimestampBackend) -> Result<Duration> {
        downcast::<Self>(earlier)?.0.until(&self.0)
    }
}

impl<D: Driver> Drop for Event<D> {
    fn drop(&mut self) {
        let (handle, seen) = (self.handle, *self.seen_complete.get_mut());
        let keep = || self.stream.context.spare_events.keep(self.kind, handle);
        if self.stream.context.epoch.check().is_err() || seen && keep() {
            return;
        }
        // SAFETY: it is live, and this is its last use.
        let released = self.stream.context.insisting(|driver| unsafe {
            if matches!(driver.poll_event(handle), Ok(true)) && keep() {
                return Ok(());
            }
            driver.destroy_event(handle)
        });
        log_failure("destroying an event", released);
    }
}
