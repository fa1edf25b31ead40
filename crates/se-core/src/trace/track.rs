//! A stream's row in a trace: its work, from when it is issued until its times are known.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use super::clock::{Clock, Mark, Time};
use super::{Observers, Row, Work, session};
use crate::Result;
use crate::backend::StreamBackend;
use crate::error::contain;
use crate::sync::lock;

/// With this many marks outstanding, the thread that adds one asks the device about them.
const ASK_AT: usize = 64;
/// Beyond this many, the oldest are written with the host's times.
const MOST_MARKS: usize = 1 << 16;

/// The tracks that have marks outstanding.
static UNSETTLED: Mutex<Vec<Arc<Track>>> = Mutex::new(Vec::new());

pub(crate) struct Track {
    pub(super) observers: Arc<Observers>,
    row: OnceLock<Row>,
    is_queued: bool,
    state: Mutex<State>,
    /// Why waits were inserted: the command's number, the other stream's row, and the memory.
    reasons: Mutex<VecDeque<(u64, u32, String)>>,
}

#[derive(Default)]
struct State {
    /// In the stream's order. A mark with work ends the slice that began last.
    marks: VecDeque<(Mark, Option<Work>)>,
    /// The starts of the slices whose ends have not been read.
    open: Vec<Time>,
    clock: Clock,
    is_listed: bool,
}

impl Track {
    pub(crate) fn new(observers: Arc<Observers>, is_queued: bool) -> Self {
        let (row, state, reasons) = Default::default();
        Self { observers, row, is_queued, state, reasons }
    }

    /// Names it, by its number on the device if the stream has no name.
    pub(crate) fn set_name(&self, name: Option<&str>, kind: &str) {
        self.row.get_or_init(|| self.new_row(name, kind));
    }

    pub(crate) fn name(&self) -> &str {
        &self.row().name
    }

    pub(super) fn row(&self) -> &Row {
        self.row.get_or_init(|| self.new_row(None, "stream"))
    }

    fn new_row(&self, name: Option<&str>, kind: &str) -> Row {
        let index = self.observers.streams_made.fetch_add(1, Ordering::Relaxed);
        let name = name.map_or_else(|| format!("{kind} {index}"), str::to_owned);
        Row { number: Row::new_number(), name }
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.observers.is_traced()
    }

    /// Whether a trace wants to see the commands within this device's graphs.
    pub(crate) fn opens_graphs(&self) -> bool {
        session::any_file(&self.observers, |options| !options.keeps_graphs)
    }

    /// Makes a slice of what `issue` gives to `stream` or, with no stream, does on this thread.
    pub(crate) fn measure<R>(
        self: &Arc<Self>,
        stream: Option<&dyn StreamBackend>,
        mut work: Work,
        issue: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.begin(stream);
        let result = contain(issue);
        work.details.optional("error", result.as_ref().err());
        self.end(stream, work);
        result
    }

    pub(crate) fn begin(self: &Arc<Self>, stream: Option<&dyn StreamBackend>) {
        let mark = Mark::new(stream.filter(|_| self.is_queued));
        lock(&self.state).marks.push_back((mark, None));
    }

    pub(crate) fn end(self: &Arc<Self>, stream: Option<&dyn StreamBackend>, work: Work) {
        let mark = Mark::new(stream.filter(|_| self.is_queued));
        let mut state = lock(&self.state);
        state.marks.push_back((mark, Some(work)));
        if !self.is_queued || state.marks.len() >= ASK_AT || !self.is_traced() {
            self.settle(&mut state);
        }
        if !state.marks.is_empty() && !std::mem::replace(&mut state.is_listed, true) {
            lock(&UNSETTLED).push(self.clone());
        }
    }

    /// Writes the slices whose times are known.
    fn settle(&self, state: &mut State) {
        if !self.is_traced() {
            *state = State { is_listed: state.is_listed, ..State::default() };
        }
        loop {
            let is_full = state.marks.len() > MOST_MARKS;
            let Some((mark, work)) = state.marks.front_mut() else { return };
            if !(work.as_ref().is_none_or(Work::is_described) && mark.is_reached()) {
                if !is_full {
                    return;
                }
                mark.give_up();
            }
            let Some((mark, work)) = state.marks.pop_front() else { return };
            let time = state.clock.read(mark, state.open.is_empty());
            match work {
                None => state.open.push(time),
                Some(work) => {
                    // The start is gone if the trace has been closed since.
                    if let Some(start) = state.open.pop() {
                        work.write(self, start, time);
                    }
                }
            }
        }
    }

    /// Notes that command `seq` waits for `other` because of `memory`.
    pub(crate) fn explain_wait(&self, seq: u64, other: &Self, memory: String) {
        lock(&self.reasons).push_back((seq, other.row().number, memory));
    }

    /// The wait of command `seq` for `other`.
    pub(crate) fn wait(&self, seq: u64, other: &Self) -> Work {
        let mut reasons = lock(&self.reasons);
        while reasons.front().is_some_and(|reason| reason.0 < seq) {
            reasons.pop_front();
        }
        let mut own = reasons.iter().take_while(|reason| reason.0 == seq);
        let memory = own.find(|reason| reason.1 == other.row().number).map(|reason| &reason.2);
        let mut work = Work::new("wait", if memory.is_some() { "inserted wait" } else { "wait" });
        work.details.text("for", format_args!("{} of {}", other.name(), other.observers.device));
        work.details.optional("buffer", memory);
        work
    }
}

/// Writes all slices whose times are known, and tells whether no other is left.
pub(super) fn settle_all() -> bool {
    let tracks = lock(&UNSETTLED).clone();
    for track in &tracks {
        let mut state = lock(&track.state);
        track.settle(&mut state);
        if state.marks.is_empty() && std::mem::take(&mut state.is_listed) {
            lock(&UNSETTLED).retain(|listed| !Arc::ptr_eq(listed, track));
        }
    }
    lock(&UNSETTLED).is_empty()
}
