//! The slower path of a command, for a stream that is traced, logged, listened to or strict.

use std::fmt;
use std::sync::Arc;

use super::Stream;
use crate::backend::RawArgs;
use crate::command::{Op, Use};
use crate::order::{Access, Dependencies, Dependency};
use crate::trace::{self, Entered, Observers, Traced};
use crate::{Error, ErrorKind, Result};

impl Stream {
    #[inline]
    pub(crate) fn observers(&self) -> &Observers {
        &self.device().fleet.observers
    }

    /// Whether its commands must take this path.
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        trace::is_on() && self.has_observers()
    }

    #[cold]
    #[inline(never)]
    fn has_observers(&self) -> bool {
        self.timeline().is_on_strict_device() || self.observers().are_any()
    }

    /// Runs the body of a public call on this stream, as the device's `doing` does.
    #[inline]
    pub(crate) fn doing<T>(&self, operation: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let call = Entered::call(self.observers(), operation, Some(self));
        let result = body().map_err(|error| error.during(operation, &self.device().id));
        Entered::end(call, &result);
        result
    }

    /// Under strict order, refuses a command for which a wait would have to be inserted.
    #[inline]
    pub(crate) fn check_order(&self, uses: &[Use<'_>]) -> Result<()> {
        if trace::is_on() { self.check_strictly(uses) } else { Ok(()) }
    }

    #[cold]
    fn check_strictly(&self, uses: &[Use<'_>]) -> Result<()> {
        let own = self.timeline();
        if self.is_recording() || !own.is_strict() {
            return Ok(());
        }
        let unordered = self.conflicts(uses).find(|(_, wait)| !own.may_follow(&wait.point));
        let Some((used, Dependency { point, needed })) = unordered else { return Ok(()) };
        let ours = if used.access == Access::Read { "reads" } else { "writes" };
        let theirs = if needed == point.seq { "writes" } else { "uses" };
        let (own, other, memory) = (own.track.name(), point.timeline.track.name(), Memory(used));
        let message = format!(
            "strict order: the stream {own:?} {ours} {memory}, but has not waited for the work of {other:?} that {theirs} them"
        );
        Err(Error::new(ErrorKind::FailedPrecondition, message).with_help(
            "call `wait_for_stream` or `wait_for_event` first, or turn strict order off",
        ))
    }

    /// Each use that must follow work of another stream, with that work.
    fn conflicts<'a>(&self, uses: &[Use<'a>]) -> impl Iterator<Item = (Use<'a>, Dependency)> {
        uses.iter().flat_map(|&used| {
            let (own, mut found) = (Some(self.timeline()), Dependencies::new());
            used.allocation
                .stamps
                .with(|it| it.dependencies(own, used.span, used.access, &mut found));
            found.into_iter().map(move |wait| (used, wait))
        })
    }

    /// Like the timeline's `submit`.
    ///
    /// # Safety
    ///
    /// `args` are valid for `op`, and `uses` cover all the memory that it reaches.
    #[cold]
    pub(crate) unsafe fn enqueue_observed(
        &self,
        op: Op,
        args: RawArgs<'_>,
        uses: &[Use<'_>],
        after: Option<Dependency>,
    ) -> u64 {
        let (timeline, track) = (self.timeline(), &self.timeline().track);
        let config = if let Op::Launch(_, config) = &op { Some(config) } else { None };
        trace::log_command(Some(track.name()), self.executor().id(), &op, config, args);
        let is_traced = track.is_traced();
        let conflicts: Vec<_> = if is_traced { self.conflicts(uses).collect() } else { Vec::new() };
        let op = if is_traced { Traced::wrap(op, args, track) } else { op };
        let by_hand = after.clone();
        let note = |seq, waits: &[Dependency]| {
            timeline.note_order(seq, waits.iter().chain(&by_hand));
            for other in waits.iter().map(|wait| &wait.point.timeline) {
                let causes = conflicts.iter().filter(|it| Arc::ptr_eq(&it.1.point.timeline, other));
                if let Some((used, _)) = causes.max_by_key(|cause| cause.1.point.seq) {
                    track.explain_wait(seq, &other.track, Memory(*used).to_string());
                }
            }
        };
        // SAFETY: a handle keeps the timeline open, and the rest is promised by the caller.
        unsafe { timeline.submit_noting(|| op, args, uses, after, note) }
    }
}

/// Names a range of a buffer.
struct Memory<'a>(Use<'a>);

impl fmt::Display for Memory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Use { allocation, span, .. } = self.0;
        if allocation.ptr.address() == 0 {
            return f.write_str("the command buffer itself, whose submissions take turns");
        }
        write!(f, "bytes {}..{} of the buffer", span.start, span.end)?;
        if let Some(label) = allocation.label() {
            write!(f, " {label:?}")?;
        }
        write!(f, " of {} bytes at {:?}", allocation.bytes, allocation.ptr)
    }
}
