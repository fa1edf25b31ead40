//! The options of an initialization and of a run.

use std::sync::Arc;

#[cfg(feature = "collective")]
use se_collective::Communicator;
use se_core::command_buffer::{HostStep, SubmitOptions};
use se_core::{Autotuner, CancelToken, Error, Executor, Result};

use super::Profiler;
use crate::{DeviceAssignment, Feed};

/// How a program's steps are given to a device. The results are the same for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// As command buffers, on several streams where that pays.
    #[default]
    Auto,
    /// As one command buffer.
    CommandBuffer,
    /// One by one, in order, with no graph.
    InOrder,
    /// One by one, with no graph, spread over this many streams as their dependencies allow.
    Streams(usize),
}

/// How a program is made ready for a device.
#[derive(Clone, Debug, Default)]
pub struct InitOptions {
    pub(super) schedule: Schedule,
    pub(super) autotuner: Option<Arc<Autotuner>>,
}

impl InitOptions {
    /// The [automatic](Schedule::Auto) schedule, and each library's default algorithms.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the schedule.
    #[must_use]
    pub fn with_schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Has `autotuner` pick the algorithms of products and convolutions.
    #[must_use]
    pub fn with_autotuner(self, autotuner: Arc<Autotuner>) -> Self {
        Self { autotuner: Some(autotuner), ..self }
    }
}

/// What belongs to one run. Make it once for many runs, which then need no heap memory.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    context: RunContext,
    assignment: Option<DeviceAssignment>,
    profiler: Option<Profiler>,
    pub(super) submit: SubmitOptions,
}

/// What the host steps of a run can know of it.
#[derive(Clone, Debug, Default)]
pub struct RunContext {
    run_id: Option<u64>,
    infeed: Option<Feed>,
    outfeed: Option<Feed>,
    /// In this run, if it has collectives and other replicas.
    #[cfg(feature = "collective")]
    communicator: Option<Communicator>,
}

/// The options that are fixed when a program is recorded.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Variant {
    pub(super) assignment: Option<DeviceAssignment>,
    pub(super) replica: usize,
    pub(super) profiler: Option<Profiler>,
    /// Whether it is never to run, so that collectives need no replicas.
    pub(super) is_rehearsal: bool,
}

impl RunOptions {
    /// One replica, with no run id and no feed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number by which the replicas of one run find each other. Runs that may overlap need
    /// different ones, and that of a failed run stays failed. Those from 2⁶³ on are for runs that are
    /// given none, which meet in the order in which each replica enqueues them.
    #[must_use]
    pub fn with_run_id(self, run_id: u64) -> Self {
        self.change(|context| context.run_id = Some(run_id))
    }

    /// Sets the queue that [`Infeed`](crate::kinds::Infeed) thunks take from.
    #[must_use]
    pub fn with_infeed(self, feed: &Feed) -> Self {
        self.change(|context| context.infeed = Some(feed.clone()))
    }

    /// Sets the queue that [`Outfeed`](crate::kinds::Outfeed) thunks add to.
    #[must_use]
    pub fn with_outfeed(self, feed: &Feed) -> Self {
        self.change(|context| context.outfeed = Some(feed.clone()))
    }

    /// Makes the run one of several replicas.
    #[must_use]
    pub fn with_assignment(self, assignment: &DeviceAssignment) -> Self {
        Self { assignment: Some(assignment.clone()), ..self }
    }

    /// Lets `token` stop the run, even in an endless loop or at a feed.
    #[must_use]
    pub fn with_cancel(self, token: &CancelToken) -> Self {
        Self { submit: self.submit.with_cancel(token), ..self }
    }

    /// Counts and times each thunk. They then run in order, with a wait after each.
    #[must_use]
    pub fn with_profiler(self, profiler: &Profiler) -> Self {
        Self { profiler: Some(profiler.clone()), ..self }
    }

    /// Sets the run id, unless it has one.
    #[cfg(feature = "collective")]
    pub(crate) fn or_run_id(self, run_id: impl FnOnce() -> u64) -> Self {
        self.change(|context| _ = context.run_id.get_or_insert_with(run_id))
    }

    /// Those of a replica's part in a run with collectives, and its communicator in that run.
    #[cfg(feature = "collective")]
    pub(super) fn joining(
        &self,
        all: &DeviceAssignment,
        replica: usize,
    ) -> Result<(Self, Communicator)> {
        let communicator = all.communicator(replica)?;
        let options = self.clone().or_run_id(|| all.own_id(&communicator));
        let communicator = communicator.for_run(options.context.run_id());
        let options = options.change(|context| context.communicator = Some(communicator.clone()));
        Ok((options, communicator))
    }

    fn change(mut self, change: impl FnOnce(&mut RunContext)) -> Self {
        change(&mut self.context);
        Self { submit: self.submit.with_context(Arc::new(self.context.clone())), ..self }
    }

    pub(super) fn variant(&self, executor: &Executor) -> Result<Variant> {
        let replica = self.assignment.as_ref().map_or(Some(0), |all| all.replica(executor));
        let replica = replica.ok_or_else(|| Error::invalid("the device is assigned no replica"))?;
        Ok(Variant {
            assignment: self.assignment.clone(),
            replica,
            profiler: self.profiler.clone(),
            is_rehearsal: false,
        })
    }
}

impl RunContext {
    /// That of the run which a thunk's host step is a part of. The thunk must say that it
    /// [waits](crate::Kind::waits).
    pub fn of<'a>(step: &HostStep<'a>) -> &'a Self {
        static NONE: RunContext = RunContext {
            run_id: None,
            infeed: None,
            outfeed: None,
            #[cfg(feature = "collective")]
            communicator: None,
        };
        step.context().unwrap_or(&NONE)
    }

    /// The run id, or 0 if the run has none.
    pub fn run_id(&self) -> u64 {
        self.run_id.unwrap_or(0)
    }

    /// Fails if the step's run has been cancelled, or has lost another replica.
    pub(crate) fn check(step: &HostStep<'_>) -> Result<()> {
        #[cfg(feature = "collective")]
        Self::of(step).communicator.iter().try_for_each(Communicator::status)?;
        step.check_cancelled()
    }

    pub(crate) fn infeed(&self) -> Result<&Feed> {
        self.infeed.as_ref().ok_or_else(|| lacks("infeed"))
    }

    pub(crate) fn outfeed(&self) -> Result<&Feed> {
        self.outfeed.as_ref().ok_or_else(|| lacks("outfeed"))
    }
}

fn lacks(feed: &str) -> Error {
    Error::new(se_core::ErrorKind::FailedPrecondition, format!("the run has no {feed}"))
        .with_help(format!("give it one with `RunOptions::with_{feed}`"))
}
