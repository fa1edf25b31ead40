//! Keeping captures and waits for the whole device apart: the driver would fail both.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::lock;

/// A wait that has gone on this long is inside the driver, where a capture no longer disturbs it.
/// It may be waiting for work that never ends, so a capture does not wait for it.
const PATIENCE: Duration = Duration::from_millis(2);

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Gate {
    capture: Mutex<()>,
    waits: AtomicUsize,
}

/// A call that may wait for the device.
pub(crate) struct Waiting<'a>(&'a Gate);

/// The right to capture, which one thread has at a time.
pub(super) struct Capturing<'a> {
    _turn: MutexGuard<'a, ()>,
}

impl Gate {
    pub(crate) const fn new() -> Self {
        Self { capture: Mutex::new(()), waits: AtomicUsize::new(0) }
    }

    /// Waits for a capture on another thread to end.
    pub(crate) fn begin_wait(&self) -> Waiting<'_> {
        let _turn = (!IS_CAPTURING.get()).then(|| lock(&self.capture));
        self.waits.fetch_add(1, Ordering::SeqCst);
        Waiting(self)
    }

    pub(super) fn begin_capture(&self) -> Capturing<'_> {
        let (turn, start) = (lock(&self.capture), Instant::now());
        while self.waits.load(Ordering::SeqCst) > 0 && start.elapsed() < PATIENCE {
            std::thread::sleep(PATIENCE / 20);
        }
        IS_CAPTURING.set(true);
        Capturing { _turn: turn }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waits.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Drop for Capturing<'_> {
    fn drop(&mut self) {
        IS_CAPTURING.set(false);
    }
}
