//! Keeping our calls and other libraries' captures apart.
//!
//! While any thread captures in the global mode, as PyTorch does by default, a driver refuses every
//! thread's allocations, frees, polls and waits, and spoils the capture. A thread can opt out.

use crate::Driver;
use crate::context::log_failure;

const RELAXED: u32 = 2;

/// While it lives, this thread's calls ignore captures that they don't touch.
pub(crate) struct Relaxed<'a, D: Driver> {
    driver: &'a D,
    previous: u32,
}

impl<'a, D: Driver> Relaxed<'a, D> {
    /// If the driver refuses, the calls go ahead, and only a capture could fail them.
    pub(crate) fn new(driver: &'a D) -> Self {
        Self { driver, previous: driver.exchange_capture_mode(RELAXED).unwrap_or(RELAXED) }
    }
}

impl<D: Driver> Drop for Relaxed<'_, D> {
    fn drop(&mut self) {
        if self.previous != RELAXED {
            let restored = self.driver.exchange_capture_mode(self.previous);
            log_failure("restoring the thread's mode of capture", restored.map(drop));
        }
    }
}
