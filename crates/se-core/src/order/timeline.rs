//! The state of one stream that outlives its handles, and points on it.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::fences::Fences;
use super::progress::Progress;
use super::queue::Queue;
use super::strict::Ledger;
use super::{Fleet, Wait};
use crate::backend::{Execution, StreamBackend};
use crate::sync::{AtomicU64, Mutex, Ordering};
use crate::trace::{Entered, Track};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Timeline {
    /// Unique in the process, never 0, and lower for an older stream.
    pub(super) id: u64,
    /// Whether issuing a command completes it.
    pub(super) inline: bool,
    pub(super) fleet: Arc<Fleet>,
    // The threads that enqueue write one of these, and the thread that runs writes the other.
    pub(super) queue: CachePadded<Queue>,
    pub(super) progress: CachePadded<Progress>,
    /// On a queued stream, the last command known to be complete.
    pub(super) completed: AtomicU64,
    pub(super) fences: Mutex<Fences>,
    /// Work on other devices that the driver waits for, each with the command that needs it. A
    /// fault there doesn't stop this device, so it is looked for before that command counts.
    pub(super) foreign: Mutex<Vec<(u64, Dependency)>>,
    /// What the stream's own thread is waiting for without end.
    pub(super) blocked_on: Mutex<Option<Point>>,
    /// Whether a caller has been given this stream's error.
    pub(super) reported: AtomicBool,
    /// Whether some allocation has many stamps of this stream that are not known to be complete.
    pub(super) crowded: AtomicBool,
    /// Its name, and its work in a trace.
    pub(crate) track: Arc<Track>,
    /// Only on a device with strict order.
    pub(super) ledger: OnceLock<Box<Ledger>>,
}

/// A command of a stream, and with it all before it. Number 0 is always complete.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) seq: u64,
}

/// Work that must end first.
#[derive(Clone)]
pub(crate) struct Dependency {
    pub(crate) point: Point,
    /// The last command of that stream that must also succeed, or 0.
    pub(crate) needed: u64,
}

impl Point {
    /// Whether it is complete, successfully or not.
    pub(crate) fn poll(&self) -> bool {
        self.timeline.poll(self.seq)
    }

    /// Waits for it on behalf of a public call.
    pub(crate) fn wait(&self, operation: &str, how: Wait) -> Result<()> {
        let timeline = &self.timeline;
        let call = Entered::call(&timeline.fleet.observers, operation, None);
        let result = timeline.wait(self.seq, how);
        let result = result.map_err(|error| error.during(operation, &timeline.fleet.device));
        Entered::end(call, &result);
        result
    }

    /// Like [`poll`](Self::poll), for the program, which may act on the answer.
    pub(crate) fn poll_openly(&self) -> bool {
        self.poll().then(|| self.timeline.note_seen(self.seq)).is_some()
    }

    /// Whether it has succeeded, or its error.
    pub(crate) fn status(&self) -> Result<bool> {
        let complete = self.poll_openly();
        self.timeline.check(self.seq).map(|()| complete)
    }
}

impl From<Point> for Dependency {
    fn from(point: Point) -> Self {
        Self { needed: point.seq, point }
    }
}

impl Timeline {
    /// A timeline whose thread the caller starts, to run [`serve`](Self::serve).
    pub(crate) fn new(fleet: &Arc<Fleet>, backend: Arc<dyn StreamBackend>) -> Arc<Self> {
        static IDS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        let inline = fleet.execution == Execution::Inline;
        let timeline = Arc::new(Self {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            inline,
            fleet: fleet.clone(),
            queue: CachePadded::new(Queue::new(backend.clone())),
            progress: CachePadded::new(Progress::new()),
            completed: AtomicU64::new(0),
            fences: Mutex::new(Fences::new(backend)),
            foreign: Mutex::default(),
            blocked_on: Mutex::default(),
            reported: AtomicBool::new(false),
            crowded: AtomicBool::new(false),
            track: Arc::new(Track::new(fleet.observers.clone(), !inline)),
            ledger: OnceLock::new(),
        });
        fleet.join(&timeline);
        timeline
    }

    /// The last command enqueued so far.
    pub(crate) fn end(self: &Arc<Self>) -> Point {
        Point { timeline: self.clone(), seq: self.enqueued() }
    }

    /// Whether completion is learned from a driver's events.
    pub(crate) fn needs_fences(&self) -> bool {
        !self.inline
    }

    /// Whether the back end has been given everything enqueued so far.
    pub(crate) fn is_drained(&self) -> bool {
        self.progress.issued() >= self.enqueued()
    }

    /// The last command known to be complete, without asking the driver.
    #[inline]
    pub(crate) fn completed(&self) -> u64 {
        if self.inline { self.progress.issued() } else { self.completed.load(Ordering::Acquire) }
    }

    #[inline]
    pub(crate) fn failed_at(&self) -> u64 {
        self.progress.failed_at()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failed_at() != u64::MAX
    }

    /// Whether `seq` is known to be complete, and `needed` to have succeeded.
    pub(super) fn is_settled(&self, seq: u64, needed: u64) -> bool {
        self.forgettable() >= seq && self.failed_at() > needed
    }

    /// The stream's first error, if any command has failed.
    pub(crate) fn status(&self) -> Result<()> {
        self.check(u64::MAX - 1)
    }

    /// The stream's first error, if command `seq` failed or is skipped.
    #[inline]
    pub(crate) fn check(&self, seq: u64) -> Result<()> {
        self.progress.failure(seq).map_or(Ok(()), |error| {
            self.reported.store(true, Ordering::Relaxed);
            Err(error.clone())
        })
    }

    /// Tells that command `seq` is complete, which the caller has learned from the driver.
    pub(crate) fn note_complete(&self, seq: u64) {
        if self.inline {
            return;
        }
        let due: Vec<_> =
            self.foreign.lock().iter().filter(|wait| wait.0 <= seq).cloned().collect();
        for (first, Dependency { point, needed }) in &due {
            point.timeline.await_device(point.seq, None);
            if let Err(error) = point.timeline.check(*needed) {
                self.progress.fail(*first, error);
            }
        }
        if !due.is_empty() {
            self.foreign.lock().retain(|wait| wait.0 > seq);
        }
        self.completed.fetch_max(seq, Ordering::AcqRel);
    }

    /// Fails the stream at a command that it has not reached.
    pub(crate) fn abandon(&self, seq: u64, error: Error) {
        self.progress.fail(seq, error);
    }

    /// Fails the stream at `seq` with an error from its back end.
    #[cold]
    pub(super) fn backend_failed(&self, seq: u64, error: Error) {
        if !self.inline && error.kind() == ErrorKind::DeviceFault && error.vendor().is_some() {
            self.fleet.fault(&error);
        }
        self.progress.fail(seq, error);
    }
}
