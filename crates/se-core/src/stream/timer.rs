//! Timing work on the device.

use std::fmt;
use std::time::Duration;

use super::Stream;
use crate::command::{Op, TimerCell};
use crate::order::{Point, Wait};
use crate::{Capability, Error, ErrorKind, Result};

/// Measures how long the device takes for a span of one stream, without the time that the host
/// takes to enqueue it. A GPU library's first timed call of a shape also counts loading its kernel.
///
/// ```
/// # fn example(stream: &se_core::Stream, x: &mut se_core::Buffer<f32>) -> se_core::Result<()> {
/// let mut timer = stream.start_timer()?;
/// stream.zero(x)?;
/// println!("{:?}", timer.elapsed()?);
/// # Ok(()) }
/// ```
pub struct Timer {
    stream: Stream,
    cell: TimerCell,
    stopped: Option<Point>,
}

impl Stream {
    /// Starts timing the work that is enqueued from now on.
    pub fn start_timer(&self) -> Result<Timer> {
        self.doing("start_timer", || {
            self.check_live("start_timer")?;
            self.device().require(Capability::Timers)?;
            let cell = TimerCell::default();
            self.enqueue_bare(Op::StartTimer(cell.clone()), None);
            Ok(Timer { stream: self.clone(), cell, stopped: None })
        })
    }
}

impl Timer {
    /// Ends the span after the work enqueued so far, unless it has been ended. This does not block.
    pub fn stop(&mut self) {
        self.end();
    }

    /// Ends the span if it is open, waits for its work, and tells its length.
    pub fn elapsed(&mut self) -> Result<Duration> {
        let end = self.end().clone();
        self.stream.doing("timer", || {
            end.wait("timer", Wait::HELPING)?;
            match &*self.cell.lock() {
                Some(timer) => timer.elapsed(),
                None => Err(Error::new(ErrorKind::Internal, "the timer never started")),
            }
        })
    }

    fn end(&mut self) -> &Point {
        self.stopped.get_or_insert_with(|| {
            self.stream.enqueue_bare(Op::StopTimer(self.cell.clone()), None);
            self.stream.fence()
        })
    }
}

impl Drop for Timer {
    // A back end may hold the stream back while a span is open.
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut timer = f.debug_struct("Timer");
        timer.field("stream", &self.stream).field("stopped", &self.stopped.is_some()).finish()
    }
}
