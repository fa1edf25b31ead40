//! The start and the end of this process's part in a job.
//!
//! A thread of ours initializes MPI and later finalizes it, since one thread must do both, and
//! since the caller can then give up on a rank that never comes.

use std::ffi::{c_int, c_void};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use se_core::{Error, ErrorKind, Result};

use crate::abi::{Handle, Mpi, THREAD_MULTIPLE, THREAD_SERIALIZED, call};
use crate::launcher::Launch;
use crate::library::LIBRARY;
use crate::post::Post;
use crate::{lock, os, pause};

pub(crate) struct Job {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) local_rank: usize,
    pub(crate) local_size: usize,
    /// The first rank on this machine.
    pub(crate) machine: u64,
    process: u32,
    post: Mutex<Post>,
    /// Whether we, and not the program, initialized MPI: here, and on every rank.
    is_ours: bool,
    all_are_ours: bool,
    /// Asks MPI's thread to finalize, and to drop what it is sent when it has.
    finalize: Sender<Sender<()>>,
}

static JOB: OnceLock<Result<Job>> = OnceLock::new();
static STARTED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

impl Job {
    pub(crate) fn join(launch: Launch, timeout: Duration) -> Result<&'static Self> {
        static THREAD: Once = Once::new();
        THREAD.call_once(|| {
            let thread = std::thread::Builder::new().name("se-mpi".into()).stack_size(8 << 20);
            if let Err(error) = thread.spawn(move || serve(launch)) {
                let message = format!("cannot start a thread for MPI: {error}");
                _ = JOB.set(Err(Error::new(ErrorKind::Unavailable, message)));
            }
        });
        let waited =
            STARTED.1.wait_timeout_while(lock(&STARTED.0), timeout, |()| JOB.get().is_none());
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        let Some(job) = JOB.get() else {
            os::on_exit(exit_unstarted);
            let message = format!("some process of the job has not joined it within {timeout:?}");
            return Err(Error::new(ErrorKind::Timeout, message)
                .with_help("check that every process that mpirun starts joins, or wait longer"));
        };
        job.as_ref().map_err(Error::clone)
    }

    /// Every call on our messages is made under this lock, and none of them blocks.
    pub(crate) fn post(&self) -> Result<MutexGuard<'_, Post>> {
        let refusal = |why| Err(Error::new(ErrorKind::FailedPrecondition, why));
        if self.process != std::process::id() {
            return refusal("this process was forked after MPI started, and can't use it");
        }
        let post = lock(&self.post);
        if post.is_closed || post.mpi.is_finalized()? {
            return refusal("MPI has been finalized");
        }
        Ok(post)
    }

    /// Notes that a rank may never come to finalize.
    pub(crate) fn lose(&self) {
        if let Ok(mut post) = self.post() {
            post.is_lost = true;
        }
    }

    /// Waits for every other rank to leave too. That has no limit: one may have long work of its
    /// own, and one that fails ends the job.
    fn leave(&self) -> Result<()> {
        let start = Instant::now();
        self.post()?.say_goodbye()?;
        while !self.post()?.all_have_left()? {
            pause(start.elapsed());
        }
        Ok(())
    }
}

fn serve(launch: Launch) {
    let (finalize, asked): (_, Receiver<Sender<()>>) = channel();
    let job = JOB.get_or_init(|| start(launch, finalize));
    drop(lock(&STARTED.0));
    STARTED.1.notify_all();
    if let (Ok(Job { is_ours: true, .. }), Ok(mpi)) = (job, LIBRARY.api())
        && let Ok(_done) = asked.recv()
    {
        // SAFETY: this thread initialized it, and the post is closed.
        if let Err(error) = unsafe { call!(mpi, MPI_Finalize()) } {
            log::warn!("{error}");
        }
    }
}

fn start(launch: Launch, finalize: Sender<Sender<()>>) -> Result<Job> {
    let mpi = LIBRARY.api().map_err(|report| {
        let message = format!("{} shows that mpirun started this, but {report}", launch.variable);
        Error::new(ErrorKind::Unavailable, message)
    })?;
    let is_ours = initialize(mpi)?;
    let (mut comm, mut local) = (Handle::default(), Handle::default());
    // SAFETY: MPI is initialized for calls from this thread, and each output has its room.
    unsafe {
        let (rank, size) = place(mpi, mpi.world)?;
        launch.check(size, LIBRARY.report())?;
        // Our messages never meet the program's, and our errors never reach its handler.
        call!(mpi, MPI_Comm_dup(mpi.world.into(), comm.out()))?;
        call!(mpi, MPI_Comm_set_errhandler(comm.into(), mpi.errors_return.into()))?;
        let (shared, info) = (mpi.type_shared, mpi.info_null);
        call!(mpi, MPI_Comm_split_type(comm.into(), shared, 0, info.into(), local.out()))?;
        let (local_rank, local_size) = place(mpi, local)?;
        let machine = gather(mpi, local, local_size, rank as u64)?[0];
        call!(mpi, MPI_Comm_free(local.out()))?;
        let all_are_ours = !gather(mpi, comm, size, is_ours.into())?.contains(&0);
        // Handlers run last to first, so this one precedes those that MPI has just added.
        if is_ours && !os::on_exit(exit) {
            return Err(Error::unsupported("MPI can't be finalized without the GNU C library"));
        }
        Ok(Job {
            rank,
            size,
            local_rank,
            local_size,
            machine,
            process: std::process::id(),
            post: Mutex::new(Post::new(mpi, comm, rank, size)),
            is_ours,
            all_are_ours,
            finalize,
        })
    }
}

/// False means that the program had done it.
fn initialize(mpi: &Mpi) -> Result<bool> {
    if mpi.is_finalized()? {
        return Err(Error::new(ErrorKind::FailedPrecondition, "MPI has been finalized"));
    }
    let (mut initialized, mut level, none) = (0, 0, std::ptr::null_mut());
    // SAFETY: each writes one integer, and the first two may be called on any thread.
    let needed = unsafe {
        call!(mpi, MPI_Initialized(&mut initialized))?;
        if initialized != 0 {
            call!(mpi, MPI_Query_thread(&mut level))?;
            // Our lock does not cover the program's calls.
            THREAD_MULTIPLE
        } else {
            call!(mpi, MPI_Init_thread(none, none.cast(), THREAD_MULTIPLE, &mut level))?;
            THREAD_SERIALIZED
        }
    };
    if level < needed {
        let message = format!("MPI runs at thread level {level}, and streams need {needed}");
        return Err(Error::new(ErrorKind::FailedPrecondition, message)
            .with_help("initialize it by MPI_Init_thread with MPI_THREAD_MULTIPLE"));
    }
    Ok(initialized == 0)
}

/// The rank and the size.
///
/// # Safety
/// `comm` is live, and this thread may call MPI.
unsafe fn place(mpi: &Mpi, comm: Handle) -> Result<(usize, usize)> {
    let (mut rank, mut size) = (0, 0);
    // SAFETY: promised by the caller, and each writes one integer.
    unsafe {
        call!(mpi, MPI_Comm_rank(comm.into(), &mut rank))?;
        call!(mpi, MPI_Comm_size(comm.into(), &mut size))?;
    }
    Ok((rank.unsigned_abs() as usize, size.unsigned_abs() as usize))
}

/// The number of each rank.
///
/// # Safety
/// As for [`place`], and `comm` has `size` ranks.
unsafe fn gather(mpi: &Mpi, comm: Handle, size: usize, own: u64) -> Result<Vec<u64>> {
    let mut all = vec![0u64; size];
    let (from, to, byte) = ((&raw const own).cast(), all.as_mut_ptr().cast(), mpi.byte);
    // SAFETY: promised by the caller.
    unsafe { call!(mpi, MPI_Allgather(from, 8, byte.into(), to, 8, byte.into(), comm.into())) }?;
    Ok(all)
}

/// Finalizing waits for all ranks, so one that has failed, or has lost another, ends the job instead.
extern "C" fn exit(status: c_int, _: *mut c_void) {
    let Some(Ok(job)) = JOB.get() else { return };
    // MPI itself may be exiting, from a call that this thread made under the lock.
    if job.process != std::process::id() || !eventually(|| job.post.try_lock().is_ok()) {
        return;
    }
    let Ok(is_sound) = job.post().map(|post| !post.is_lost) else { return };
    let is_clean = status == 0 && is_sound && (!job.all_are_ours || job.leave().is_ok());
    let Ok(mut post) = job.post() else { return };
    post.is_closed = true;
    let mpi = post.mpi;
    drop(post);
    if is_clean {
        let (done, finalized) = channel();
        _ = job.finalize.send(done);
        _ = finalized.recv();
    } else {
        log::debug!("rank {} ends the job, with status {status}", job.rank);
        deliver_output();
        // SAFETY: MPI is initialized, and no other thread of ours calls it any more.
        _ = unsafe { call!(mpi, MPI_Abort(mpi.world.into(), failing(status))) };
    }
}

/// MPI's destructors must not run while our thread is still in its initialization.
extern "C" fn exit_unstarted(status: c_int, _: *mut c_void) {
    if JOB.get().is_none() {
        deliver_output();
        os::exit_now(failing(status));
    }
}

/// A launcher that ends a job drops what it has not read yet, which is the reason for the failure.
fn deliver_output() {
    eventually(|| !os::has_unread_output());
    std::thread::sleep(Duration::from_millis(50));
}

/// Whether `is_so` comes true within a short while.
fn eventually(is_so: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() {
        if start.elapsed() > Duration::from_secs(5) {
            return false;
        }
        pause(start.elapsed());
    }
    true
}

fn failing(status: c_int) -> c_int {
    if status & 0xff == 0 { 1 } else { status }
}
