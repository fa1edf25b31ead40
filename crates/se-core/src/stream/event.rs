//! Events: points in a stream that the host and other streams can wait for.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Stream;
use crate::Result;
use crate::command::Op;
use crate::order::{Point, Wait, Watch};
use crate::sync::Mutex;

/// A point in a stream. One that was never recorded is complete. Clones are the same event.
///
/// It is a [`Future`] for any async runtime, with the result of [`wait`](Self::wait), and can be
/// dropped at any moment. Each poll looks at the point where it was last recorded.
#[derive(Default)]
pub struct Event(Arc<Mutex<Option<Point>>>, Watch);

impl Clone for Event {
    fn clone(&self) -> Self {
        Self(self.0.clone(), Watch::default())
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<()>> {
        let point = self.point();
        point.map_or(Poll::Ready(Ok(())), |point| self.1.poll(&point, task))
    }
}

impl Event {
    /// An event that has not been recorded. It can be recorded on any device.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn point(&self) -> Option<Point> {
        self.0.lock().clone()
    }

    /// Whether the work before it has ended, or that work's error. This does not block.
    pub fn poll(&self) -> Result<bool> {
        self.point().map_or(Ok(true), |point| point.status())
    }

    /// Blocks until the work before it has ended, or returns that work's error.
    pub fn wait(&self) -> Result<()> {
        self.point().map_or(Ok(()), |point| point.wait("wait", Wait::HELPING))
    }

    /// Like [`wait`](Self::wait), but gives up with a [`Timeout`](crate::ErrorKind::Timeout).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.point().map_or(Ok(()), |point| point.wait("wait", Wait::within(timeout)))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("recorded", &self.point().is_some()).finish()
    }
}

impl Stream {
    /// A new event after the work enqueued so far.
    pub fn event(&self) -> Result<Event> {
        let event = Event::new();
        self.record(&event).map(|()| event)
    }

    /// Moves `event` to after the work enqueued so far. Waits that were already made for it keep
    /// the earlier point.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.check_live("record")?;
        let point = self.doing("record", || Ok(self.fence()))?;
        *event.0.lock() = Some(point);
        Ok(())
    }

    /// Like [`record`](Self::record), but it costs nothing until the event is used. On a GPU the
    /// event may then also wait for some later work.
    #[doc(hidden)]
    pub fn record_lazily(&self, event: &Event) -> Result<()> {
        self.check_live("record")?;
        *event.0.lock() = Some(self.end());
        Ok(())
    }

    /// The end of the stream, as a point whose completion waits for nothing after it.
    pub(super) fn fence(&self) -> Point {
        let end = self.end();
        if end.timeline.needs_fences() {
            self.enqueue_bare(Op::Fence, None);
        }
        end
    }
}
