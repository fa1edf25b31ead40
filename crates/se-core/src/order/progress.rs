//! How far a stream has come, whether it has failed, and the threads that sleep until it moves.

use std::sync::OnceLock;
use std::time::Duration;

use super::watch::Watchers;
use crate::Error;
use crate::sync::{AtomicU64, Condvar, Mutex, Ordering, fence};

const NEVER: u64 = u64::MAX;

pub(super) struct Progress {
    issued: AtomicU64,
    /// The first command that failed or was skipped.
    failed_at: AtomicU64,
    /// The lowest number that a sleeper waits for, so that most commands wake nobody.
    wake_at: AtomicU64,
    error: OnceLock<Error>,
    /// It counts the interruptions.
    sleepers: Mutex<u64>,
    moved: Condvar,
    pub(super) watchers: Mutex<Watchers>,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            issued: AtomicU64::new(0),
            failed_at: AtomicU64::new(NEVER),
            wake_at: AtomicU64::new(NEVER),
            error: OnceLock::new(),
            sleepers: Mutex::default(),
            moved: Condvar::default(),
            watchers: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn issued(&self) -> u64 {
        self.issued.load(Ordering::Acquire)
    }

    /// Read this after the progress that it qualifies: a failure is set before its command counts.
    #[inline]
    pub(super) fn failed_at(&self) -> u64 {
        self.failed_at.load(Ordering::Acquire)
    }

    /// The error, if command `seq` failed or is skipped.
    #[inline]
    pub(super) fn failure(&self, seq: u64) -> Option<&Error> {
        (self.failed_at() <= seq).then(|| self.error.get()).flatten()
    }

    #[inline]
    pub(super) fn advance(&self, seq: u64) {
        self.issued.store(seq, Ordering::Release);
        // With the fence in `sleep`: either we see the sleeper, or it sees our progress.
        fence(Ordering::SeqCst);
        if self.wake_at.load(Ordering::Relaxed) <= seq {
            self.wake();
        }
    }

    #[cold]
    pub(super) fn fail(&self, seq: u64, error: Error) {
        self.error.get_or_init(|| error);
        self.failed_at.fetch_min(seq, Ordering::AcqRel);
        self.interrupt();
    }

    #[cold]
    fn wake(&self) {
        let guard = self.sleepers.lock();
        self.wake_at.store(NEVER, Ordering::Relaxed);
        drop(guard);
        self.moved.notify_all();
    }

    /// Wakes all sleepers, and keeps one that is on its way to [`sleep_from`](Self::sleep_from) up.
    pub(super) fn interrupt(&self) {
        let mut interruptions = self.sleepers.lock();
        *interruptions += 1;
        drop(interruptions);
        self.moved.notify_all();
    }

    pub(super) fn interruptions(&self) -> u64 {
        *self.sleepers.lock()
    }

    /// Sleeps until `seq` is issued, unless there has been an interruption or a failure since they
    /// were counted. It may wake early.
    pub(super) fn sleep_from(&self, interruptions: u64, seq: u64, timeout: Option<Duration>) {
        self.sleep_if(seq, timeout, |count| count == interruptions);
    }

    /// Sleeps until `seq` is issued, unless it is or command `needed` has failed. It may wake early.
    pub(super) fn sleep(&self, seq: u64, needed: u64, timeout: Option<Duration>) {
        self.sleep_if(seq, timeout, |_| self.failed_at() > needed);
    }

    fn sleep_if(&self, seq: u64, timeout: Option<Duration>, is_wanted: impl FnOnce(u64) -> bool) {
        let guard = self.sleepers.lock();
        self.wake_at.store(seq.min(self.wake_at.load(Ordering::Relaxed)), Ordering::Relaxed);
        fence(Ordering::SeqCst);
        if self.issued() < seq && is_wanted(*guard) {
            drop(self.moved.wait(guard, timeout));
        }
    }
}
