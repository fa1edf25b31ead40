//! The processes of a job, and their communicators.

use std::fmt;
use std::time::Duration;

use se_collective::{Communicator, CommunicatorOptions};
use se_core::{Executor, Result};

use crate::channel::{Channel, within};
use crate::job::Job;
use crate::launcher::Launch;
use crate::link::MpiLink;
use crate::{NAME, vendor};

/// This process's place among those that `mpirun` started. It clones cheaply.
///
/// MPI is finalized when the process exits with status 0, which waits for the others. With any other
/// status, or if a rank has not answered in time, the whole job ends with an error instead.
///
/// A program may initialize MPI itself beforehand, with `MPI_THREAD_MULTIPLE`. Then it also
/// finalizes it, once its streams are idle.
#[derive(Clone)]
pub struct World {
    job: &'static Job,
}

impl World {
    /// Joins the job, and waits a minute at most for the other processes. If no launcher started
    /// this one, it gives `None` and loads nothing. Later calls give the same world at once.
    pub fn join() -> Result<Option<Self>> {
        Self::join_with_timeout(CommunicatorOptions::new().timeout())
    }

    /// [`join`](Self::join) with another limit.
    pub fn join_with_timeout(timeout: Duration) -> Result<Option<Self>> {
        let job = Launch::current().map(|launch| Job::join(launch, timeout)).transpose()?;
        Ok(job.map(|job| Self { job }))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.job.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.job.size
    }

    /// Its number among those on this machine, by which it can choose a device.
    pub fn local_rank(&self) -> usize {
        self.job.local_rank
    }

    /// The number of processes on this machine.
    pub fn local_size(&self) -> usize {
        self.job.local_size
    }

    /// Connects a device of each process. All call it, in the same order, and it waits for them.
    ///
    /// NCCL or RCCL moves the data if every rank has it, and a GPU of its own. Otherwise, or if the
    /// options choose the plugin [`mpi`](NAME), MPI does. [`Communicator::plugin`] tells which.
    pub fn communicator(
        &self,
        device: &Executor,
        options: &CommunicatorOptions,
    ) -> Result<Communicator> {
        let connect = || {
            let check = within(options.timeout());
            let channel = Channel::of_all(self.job, &check)?;
            let vendor = vendor::connect(&channel, device, options, &check);
            let (name, vendor) = vendor.inspect_err(|why| _ = channel.abort(why))?.unzip();
            let (name, link) = (name.unwrap_or(NAME), Box::new(MpiLink { channel, vendor }));
            // SAFETY: MPI's copies work on any device, and the vendor's link was made for this one.
            unsafe {
                Communicator::from_link(device, name, link, self.rank(), self.size(), options)
            }
        };
        connect().map_err(|error| error.during("connect", device.id()))
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World(rank {} of {})", self.rank(), self.size())
    }
}
