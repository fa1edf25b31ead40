//! All the timelines of one device.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Point, Timeline, Wait};
use crate::backend::Execution;
use crate::sync::Mutex;
use crate::trace::Observers;
use crate::{DeviceId, Error, ErrorKind, Result, WaitMode};

pub(crate) struct Fleet {
    pub(super) device: DeviceId,
    pub(super) execution: Execution,
    pub(super) wait_mode: WaitMode,
    pub(crate) observers: Arc<Observers>,
    process: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A timeline stays until it is closed and all its work is complete.
    members: Vec<Arc<Timeline>>,
    /// The fault that has ended all work on the device.
    fault: Option<Error>,
    /// The first error of a stream that left before anyone saw it.
    unreported: Option<Error>,
}

impl Fleet {
    pub(crate) fn new(device: DeviceId, execution: Execution, wait_mode: WaitMode) -> Self {
        let (observers, process) = (Arc::new(Observers::new(device.clone())), std::process::id());
        Self { device, execution, wait_mode, observers, process, state: Mutex::default() }
    }

    /// Refuses to go on in a forked child, which has none of the threads that it would wait for.
    pub(crate) fn check_process(&self) -> Result<()> {
        if std::process::id() != self.process {
            let message = "this process was forked after the device was opened";
            return Err(Error::new(ErrorKind::FailedPrecondition, message)
                .with_help("start a new process instead, or fork before opening a device"));
        }
        Ok(())
    }

    pub(super) fn join(&self, timeline: &Arc<Timeline>) {
        let mut state = self.state.lock();
        if let Some(fault) = &state.fault {
            timeline.progress.fail(1, fault.clone());
        }
        state.members.push(timeline.clone());
    }

    pub(crate) fn leave(&self, timeline: &Arc<Timeline>) {
        // Nobody can wait for it any more.
        timeline.note_seen(timeline.enqueued());
        let mut state = self.state.lock();
        state.members.retain(|member| !Arc::ptr_eq(member, timeline));
        if let Some(error) = take_unreported(timeline) {
            state.unreported.get_or_insert(error.clone());
            drop(state);
            log::warn!("a dropped stream failed: {error}");
        }
    }

    /// Fails all work that is not known to be complete, and all work to come.
    pub(super) fn fault(&self, error: &Error) {
        let mut state = self.state.lock();
        let error = state.fault.get_or_insert_with(|| error.clone()).clone();
        for member in &state.members {
            member.progress.fail(member.completed() + 1, error.clone());
        }
    }

    /// The last command of each timeline.
    pub(crate) fn ends(&self) -> Vec<Point> {
        self.state.lock().members.iter().map(Timeline::end).collect()
    }

    /// Waits for everything enqueued so far, and reports a failure.
    pub(crate) fn drain(&self) -> Result<()> {
        let mut failure = None;
        for Point { timeline, seq } in self.ends() {
            timeline.wait(seq, Wait::HELPING.needing(0))?;
            let error = if timeline.is_held() {
                timeline.check(seq).err()
            } else {
                take_unreported(&timeline)
            };
            failure = failure.or(error);
        }
        let mut state = self.state.lock();
        let unreported = state.unreported.take();
        state.fault.clone().or(failure).or(unreported).map_or(Ok(()), Err)
    }
}

fn take_unreported(timeline: &Timeline) -> Option<Error> {
    let error = timeline.progress.failure(timeline.enqueued())?;
    (!timeline.reported.swap(true, Ordering::Relaxed)).then(|| error.clone())
}
