//! Seeing what a program and its devices do: [listeners](Listener), [trace files](Trace) and logs.
//!
//! While none of them is in use, a launch pays one branch for all of it.

mod call;
mod chrome;
mod clock;
mod command;
mod file;
mod listener;
mod logging;
mod memory;
mod session;
mod track;

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

pub use call::{Call, named};
pub(crate) use call::{Entered, unreported};
pub(crate) use command::{Traced, Work};
#[doc(hidden)]
pub use file::RANK_VARIABLES;
pub(crate) use listener::Observers;
pub use listener::{Listener, ListenerId};
pub(crate) use logging::{log_command, log_occupancy};
pub(crate) use memory::{allocated, freed};
pub(crate) use session::device_opened;
pub use session::{Trace, TraceOptions};
pub(crate) use track::Track;

/// The level at which calls are logged, as a number.
const LOGGED: usize = log::LevelFilter::Trace as usize;

/// Each [`Watch`] adds [`LOGGED`], so that one comparison covers them and the log's level.
static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// Whether anything in the process may want to see calls.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    WATCHES.load(Ordering::Relaxed) + log::max_level() as usize >= LOGGED
}

/// Keeps [`is_on`] true.
pub(crate) struct Watch(());

impl Watch {
    pub(crate) fn new() -> Self {
        WATCHES.fetch_add(LOGGED, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(LOGGED, Ordering::Relaxed);
    }
}

/// A row of a trace, or a group of rows: a thread, a stream or a device.
struct Row {
    /// Unique in the process.
    number: u32,
    name: String,
}

impl Row {
    /// The number of the group that holds the program's threads.
    const PROGRAM: u32 = 1;

    fn new_number() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(Row::PROGRAM + 1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }
}
