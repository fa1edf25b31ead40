//! Bounded queues between the host and running programs.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use se_core::command_buffer::HostStep;
use se_core::{Error, ErrorKind, Result, Stream};

use crate::{RunContext, Tensor, lock};

/// How often a waiting thunk looks whether its run has been cancelled or has failed elsewhere.
const GLANCE: Duration = Duration::from_millis(5);

/// A bounded queue of items, each a list of tensors. A run takes one as its
/// [infeed](crate::RunOptions::with_infeed) or [outfeed](crate::RunOptions::with_outfeed). Clones
/// are the same queue.
#[derive(Clone, Debug)]
pub struct Feed {
    queue: Arc<Queue>,
    timeout: Option<Duration>,
}

#[derive(Debug)]
struct Queue {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    items: VecDeque<Vec<Tensor>>,
    is_closed: bool,
}

impl Feed {
    /// An empty queue for this many items, and at least one.
    pub fn new(capacity: usize) -> Self {
        let queue =
            Queue { capacity: capacity.max(1), state: Mutex::default(), changed: Condvar::new() };
        Self { queue: Arc::new(queue), timeout: None }
    }

    /// The same queue, through a handle whose waits end with a [`Timeout`](ErrorKind::Timeout).
    /// Given to a run, it limits the waits of the thunks.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { queue: self.queue.clone(), timeout: Some(timeout) }
    }

    /// Adds an item, when there is room. It fails if the queue is closed.
    pub fn push(&self, item: Vec<Tensor>) -> Result<()> {
        self.push_for(item, None)
    }

    /// Takes the oldest item, when there is one. `None` means that it is closed and empty.
    pub fn pop(&self) -> Result<Option<Vec<Tensor>>> {
        self.pop_for(None)
    }

    /// Refuses further items, and wakes all who wait. The items that it has can still be taken.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.queue.changed.notify_all();
    }

    /// Closes it when the work enqueued on `stream` so far has ended, whether or not that succeeds.
    /// So whoever serves a run never waits for one that has failed.
    pub fn close_after(&self, stream: &Stream) -> Result<()> {
        struct Closing(Feed);
        impl Drop for Closing {
            fn drop(&mut self) {
                self.0.close();
            }
        }
        // A failed stream drops its callbacks without running them.
        let closing = Closing(self.clone());
        stream.callback(move || {
            drop(closing);
            Ok(())
        })
    }

    /// The number of items in it.
    pub fn len(&self) -> usize {
        self.lock().items.len()
    }

    /// Whether it has no item.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn push_for(&self, item: Vec<Tensor>, step: Option<&HostStep<'_>>) -> Result<()> {
        let mut state = self.wait("full", step, |len| len < self.queue.capacity)?;
        if state.is_closed {
            return Err(Error::new(ErrorKind::FailedPrecondition, "the feed is closed"));
        }
        state.items.push_back(item);
        drop(state);
        self.queue.changed.notify_all();
        Ok(())
    }

    pub(crate) fn pop_for(&self, step: Option<&HostStep<'_>>) -> Result<Option<Vec<Tensor>>> {
        let item = self.wait("empty", step, |len| len > 0)?.items.pop_front();
        self.queue.changed.notify_all();
        Ok(item)
    }

    /// Waits until it is closed, or its length `suits`.
    fn wait(
        &self,
        problem: &str,
        step: Option<&HostStep<'_>>,
        suits: impl Fn(usize) -> bool,
    ) -> Result<MutexGuard<'_, State>> {
        let (mut state, start) = (self.lock(), Instant::now());
        while !state.is_closed && !suits(state.items.len()) {
            step.map_or(Ok(()), RunContext::check)?;
            let limit = self.timeout.unwrap_or(Duration::MAX);
            let left = limit.saturating_sub(start.elapsed());
            if left.is_zero() {
                let message = format!("the feed was still {problem} after {limit:?}");
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            let pause = left.min(if step.is_some() { GLANCE } else { Duration::from_secs(3600) });
            let woken = self.queue.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(state)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.queue.state)
    }
}
