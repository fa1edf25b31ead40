//! Streams that are kept for reuse.

use super::{Lane, Priority, Stream};
use crate::order::{Access, waiter};
use crate::sync::Mutex;
use crate::{Executor, Pod, Result, Slice};

/// More idle streams than this are closed.
const CAPACITY: usize = 64;

#[derive(Default)]
pub(crate) struct StreamPool(Mutex<Vec<Lane>>);

impl StreamPool {
    pub(super) fn put(&self, lane: Lane) {
        lane.timeline.set_held(false);
        let mut idle = self.0.lock();
        if idle.len() < CAPACITY && !lane.timeline.has_failed() {
            idle.push(lane);
        } else {
            lane.timeline.close();
        }
    }

    /// Only a stream whose work has succeeded: work in flight could yet fail on the next borrower.
    fn take(&self, priority: i32) -> Option<Lane> {
        let mut idle = self.0.lock();
        let is_done = |lane: &Lane| lane.priority == priority && lane.timeline.end().poll();
        while let Some(index) = idle.iter().rposition(is_done) {
            let lane = idle.remove(index);
            if !lane.timeline.has_failed() {
                lane.timeline.set_held(true);
                return Some(lane);
            }
            lane.timeline.close();
        }
        None
    }
}

impl Drop for StreamPool {
    fn drop(&mut self) {
        self.0.lock().iter().for_each(|lane| lane.timeline.close());
    }
}

impl Executor {
    /// An idle stream from the executor's pool, or a new one. It goes back when its last clone is
    /// dropped, and is lent again once its work is done, unless that failed.
    pub fn pooled_stream(&self, priority: impl Into<Priority>) -> Result<Stream> {
        self.private_stream(priority.into()).map(Stream::listed)
    }

    /// A pooled stream that nobody else can find, and so make fail.
    pub(crate) fn private_stream(&self, priority: Priority) -> Result<Stream> {
        self.device().doing("pooled_stream", || {
            let priority = priority.resolve(&self.stream_priorities());
            let idle = self.0.idle_streams.take(priority);
            let lane = idle.map_or_else(|| Lane::open(self.device(), priority, None), Ok)?;
            lane.timeline.track.set_name(None, "pooled stream");
            Ok(Stream::unlisted(self, lane, None, true))
        })
    }

    /// Waits for the work that a blocking call's operand depends on. Done before anything is
    /// enqueued, a wait that is refused leaves nothing behind.
    pub(super) fn await_operand<T: Pod>(
        &self,
        operation: &str,
        operand: Slice<'_, T>,
        access: Access,
    ) -> Result<()> {
        self.device().doing(operation, || {
            waiter::check_may_wait()?;
            operand.allocation.wait_for_host(None, operand.span(), access)
        })
    }

    /// Runs `enqueue` on a pooled stream, and waits for that.
    pub(super) fn blocking<R>(&self, enqueue: impl FnOnce(&Stream) -> Result<R>) -> Result<R> {
        let stream = self.pooled_stream(Priority::Default)?;
        let result = enqueue(&stream)?;
        stream.wait().map(|()| result)
    }
}
