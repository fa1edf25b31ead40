//! Waiting on the host for a point of a stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Timeline;
use super::spin::Spin;
use super::waiter::Blocked;
use crate::{Error, ErrorKind, Result};

/// How often a blocked callback looks for a circle of waits.
const DEADLOCK_CHECK: Duration = Duration::from_millis(10);

/// How to wait.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// Run the stream's commands meanwhile, which may overshoot a deadline.
    help: bool,
    /// Whether the caller can be told that the wait would never end.
    refusable: bool,
    /// A failure at or before this command ends the wait with its error.
    needed: u64,
    deadline: Option<Instant>,
}

impl Wait {
    pub(crate) const HELPING: Self = Self { help: true, ..Self::PASSIVE };
    pub(crate) const PASSIVE: Self =
        Self { help: false, refusable: true, needed: u64::MAX, deadline: None };
    /// One stream waits for another. That always looks back in time, so it alone makes no circle.
    pub(super) const BETWEEN_STREAMS: Self = Self { refusable: false, ..Self::PASSIVE };

    /// A wait that ends on time. A timeout too long to represent is none.
    pub(crate) fn within(timeout: Duration) -> Self {
        Self::PASSIVE.until(Instant::now().checked_add(timeout))
    }

    pub(crate) fn needing(self, needed: u64) -> Self {
        Self { needed, ..self }
    }

    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }
}

impl Timeline {
    /// Waits until command `seq` is complete. On an error it may not be.
    pub(crate) fn wait(self: &Arc<Self>, seq: u64, how: Wait) -> Result<()> {
        self.wait_issued(seq, how)?;
        if !self.await_device(seq, how.deadline) {
            return Err(self.timeout(seq));
        }
        self.note_seen(seq);
        self.check(how.needed.min(seq))
    }

    /// Waits until the back end has been given command `seq`.
    pub(crate) fn wait_issued(self: &Arc<Self>, seq: u64, how: Wait) -> Result<()> {
        let needed = how.needed.min(seq);
        let is_over = || {
            let issued = self.progress.issued() >= seq;
            self.check(needed).map(|()| issued)
        };
        if is_over()? {
            return Ok(());
        }
        let blocked = Blocked::enter(self, seq, how.refusable, how.deadline.is_none())?;
        let mut spin = Spin::new(self.fleet.wait_mode);
        let mut has_threads = false;
        while !is_over()? {
            if how.help && self.help(seq) {
                continue;
            }
            let mut left = how.deadline.map(|end| end.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Err(self.timeout(seq));
            }
            if !std::mem::replace(&mut has_threads, true) {
                self.fleet.check_process()?;
            }
            if blocked.check_for_circle()? {
                left = Some(DEADLOCK_CHECK);
            }
            if !spin.turn(Duration::ZERO) {
                self.progress.sleep(seq, needed, left);
            }
        }
        Ok(())
    }

    #[cold]
    fn timeout(&self, seq: u64) -> Error {
        let left = seq.saturating_sub(self.completed());
        Error::new(ErrorKind::Timeout, format!("the time ran out with up to {left} commands to go"))
    }
}
