//! A trace's file: choosing its name, and keeping it whole as it grows.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use super::chrome::{Events, TAIL};
use crate::{Error, ErrorKind, Result};

/// Whoever adds an event writes the text out when it is this long, which bounds its memory.
const MOST_TEXT: usize = 256 << 10;

/// Where MPI's launchers put a process's rank. A test holds `se-mpi` to the same list.
pub const RANK_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PALS_RANKID",
    "PMIX_RANK",
];

pub(super) struct Output {
    pub(super) path: PathBuf,
    pub(super) events: Events,
    /// `None` once it is closed, or has failed.
    file: Option<File>,
    /// Whether it is an ordinary file, and not a pipe.
    can_seek: bool,
    /// A forked child shares the file, and must leave it alone.
    process: u32,
    failure: Option<Error>,
}

impl Output {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let (process, rank) = (std::process::id(), rank());
        let is_special = path.metadata().is_ok_and(|found| !found.is_file());
        let mut path = match rank {
            Some(rank) if !is_special => with_infix(path, &format!("rank{rank}")),
            _ => path.to_owned(),
        };
        let mut file = open(&path, is_special);
        if file.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            path = with_infix(&path, &process.to_string());
            file = open(&path, false);
        }
        let file = Some(file.map_err(|cause| unwritable(&path, &cause))?);
        let program = std::env::args_os().next().unwrap_or_default();
        let program = Path::new(&program).file_stem().unwrap_or("program".as_ref()).display();
        let name = rank.map_or(program.to_string(), |rank| format!("{program} (rank {rank})"));
        let events = Events::new(&name);
        let mut output = Self { path, events, file, can_seek: !is_special, process, failure: None };
        output.flush();
        output.failure.clone().map_or(Ok(output), Err)
    }

    pub(super) fn flush_if_long(&mut self) {
        if self.events.text.len() >= MOST_TEXT {
            self.flush();
        }
    }

    /// Writes the new events with the closing brackets, which the next ones will replace. So the
    /// file is whole whenever the process ends.
    pub(super) fn flush(&mut self) {
        if !self.events.text.is_empty() {
            self.write(self.can_seek);
        }
    }

    pub(super) fn close(&mut self) -> Result<()> {
        self.write(true);
        self.file = None;
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn write(&mut self, with_tail: bool) {
        let text = &mut self.events.text;
        if let Some(file) = self.file.as_mut().filter(|_| std::process::id() == self.process) {
            text.push_str(if with_tail { TAIL } else { "" });
            let mut written = file.write_all(text.as_bytes());
            if self.can_seek {
                written = written.and_then(|()| file.seek_relative(-(TAIL.len() as i64)));
            }
            if let Err(cause) = written {
                let error = unwritable(&self.path, &cause);
                log::warn!("{error}");
                (self.file, self.failure) = (None, Some(error));
            }
        }
        text.clear();
    }
}

/// Empties the file only if no other trace is being written to it.
fn open(path: &Path, is_special: bool) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if !is_special {
        // Where the file system has no locks, it goes on without one.
        if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(io::Error::new(io::ErrorKind::WouldBlock, "another trace is using it"));
        }
        file.set_len(0)?;
    }
    Ok(file)
}

fn rank() -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

/// `run.json` becomes `run.INFIX.json`.
fn with_infix(path: &Path, infix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    for part in [infix.as_ref()].into_iter().chain(path.extension()) {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let message = format!("can't write the trace to {}: {cause}", path.display());
    Error::new(ErrorKind::Unavailable, message)
        .with_help("name a file in a folder that exists, has room and can be written")
}
