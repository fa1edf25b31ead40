//! The thread that runs a user's background work, in order.

use std::cell::Cell;
use std::sync::Arc;

use crossbeam_channel::Sender;

use crate::backlog::Backlog;
use crate::error::{contain, spawn};
use crate::sync::Mutex;
use crate::{DeviceId, Error, ErrorKind, Result};

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

thread_local! {
    static IN_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Started on first use. It is not the reaper, so slow work here holds back no memory.
#[derive(Default)]
pub(crate) struct Background {
    jobs: Mutex<Option<Sender<Job>>>,
    /// The first failure that [`flush`](Self::flush) has not yet reported.
    failure: Arc<Mutex<Option<Error>>>,
    backlog: Arc<Backlog>,
}

impl Background {
    pub(crate) fn run(&self, device: &DeviceId, job: Job) -> Result<()> {
        if !IN_BACKGROUND.get() {
            self.backlog.slow_down();
        }
        let ticket = self.backlog.add(size_of_val(&*job));
        let job: Job = Box::new(move || {
            let _ticket = ticket;
            job()
        });
        let mut jobs = self.jobs.lock();
        if jobs.is_none() {
            let (sender, inbox) = crossbeam_channel::unbounded::<Job>();
            let (failure, device) = (self.failure.clone(), device.clone());
            spawn("se-background", move || {
                IN_BACKGROUND.set(true);
                for error in inbox.into_iter().filter_map(|job| contain(job).err()) {
                    let error = error.during("background work", &device);
                    log::warn!("{error}");
                    failure.lock().get_or_insert(error);
                }
            })?;
            *jobs = Some(sender);
        }
        let sent = jobs.as_ref().is_some_and(|jobs| jobs.send(job).is_ok());
        sent.then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Internal, "the background thread has ended"))
    }

    /// Refuses a wait for background work that comes from background work.
    pub(crate) fn check_caller() -> Result<()> {
        if IN_BACKGROUND.get() {
            let message = "background work can't wait for background work";
            return Err(Error::new(ErrorKind::FailedPrecondition, message)
                .with_help("wait for a stream or an event instead"));
        }
        Ok(())
    }

    /// Waits for the work given so far, and reports the first failure once.
    pub(crate) fn flush(&self) -> Result<()> {
        let (done, disconnected) = crossbeam_channel::bounded::<()>(0);
        let signal: Job = Box::new(move || {
            drop(done);
            Ok(())
        });
        let jobs = self.jobs.lock().clone();
        if jobs.is_some_and(|jobs| jobs.send(signal).is_ok()) {
            let _ = disconnected.recv();
        }
        self.failure.lock().take().map_or(Ok(()), Err)
    }
}
