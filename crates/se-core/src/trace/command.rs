//! What a trace says of a command, and the command that carries that to where it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::call::{self, Origin};
use super::chrome::{Details, Flow, Slice};
use super::clock::{self, Time};
use super::{Track, session};
use crate::backend::{RawArgs, StreamBackend};
use crate::command::Op;
use crate::plugin::Dispatch;
use crate::{LaunchConfig, Result};

/// A slice of a stream's track, but for its times.
pub(crate) struct Work {
    category: &'static str,
    name: String,
    label: Option<Arc<str>>,
    dispatch: Option<Dispatch>,
    /// The call that enqueued it, and when.
    origin: Option<(Arc<Origin>, u64)>,
    pub(super) details: Details,
}

impl Work {
    pub(crate) fn new(category: &'static str, name: impl Into<String>) -> Self {
        let (label, dispatch, origin, details) = Default::default();
        Self { category, name: name.into(), label, dispatch, origin, details }
    }

    pub(crate) fn launch(kernel: &str, config: &LaunchConfig) -> Self {
        let mut work = Self::new("kernel", kernel);
        work.details.text("grid", config.grid()).text("block", config.block());
        work
    }

    /// A copy or a fill.
    pub(crate) fn transfer(name: &str, bytes: usize) -> Self {
        let mut work = Self::new("copy", name);
        work.details.number("bytes", bytes as u64);
        work
    }

    pub(crate) fn fill(mut args: RawArgs<'_>) -> Self {
        Self::transfer("fill", args.take().map_or(0, |arg| arg.size()))
    }

    /// With what a recording has kept of the call.
    pub(crate) fn recorded(self, label: Option<Arc<str>>, dispatch: Option<Dispatch>) -> Self {
        Self { label, dispatch, ..self }
    }

    /// `None` for a command that takes no time.
    fn of(op: &Op, args: RawArgs<'_>) -> Option<Self> {
        Some(match op {
            Op::Launch(kernel, config) => Self::launch(&kernel.get().name, config),
            Op::Call(operation) => Self::new("library", operation.name()),
            Op::Copy(shape) => Self::transfer("copy", shape.width * shape.rows),
            Op::Write => Self::transfer("upload", args.iter().next()?.size()),
            Op::Transfer(transfer) => Self::transfer(transfer.name(), transfer.bytes()),
            Op::Fill(_) => Self::fill(args),
            Op::Callback(_) | Op::Host(_) => Self::new("host", op.to_string()),
            Op::Submit(_) => Self::new("group", op.to_string()),
            _ => return None,
        })
    }

    /// Whether all is known that its call will tell.
    pub(super) fn is_described(&self) -> bool {
        self.origin.as_ref().is_none_or(|(origin, _)| origin.dispatch.get().is_some())
    }

    pub(super) fn write(self, track: &Track, start: Time, end: Time) {
        static FLOWS: AtomicU64 = AtomicU64::new(1);
        let Self { category, name, label, dispatch, origin, mut details } = self;
        let dispatch = dispatch.or_else(|| *origin.as_ref()?.0.dispatch.get()?);
        let operation = dispatch.map_or(&*name, |dispatch| dispatch.operation);
        details.text("operation", operation).dispatch(dispatch);
        details.optional("command", (operation != name).then_some(&name));
        details.optional("label", label.as_ref());
        details.optional("times", (!(start.is_measured && end.is_measured)).then_some("issued"));
        let flow = origin.as_ref().map(|(origin, enqueued)| {
            details.number("id", origin.id);
            Flow { id: FLOWS.fetch_add(1, Ordering::Relaxed), from: &origin.thread, at: *enqueued }
        });
        let category = if dispatch.is_some() { "library" } else { category };
        let name = label.as_deref().unwrap_or(operation);
        let slice = Slice { category, name, start: start.at, end: end.at, details: &details };
        session::each_file(Some(&track.observers), |file| {
            file.on_stream(track, &slice, flow.as_ref());
        });
    }
}

/// A command that was enqueued while a trace was being written. Others pay nothing for it.
pub(crate) struct Traced {
    pub(crate) op: Op,
    track: Arc<Track>,
    /// Taken when it runs.
    work: std::cell::Cell<Option<Work>>,
}

impl Traced {
    /// A command that does what `op` does, as a slice of `track`.
    pub(crate) fn wrap(op: Op, args: RawArgs<'_>, track: &Arc<Track>) -> Op {
        let Some(mut work) = Work::of(&op, args) else { return op };
        let ((origin, label), track) = (call::context(), track.clone());
        (work.origin, work.label) = (origin.map(|origin| (origin, clock::now())), label);
        match op {
            Op::Callback(callback) => {
                Op::Callback(Box::new(move || track.measure(None, work, callback)))
            }
            op => Op::Traced(Box::new(Self { op, track, work: Some(work).into() })),
        }
    }

    /// # Safety
    ///
    /// As for [`Op::issue`].
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn issue(&self, stream: &dyn StreamBackend, args: RawArgs<'_>) -> Result<()> {
        let work = self.work.take().filter(|_| self.track.is_traced());
        let track = work.as_ref().map(|_| &self.track);
        // SAFETY: promised by the caller.
        let issue = || unsafe {
            match &self.op {
                Op::Submit(submission) => submission.run(stream, args, track),
                op => op.issue(stream, args),
            }
        };
        match work {
            Some(work) => self.track.measure(Some(stream), work, issue),
            None => issue(),
        }
    }
}
