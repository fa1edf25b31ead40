//! Back-pressure for work that waits outside a stream's queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::order::waiter;
use crate::sync::{Condvar, Mutex};

/// A caller pauses when the backlog has grown by this weight: that of a stream's queue.
const QUOTA: usize = 2048;
/// So few items never pause a caller, however large: it can fill one while another is in use.
const FEW: usize = 2;
/// How long a caller waits for a backlog that does not move.
const PATIENCE: Duration = Duration::from_millis(250);

/// Counts items that hold memory until some other thread is done with them.
#[derive(Default)]
pub(crate) struct Backlog {
    state: Mutex<State>,
    shrunk: Condvar,
}

#[derive(Default)]
struct State {
    items: usize,
    bytes: usize,
    finished: u64,
    /// The weight that callers have given up waiting for.
    stuck: usize,
    /// The progress at which they last did.
    stalled_at: Option<u64>,
    sleepers: usize,
}

impl State {
    fn weight(&self) -> usize {
        self.items + (self.bytes >> 14)
    }

    fn exceeds(&self, weight: usize) -> bool {
        self.items > FEW && self.weight() >= self.stuck + weight
    }
}

/// An item, which counts until it is dropped.
pub(crate) struct Ticket(Arc<Backlog>, usize);

impl Backlog {
    /// Counts an item that holds `bytes`. This never blocks.
    pub(crate) fn add(self: &Arc<Self>, bytes: usize) -> Ticket {
        let mut state = self.state.lock();
        // Items may describe the same memory, so nothing else bounds the sum.
        let bytes = bytes.min(usize::MAX - state.bytes);
        (state.items, state.bytes) = (state.items + 1, state.bytes + bytes);
        Ticket(self.clone(), bytes)
    }

    /// Pauses a caller that is far ahead, until the backlog has halved.
    ///
    /// The items may be waiting for this very caller, so a backlog that does not move is given up
    /// on, after a pause that grows with the square of the memory held.
    pub(crate) fn slow_down(&self) {
        let mut state = self.state.lock();
        if !state.exceeds(QUOTA) || waiter::is_library_thread() {
            return;
        }
        let (mut seen, mut since) = (state.finished, Instant::now());
        while state.exceeds(QUOTA / 2) {
            if state.finished != seen {
                (seen, since) = (state.finished, Instant::now());
            }
            let patience = Duration::from_micros(((state.bytes >> 20) as u64).saturating_pow(2))
                + if state.stalled_at == Some(seen) { Duration::ZERO } else { PATIENCE };
            let Some(left) = patience.checked_sub(since.elapsed()) else {
                (state.stuck, state.stalled_at) = (state.weight(), Some(seen));
                return;
            };
            state.sleepers += 1;
            state = self.shrunk.wait(state, Some(left));
            state.sleepers -= 1;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.items, state.bytes) = (state.items - 1, state.bytes - self.1);
        (state.finished, state.stuck) = (state.finished + 1, state.stuck.min(state.weight()));
        if state.sleepers > 0 && !state.exceeds(QUOTA / 2) {
            self.0.shrunk.notify_all();
        }
    }
}
