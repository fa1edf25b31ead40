//! One rank's communicator in the library: waiting for it, aborting it and closing it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};

use se_core::backend::StreamBackend;
use se_core::memory::DevicePtr;
use se_core::{Error, ErrorKind, Result};

use super::{ID_BYTES, Library, Routine};
use crate::context::{Context, log_failure};
use crate::driver::StreamHandle;
use crate::library::{Resource, narrow};
use crate::memory::Block;

/// A collective among idle devices ends within this, so until then a poll does not sleep.
const BRIEF: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// How long a communicator that is dropped may take to flush what it has sent.
const FAREWELL: Duration = Duration::from_secs(5);

/// Fails when it is time to give up.
pub(super) type Check<'a> = &'a dyn Fn() -> Result<()>;
/// A routine, its input and output, and its count.
pub(super) type Work = (Routine, [DevicePtr; 2], usize);

/// A [`Check`] that only watches the time.
pub(super) fn within(timeout: Duration) -> impl Fn() -> Result<()> + Sync {
    let start = Instant::now();
    move || match start.elapsed() < timeout {
        true => Ok(()),
        false => {
            let message = format!("the other ranks did not take part within {timeout:?}");
            Err(Error::new(ErrorKind::Timeout, message)
                .with_help("give every rank the same id and size, or set a longer timeout"))
        }
    }
}

pub(super) struct Connection<L: Library> {
    library: L,
    context: Arc<Context<L::Driver>>,
    /// Null before it has started, and once it is aborted.
    comm: Cell<*mut c_void>,
    /// Between processes: the room in which the ranks' bytes are gathered for the host.
    pub(super) scratch: Option<Block<L::Driver>>,
}

// SAFETY: a communicator is not tied to a thread.
unsafe impl<L: Library> Send for Connection<L> {}

impl<L: Library> Connection<L> {
    pub(super) fn new(
        library: L,
        context: &Arc<Context<L::Driver>>,
        scratch: Option<Block<L::Driver>>,
    ) -> Self {
        Self { library, context: context.clone(), comm: Cell::new(std::ptr::null_mut()), scratch }
    }

    /// Waits until all ranks have started theirs.
    pub(super) fn start(
        &self,
        id: &[u8; ID_BYTES],
        (rank, size): (usize, usize),
        check: Check<'_>,
    ) -> Result<()> {
        let (rank, size) = (narrow("a rank", rank)?, narrow("a number of ranks", size)?);
        let started = self.context.blocking(|_| {
            let mut comm = std::ptr::null_mut();
            let started = self.library.start(&mut comm, id, rank, size);
            self.comm.set(comm);
            started.and_then(|()| self.settle(check))
        });
        started.inspect_err(|_| self.abort())
    }

    fn comm(&self) -> Result<*mut c_void> {
        let aborted = || Error::new(ErrorKind::FailedPrecondition, "the communicator has failed");
        Some(self.comm.get()).filter(|comm| !comm.is_null()).ok_or_else(aborted)
    }

    /// Waits until the last call has taken effect. The context is current.
    fn settle(&self, check: Check<'_>) -> Result<()> {
        // SAFETY: it is live.
        poll(check, || unsafe { self.library.is_ready(self.comm()?) })
    }

    /// Does all of `work` at once, and waits for it. Even after a failure, none of it goes on.
    ///
    /// # Safety
    ///
    /// `stream` is on this device, the operands fit, and the other ranks do their side of it.
    pub(super) unsafe fn run(
        &self,
        stream: &dyn StreamBackend,
        work: &[Work],
        check: Check<'_>,
    ) -> Result<()> {
        let (library, comm, handle) =
            (self.library, self.comm()?, StreamHandle(stream.raw_handle()));
        let enqueue = || {
            work.iter().try_for_each(|&(routine, [input, output], count)| {
                let address = |ptr| self.context.device_address(ptr);
                let operands = [address(input)?, address(output)?];
                // SAFETY: promised by the caller.
                unsafe { library.enqueue(comm, handle, routine, operands, count) }
            })
        };
        // At its first use a routine connects to the other ranks, which allocates and loads kernels.
        let done = self.context.blocking(|_| {
            if work.len() == 1 { enqueue() } else { library.grouped(enqueue) }?;
            // Until then, its kernel may not be on the stream.
            self.settle(check)?;
            let end = stream.record()?;
            poll(check, || {
                // A kernel also ends when the communicator fails, so that is asked second.
                let has_ended = end.poll()?;
                // SAFETY: it is live.
                unsafe { library.is_ready(comm) }.map(|_| has_ended)
            })
        });
        done.inspect_err(|_| self.abort())
    }

    pub(super) fn abort(&self) {
        let Ok(comm) = self.comm() else { return };
        let aborted = self.context.freeing(|_| {
            self.comm.set(std::ptr::null_mut());
            // SAFETY: it was live, and is forgotten.
            unsafe { self.library.release(comm, true) }
        });
        log_failure("aborting a communicator", aborted);
    }
}

impl<L: Library> Resource for Connection<L> {
    unsafe fn destroy(&mut self) -> Result<()> {
        let Ok(comm) = self.comm() else { return Ok(()) };
        let in_time = within(FAREWELL);
        let check = || self.context.epoch.check().and_then(|()| in_time());
        // SAFETY: it is live, and this is its last use.
        unsafe {
            let flushed = self.library.finalize(comm).and_then(|()| self.settle(&check));
            if let Err(error) = &flushed {
                log::debug!("a communicator is aborted, since it did not finalize: {error}");
            }
            self.comm.set(std::ptr::null_mut());
            self.library.release(comm, flushed.is_err())
        }
    }
}

fn poll(check: Check<'_>, is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        check()?;
        match start.elapsed() {
            waited if waited < BRIEF => std::thread::yield_now(),
            waited => std::thread::sleep(LONGEST_NAP.min(waited / 16)),
        }
    }
    Ok(())
}
