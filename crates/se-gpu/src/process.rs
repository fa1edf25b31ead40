//! The two moments after which a driver must not be called: a fork, and the start of the exit.

use std::sync::atomic::{AtomicIsize, AtomicU32, Ordering};

use se_core::{Error, ErrorKind, Result};

const EXITING: u32 = u32::MAX;

/// How many forks lie behind this process, or [`EXITING`].
static EPOCH: AtomicU32 = AtomicU32::new(0);
/// The threads that are in a driver, which the exit waits for.
static CALLERS: AtomicIsize = AtomicIsize::new(0);

/// The stretch of the process's life in which a driver was started, and in which alone it works.
#[derive(Clone, Copy, Debug)]
pub struct Epoch(u32);

/// Holds back the exit, for a bounded time.
#[derive(Debug)]
pub struct Call(());

impl Epoch {
    /// The present one.
    pub fn now() -> Self {
        Self(EPOCH.load(Ordering::SeqCst).min(EXITING - 1))
    }

    /// Whether it lasts.
    #[inline]
    pub fn check(self) -> Result<()> {
        match EPOCH.load(Ordering::SeqCst) {
            now if now == self.0 => Ok(()),
            now => Err(over(now)),
        }
    }

    /// Streams and buffers are destroyed in the background, so when `main` returns that is
    /// usually still going on, and the driver's own destructors are about to run.
    pub fn begin_call(self) -> Result<Call> {
        CALLERS.fetch_add(1, Ordering::SeqCst);
        let call = Call(());
        self.check().map(|()| call)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLERS.fetch_sub(1, Ordering::SeqCst);
    }
}

#[cold]
fn over(now: u32) -> Error {
    if now == EXITING {
        return Error::new(ErrorKind::Unavailable, "the process is exiting");
    }
    let message = "this process was forked after the driver started, and can't use it";
    Error::new(ErrorKind::FailedPrecondition, message)
        .with_help("fork before the first use of a GPU, or run a new program in the child")
}

/// Watches for a fork and for the exit. Exit handlers run last to first, so this is called again
/// after each step in which a vendor's library may have added its own.
#[cfg(unix)]
pub fn watch() {
    use std::time::{Duration, Instant};

    /// A thread may be waiting for a kernel that never ends.
    const PATIENCE: Duration = Duration::from_secs(2);
    static FORKS: std::sync::Once = std::sync::Once::new();

    extern "C" fn in_child() {
        let _ = EPOCH.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |now| now.checked_add(1));
        CALLERS.store(0, Ordering::SeqCst);
    }

    extern "C" fn at_exit() {
        if EPOCH.swap(EXITING, Ordering::SeqCst) == EXITING {
            return;
        }
        let start = Instant::now();
        while CALLERS.load(Ordering::SeqCst) > 0 && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    // SAFETY: the handlers don't unwind, and the child's only touches atomics.
    unsafe {
        FORKS.call_once(|| _ = libc::pthread_atfork(None, None, Some(in_child)));
        libc::atexit(at_exit);
    }
}

/// There is no fork, and other threads end before any library is torn down.
#[cfg(not(unix))]
pub fn watch() {}
