//! The stream that records, with what only a recording can hold: parameters and control flow.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use super::Recording;
use super::draft::Draft;
use super::node::{Flow, Node, Parameter, Recorded, Work};
use super::placeholder::{self, MAX_PARAMETERS, Placeholder};
use crate::command::Slot;
use crate::memory::{Allocation, Holding, Source};
use crate::{Args, Buffer, Error, Executor, MemorySpace, Pod, Priority, Result, SharedView};
use crate::{Slice, Stream};

/// A [`Stream`] whose work goes into a command buffer, and does not run.
///
/// Launches, copies, fills, uploads, allocations, library calls, host steps and other command
/// buffers are recorded, so ordinary stream code works unchanged. What needs the work to have run
/// is refused: waits, downloads, events, timers and callbacks.
///
/// Commands that touch the same bytes keep their order, and others may overlap. The command buffer
/// keeps each buffer that it names alive, and owns the memory that is allocated here.
///
/// Other threads may record through clones of the stream, but not into a branch or a loop.
pub struct Recorder {
    stream: Stream,
    recording: Arc<Recording>,
    /// Blocks open and close in order, so one thread does it.
    thread: PhantomData<Cell<()>>,
}

/// Recorded commands, for later ones of the same block to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    recording: u64,
    block: usize,
    node: usize,
}

/// Changes the draft back when a scope ends, even by an error or a panic.
struct Undo<'a, F: FnMut(&mut Draft) -> Vec<Node>>(&'a Recording, F);

impl<F: FnMut(&mut Draft) -> Vec<Node>> Drop for Undo<'_, F> {
    fn drop(&mut self) {
        // Commands that are given up are dropped here, under no lock.
        let _given_up = self.0.write(|draft| Ok((self.1)(draft)));
    }
}

impl Recorder {
    pub(super) fn run(
        executor: &Executor,
        record: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Recorded> {
        let recording = Arc::new(Recording::new(executor.private_stream(Priority::Default)?));
        let stream = Stream::recording_into(recording.clone());
        let recorder = Self { stream, recording, thread: PhantomData };
        let outcome = record(&recorder);
        let recorded = recorder.recording.finish();
        outcome.and(recorded)
    }

    /// Declares the next parameter: `len` elements that each submission supplies. The view stands
    /// for them in this recording, and is refused anywhere else. Its address means nothing.
    pub fn parameter<T: Pod>(&self, len: usize) -> Result<SharedView<T>> {
        self.doing("parameter", |draft| {
            let number = draft.recorded.parameters.len();
            if number == MAX_PARAMETERS {
                return Err(Error::invalid(format!("the limit is {MAX_PARAMETERS} parameters")));
            }
            let bytes = len.checked_mul(size_of::<T>());
            let bytes =
                bytes.filter(|&bytes| bytes as u64 <= Slot::MAX_BYTES).ok_or_else(|| {
                    Error::invalid(format!("{len} elements are more than any device holds"))
                })?;
            let (device, address) = (self.executor().device(), placeholder::address(number));
            let source = Source::Parameter(Placeholder::new(self.recording.id));
            let memory =
                Holding::from(Allocation::new(device, MemorySpace::Device, address, bytes, source));
            memory.is_aligned(0, align_of::<T>());
            let target = draft.target(&memory);
            draft.recorded.parameters.push(Parameter { target, alignment: 1, is_written: false });
            Ok(SharedView::whole(memory, None))
        })
    }

    /// Like [`alloc`](Stream::alloc), but no submission zeroes it: until it is written, it holds
    /// zeros or what this command buffer left in its memory.
    pub fn temporary<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        // SAFETY: a recording's memory is zeroed when it is allocated.
        unsafe { self.alloc_uninit(len) }
    }

    /// Records commands that follow `marks`, whatever memory they touch, and returns their mark.
    pub fn after(&self, marks: &[Mark], record: impl FnOnce() -> Result<()>) -> Result<Mark> {
        let (kept, first) = self.doing("after", |draft| {
            let (nodes, kept) = (self.nodes_of(draft, marks)?, draft.block.after.len());
            draft.block.after.extend(nodes);
            Ok((kept, draft.block.nodes.len()))
        })?;
        let _undo = Undo(&self.recording, |draft| {
            draft.block.after.truncate(kept);
            Vec::new()
        });
        record()?;
        self.doing("after", |draft| {
            let nodes = first..draft.block.nodes.len();
            let node = match nodes.len() {
                1 => first,
                _ => draft.add(Work::Join, &Args::new(), nodes.collect()),
            };
            Ok(Mark { recording: self.recording.id, block: draft.block.number, node })
        })
    }

    /// Records an empty command that follows `marks`, and returns its mark.
    pub fn join(&self, marks: &[Mark]) -> Result<Mark> {
        self.after(marks, || Ok(()))
    }

    /// Names the commands of `record` in the errors of a submission, and in a trace.
    pub fn labelled<R>(&self, label: &str, record: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut outer = self.doing("labelled", |draft| Ok(draft.label.replace(label.into())))?;
        let _undo = Undo(&self.recording, |draft| {
            draft.label = outer.take();
            Vec::new()
        });
        record()
    }

    /// Runs `then` if the one byte of `predicate` is not 0 at that point, and else `otherwise`.
    pub fn if_else<'a>(
        &self,
        predicate: impl Into<Slice<'a, u8>>,
        then: impl FnOnce() -> Result<()>,
        otherwise: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let args = self.one("if_else", "the predicate", predicate.into())?;
        self.control(Flow::IfElse, &args, vec![self.block(then)?, self.block(otherwise)?])
    }

    /// Runs one of `branches`, each of which `branch` records, by the one element of `index` at
    /// that point. An index out of range picks the last.
    pub fn case<'a>(
        &self,
        index: impl Into<Slice<'a, i32>>,
        branches: usize,
        mut branch: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let args = self.one("case", "the index", index.into())?;
        if branches == 0 {
            return Err(Error::invalid("it has no branch").during("case", self.executor().id()));
        }
        let blocks = (0..branches).map(|number| self.block(|| branch(number)));
        self.control(Flow::Case, &args, blocks.collect::<Result<_>>()?)
    }

    /// Runs `condition`, whatever `predicate` held. Then, for as long as that one byte is not 0, it
    /// runs `body` and `condition` again.
    pub fn while_loop<'a>(
        &self,
        predicate: impl Into<Slice<'a, u8>>,
        condition: impl FnOnce() -> Result<()>,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let args = self.one("while_loop", "the predicate", predicate.into())?;
        self.control(Flow::While, &args, vec![self.block(condition)?, self.block(body)?])
    }

    /// Runs `body` `count` times.
    pub fn repeat(&self, count: u64, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.control(Flow::Repeat(count), &Args::new(), vec![self.block(body)?])
    }

    fn doing<R>(&self, operation: &str, change: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.recording.write(change).map_err(|error| error.during(operation, self.executor().id()))
    }

    fn nodes_of(&self, draft: &Draft, marks: &[Mark]) -> Result<Vec<usize>> {
        let node = |mark: &Mark| {
            let is_here = (mark.recording, mark.block) == (self.recording.id, draft.block.number);
            let foreign = || Error::invalid("a mark is from another recording, branch or loop");
            is_here.then_some(mark.node).ok_or_else(foreign)
        };
        marks.iter().map(node).collect()
    }

    /// The arguments of a command that reads one element.
    fn one<'a, T: Pod>(
        &self,
        operation: &str,
        name: &str,
        slice: Slice<'a, T>,
    ) -> Result<Args<'a>> {
        self.executor().device().doing(operation, || {
            self.check_device(name, slice.allocation)?;
            if slice.len() != 1 {
                return Err(Error::invalid(format!("{name} has {} elements, not 1", slice.len())));
            }
            let mut args = Args::new();
            args.read(slice);
            Ok(args)
        })
    }

    fn block(&self, record: impl FnOnce() -> Result<()>) -> Result<Vec<Node>> {
        self.doing("record", Draft::begin_block)?;
        let undo = Undo(&self.recording, Draft::end_block);
        record()?;
        std::mem::forget(undo);
        self.doing("record", |draft| Ok(draft.end_block()))
    }

    fn control(&self, flow: Flow, args: &Args<'_>, blocks: Vec<Vec<Node>>) -> Result<()> {
        // SAFETY: each caller has checked the one argument that its flow takes.
        unsafe { self.recording.add(Work::Control(flow, blocks), args) }
    }
}

impl Deref for Recorder {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder(for {})", self.executor().id())
    }
}
