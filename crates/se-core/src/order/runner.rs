//! Running commands: the same steps on the stream's thread, a waiting thread, or the caller's.

use std::sync::Arc;

use super::{Dependency, Timeline, Wait, waiter};
use crate::backend::{RawArgs, StreamBackend};
use crate::command::{Callback, CommandList, Op};
use crate::error::contain;
use crate::trace;

/// Whoever holds this is the only thread that gives the back end's stream any work.
#[repr(align(128))] // It changes with every command, so it shares no cache line.
pub(super) struct Runner {
    stream: Issuer,
    pub(super) batch: CommandList,
}

struct Issuer(Arc<dyn StreamBackend>);

impl Timeline {
    /// Whether the driver can wait for `other`'s events on this stream.
    fn shares_events_with(&self, other: &Self) -> bool {
        !self.inline && !other.inline && self.fleet.device.instance == other.fleet.device.instance
    }

    /// Whether the wait is over already, or is the driver's to do.
    pub(super) fn can_wait_promptly(&self, wait: &Dependency) -> bool {
        let (other, seq) = (&wait.point.timeline, wait.point.seq);
        other.completed() >= seq || self.shares_events_with(other) && other.progress.issued() >= seq
    }

    /// Whether a thread other than the stream's own may run `op`.
    #[inline]
    pub(super) fn is_bounded(&self, op: &Op) -> bool {
        match op {
            Op::Wait(wait) => self.can_wait_promptly(wait),
            _ => !op.blocks(),
        }
    }
}

impl Runner {
    pub(super) fn new(backend: Arc<dyn StreamBackend>) -> Self {
        Self { stream: Issuer(backend), batch: CommandList::default() }
    }

    /// Runs the batch for as long as `go_on` accepts the next command.
    pub(super) fn run(&mut self, timeline: &Arc<Timeline>, go_on: impl Fn(&Op) -> bool) {
        let mut seq = timeline.progress.issued();
        while self.batch.peek().is_some_and(&go_on) {
            let Some((op, args)) = self.batch.pop() else { break };
            match op {
                Op::Wait(wait) => {
                    self.stream.wait_for(timeline, wait);
                    continue;
                }
                // The usual commands own nothing, and leaving them unwritten keeps their cache
                // lines clean for the caller who fills the list next.
                // SAFETY: it was enqueued with these arguments, and its turn has come.
                Op::Launch(..) | Op::Copy(_) | Op::Fill(_) | Op::Write => unsafe {
                    self.stream.execute(timeline, seq + 1, op, args);
                },
                // The others are dropped before they count as done, with all that they captured.
                _ => {
                    let op = std::mem::replace(op, Op::Join);
                    // SAFETY: as above.
                    unsafe { self.stream.consume(timeline, seq + 1, op, args) };
                }
            }
            seq += 1;
            timeline.progress.advance(seq);
        }
        self.batch.reset_if_spent();
    }

    /// Issues a prompt command that was never queued.
    ///
    /// # Safety
    ///
    /// `args` are valid for `op`, and every earlier command is issued.
    #[inline]
    pub(super) unsafe fn execute(&self, timeline: &Timeline, seq: u64, op: &Op, args: RawArgs<'_>) {
        // SAFETY: promised by the caller.
        unsafe { self.stream.execute(timeline, seq, op, args) }
    }

    /// Orders the next command after `wait`. It returns the `seq` and `needed` that this covers.
    pub(super) fn wait_for(&self, timeline: &Timeline, wait: &Dependency) -> (u64, u64) {
        self.stream.wait_for(timeline, wait)
    }
}

impl Issuer {
    /// # Safety
    ///
    /// `args` are valid for `op`, and every earlier command is issued.
    #[inline]
    unsafe fn execute(&self, timeline: &Timeline, seq: u64, op: &Op, args: RawArgs<'_>) {
        // A back end may hold its stream back until a timer is stopped.
        if timeline.failed_at() <= seq && !matches!(op, Op::StopTimer(_)) {
            return;
        }
        if let Op::Fence = op {
            timeline.fence(seq - 1);
            return;
        }
        // SAFETY: promised by the caller.
        if let Err(error) = contain(|| unsafe { op.issue(&*self.0, args) }) {
            timeline.backend_failed(seq, error.during(op, &timeline.fleet.device));
        }
    }

    /// # Safety
    ///
    /// As for [`execute`](Self::execute).
    unsafe fn consume(&self, timeline: &Timeline, seq: u64, op: Op, args: RawArgs<'_>) {
        let result = contain(|| {
            if let Op::Callback(callback) = op {
                return call_back(timeline, seq, callback);
            }
            if let Op::Host(_) = op.untraced() {
                // The step may tell other threads that the work before it has ended.
                timeline.note_seen(seq - 1);
            }
            if op.blocks() {
                // Whoever needs the work so far must not have to wait for this as well.
                timeline.fence(seq - 1);
            }
            // SAFETY: promised by the caller.
            unsafe { self.execute(timeline, seq, &op, args) };
            if matches!(op.untraced(), Op::Submit(_)) && !op.blocks() {
                // Its context may have a destructor that waits, perhaps for this very command.
                waiter::forbid_waits(|| drop(op));
            }
            Ok(())
        });
        if let Err(error) = result {
            timeline.progress.fail(seq, error.during("callback", &timeline.fleet.device));
        }
    }

    fn wait_for(&self, timeline: &Timeline, wait: &Dependency) -> (u64, u64) {
        let track = &timeline.track;
        if !(trace::is_on() && track.is_traced()) {
            return self.order_after(timeline, wait);
        }
        let work = track.wait(timeline.progress.issued() + 1, &wait.point.timeline.track);
        track.begin(Some(&*self.0));
        let covered = self.order_after(timeline, wait);
        track.end(Some(&*self.0), work);
        covered
    }

    /// A failed stream waits too: its skipped writes stand in for the stamps that they replaced.
    fn order_after(&self, timeline: &Timeline, wait: &Dependency) -> (u64, u64) {
        let (other, mut covered) = (&wait.point.timeline, wait.point.seq);
        let next = timeline.progress.issued() + 1;
        let on_device = timeline.shares_events_with(other);
        // Whoever needs the work so far must not have to wait for the other stream as well.
        timeline.fence(next - 1);

        let inherit_failure = || {
            if let Err(error) = other.check(wait.needed) {
                timeline.progress.fail(next, error);
            }
        };
        // This ends early on a failure, so that our own waiters hear of it at once.
        let _ = other.wait_issued(covered, Wait::BETWEEN_STREAMS.needing(wait.needed));
        inherit_failure();
        let _ = other.wait_issued(covered, Wait::BETWEEN_STREAMS.needing(0));

        if let Some(fence) = other.fence(covered) {
            if !on_device {
                other.await_device(covered, None);
            } else if let Err(error) = contain(|| self.0.wait_event(&*fence.event)) {
                timeline.backend_failed(next, error.during("wait", &timeline.fleet.device));
                other.await_device(covered, None);
            } else {
                covered = fence.seq;
                if wait.needed > 0 && !Arc::ptr_eq(&timeline.fleet, &other.fleet) {
                    timeline.foreign.lock().push((next, wait.clone()));
                    // Success is known only for what was asked.
                    inherit_failure();
                    return (covered, wait.needed);
                }
            }
        }
        inherit_failure();
        (covered, if other.failed_at() > covered { covered } else { wait.needed })
    }
}

/// Runs a callback once the device has caught up with it.
fn call_back(timeline: &Timeline, seq: u64, callback: Callback) -> crate::Result<()> {
    // A callback touches no memory, so no wait comes between it and the command before.
    if timeline.failed_at() > seq {
        timeline.await_device(seq - 1, None);
    }
    if timeline.failed_at() <= seq {
        return Ok(());
    }
    timeline.note_seen(seq - 1);
    callback()
}
