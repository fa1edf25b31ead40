//! Each thunk's count and time.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use se_core::{Args, Recorder, Result};

use crate::lock;
use crate::plan::Step;

/// Adds up how often each thunk of the [runs that are given it](crate::RunOptions::with_profiler)
/// ran, and for how long. It prints as a table. Clones are the same profiler.
#[derive(Clone, Debug, Default)]
pub struct Profiler(Arc<Mutex<Totals>>);

#[derive(Debug, Default)]
struct Totals {
    thunks: Vec<ThunkProfile>,
    /// Each one's place, by its name and its step's number.
    places: HashMap<(String, usize), usize>,
}

/// One thunk's totals.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThunkProfile {
    /// Where it is in its program, such as `thunks[2].body[0]`.
    pub path: String,
    /// The name of its kind.
    pub kind: String,
    /// Its label.
    pub label: Option<String>,
    /// How often it ran to its end.
    pub count: u64,
    /// From when the device was idle before it until it was idle again, so on a GPU with the time
    /// to launch it. A loop's or a conditional's includes its children's.
    pub time: Duration,
}

impl Profiler {
    /// A profiler that has seen no run.
    pub fn new() -> Self {
        Self::default()
    }

    /// The totals so far, in the order of the program.
    pub fn thunks(&self) -> Vec<ThunkProfile> {
        lock(&self.0).thunks.clone()
    }

    /// Records `work` between two host steps, each of which waits for the device.
    pub(super) fn record_around(
        &self,
        recorder: &Recorder,
        step: &Step,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let place = self.place(step);
        let started = Arc::new(Mutex::new(Instant::now()));
        let (start, totals) = (started.clone(), self.0.clone());
        recorder.host_step(&Args::new(), move |_| {
            *lock(&start) = Instant::now();
            Ok(())
        })?;
        work()?;
        recorder.host_step(&Args::new(), move |_| {
            let time = lock(&started).elapsed();
            let thunk = &mut lock(&totals).thunks[place];
            (thunk.count, thunk.time) = (thunk.count + 1, thunk.time + time);
            Ok(())
        })
    }

    fn place(&self, step: &Step) -> usize {
        let Totals { thunks, places } = &mut *lock(&self.0);
        *places.entry((step.name(), step.id)).or_insert_with(|| {
            let (path, kind, label) = (step.path.clone(), step.kind.clone(), step.label.clone());
            thunks.push(ThunkProfile { path, kind, label, count: 0, time: Duration::ZERO });
            thunks.len() - 1
        })
    }
}

impl PartialEq for Profiler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>10} {:>12}  thunk", "count", "time")?;
        for ThunkProfile { path, kind, label, count, time } in self.thunks() {
            write!(f, "{count:>10} {time:>12.2?}  {path} {kind}")?;
            label.iter().try_for_each(|label| write!(f, " {label:?}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
