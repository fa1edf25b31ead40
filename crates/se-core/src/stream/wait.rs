//! Waiting for a stream, making it wait, and callbacks.

use std::sync::Arc;
use std::time::Duration;

use super::{Event, Stream};
use crate::Result;
use crate::command::Op;
use crate::order::{Dependency, Wait};

impl Stream {
    /// Blocks until all work enqueued so far has ended, or returns the stream's first error.
    /// Meanwhile the calling thread may run the stream's kernels itself.
    pub fn wait(&self) -> Result<()> {
        self.wait_as(Wait::HELPING)
    }

    /// Like [`wait`](Self::wait), but gives up with a [`Timeout`](crate::ErrorKind::Timeout). The
    /// work goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_as(Wait::within(timeout))
    }

    fn wait_as(&self, how: Wait) -> Result<()> {
        self.check_live("wait")?;
        let timeline = self.timeline();
        self.doing("wait", || timeline.wait(timeline.enqueued(), how))
    }

    /// Whether all work enqueued so far has ended or been skipped.
    pub fn is_idle(&self) -> bool {
        self.end().poll_openly()
    }

    /// The error that poisoned the stream, if it is known by now. This does not block.
    pub fn status(&self) -> Result<()> {
        self.is_idle();
        self.timeline().status()
    }

    /// Makes later work wait for all that has been enqueued on `other` so far, and for nothing
    /// after that. `other` may be on any device. If that work fails, this stream is poisoned too.
    pub fn wait_for_stream(&self, other: &Self) -> Result<()> {
        self.check_live("wait_for_stream").and(other.check_live("wait_for_stream"))?;
        self.doing("wait_for_stream", || {
            self.wait_for(other.end().into());
            Ok(())
        })
    }

    /// Makes later work wait for the point at which `event` was last recorded, if it ever was.
    /// If the work before that point fails, this stream is poisoned too.
    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        self.check_live("wait_for_event")?;
        self.doing("wait_for_event", || {
            if let Some(point) = event.point() {
                self.wait_for(point.into());
            }
            Ok(())
        })
    }

    pub(crate) fn wait_for(&self, dependency: Dependency) {
        if !Arc::ptr_eq(&dependency.point.timeline, self.timeline()) {
            self.enqueue_bare(Op::Join, Some(dependency));
        }
    }

    /// Runs `callback` on the stream's own thread when the work before it has ended. Later work
    /// waits for it, and its error or panic poisons the stream.
    ///
    /// It may call the library, and may block. A wait that could never end, because it comes back
    /// to this stream, is an error.
    pub fn callback(&self, callback: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.check_live("callback")?;
        self.doing("callback", || {
            self.enqueue_bare(Op::Callback(Box::new(callback)), None);
            Ok(())
        })
    }
}
