//! State that threads wait for changes of: spinning at first, then asleep.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// For this long a waiting thread keeps its CPU. After that it offers it to others on each turn.
const GREEDY: Duration = Duration::from_micros(3);
/// How long it spins in all: about what it costs to sleep and be woken.
const BRIEF: Duration = Duration::from_micros(100);
/// The longest sleep, and so the longest that a cancellation goes unseen.
const NAP: Duration = Duration::from_millis(10);

pub(super) struct Signal<T> {
    state: Mutex<T>,
    /// These two change only under the lock.
    changes: AtomicU64,
    sleepers: AtomicUsize,
    changed: Condvar,
    spins: bool,
}

impl<T> Signal<T> {
    pub(super) fn new(state: T, spins: bool) -> Self {
        let (changes, sleepers) = (AtomicU64::new(0), AtomicUsize::new(0));
        Self { state: Mutex::new(state), changes, sleepers, changed: Condvar::new(), spins }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        crate::lock(&self.state)
    }

    /// Unlocks, and wakes all who wait.
    pub(super) fn announce(&self, state: MutexGuard<'_, T>) {
        self.changes.fetch_add(1, Ordering::Release);
        let has_sleepers = self.sleepers.load(Ordering::Relaxed) > 0;
        drop(state);
        if has_sleepers {
            self.changed.notify_all();
        }
    }

    /// Waits for an announcement, or for a short while. The caller has been waiting `since` then.
    /// If `is_done` comes true as it spins, it spares the lock and returns nothing.
    pub(super) fn wait<'a>(
        &'a self,
        state: MutexGuard<'a, T>,
        since: Instant,
        is_done: impl Fn() -> bool,
    ) -> Option<MutexGuard<'a, T>> {
        if !self.spins || since.elapsed() >= BRIEF {
            self.sleepers.fetch_add(1, Ordering::Relaxed);
            let woken = self.changed.wait_timeout(state, NAP);
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
            return Some(woken.unwrap_or_else(PoisonError::into_inner).0);
        }
        let seen = self.changes.load(Ordering::Relaxed);
        drop(state);
        while self.changes.load(Ordering::Acquire) == seen {
            match since.elapsed() {
                spent if spent < GREEDY => std::hint::spin_loop(),
                spent if spent < BRIEF => std::thread::yield_now(),
                _ => break,
            }
        }
        (!is_done()).then(|| self.lock())
    }
}
