//! The errors that end a run, each of which names the replica at fault.

use std::fmt::Display;
use std::time::Duration;

use se_core::{Error, ErrorKind};

use super::{Hall, Meeting};

/// Each side is a replica's name, and its call.
pub(crate) fn disagreement(one: (&str, &dyn Display), other: (&str, &dyn Display)) -> Error {
    let message = format!("{} calls {}, but {} calls {}", one.0, one.1, other.0, other.1);
    Error::new(ErrorKind::FailedPrecondition, message)
        .with_help("make the same calls in the same order on every rank")
}

impl Hall {
    pub(crate) fn name(&self, replica: usize) -> String {
        match self.devices.get(replica) {
            Some(device) => format!("replica {replica} ({device})"),
            None => format!("replica {replica}"),
        }
    }

    /// What the others are told when `replica` fails. It has no vendor's code, which would make
    /// their devices count as faulty too.
    pub(crate) fn failure_of(&self, replica: usize, why: &Error) -> Error {
        let kind = match why.kind() {
            kind @ (ErrorKind::Cancelled | ErrorKind::Timeout) => kind,
            _ => ErrorKind::DeviceFault,
        };
        Error::new(kind, format!("{} failed: {why}", self.name(replica)))
    }

    /// The error that ended `run`, for a call of it. One that `is_new` may be meant as a fresh start.
    pub(super) fn too_late(&self, error: &Error, run: u64, is_new: bool) -> Error {
        match is_new && !self.devices.is_empty() {
            true => {
                error.clone().with_help(format!("run {run} is over: give a new run another id"))
            }
            false => error.clone(),
        }
    }

    pub(super) fn departure(&self, replica: usize) -> Error {
        let message =
            format!("{} has dropped its communicator, and will never arrive", self.name(replica));
        Error::new(ErrorKind::FailedPrecondition, message)
    }

    /// Names who is missing from `meeting`, and where among the `open` ones each is instead.
    pub(super) fn absence(
        &self,
        meeting: &Meeting,
        open: &[std::sync::Arc<Meeting>],
        timeout: Duration,
    ) -> Error {
        let mut help = "make every rank take part, or set a longer timeout";
        let mut describe = |replica: usize| {
            let elsewhere = open.iter().find_map(|other| {
                let seat = other.seats.iter().find(|seat| seat.replica == replica)?;
                Some((other.key, &seat.taken.get()?.0))
            });
            let Some((key, call)) = elsewhere else { return self.name(replica) };
            if key.pair.is_some() && meeting.key.pair.is_some() {
                help = "a send waits for its receive, so use `permute` for an exchange or a ring";
            }
            let (name, run, channel) = (self.name(replica), key.run, key.channel);
            format!("{name}, which waits in {call} in run {run} on channel {channel},")
        };
        let absent: Vec<_> = meeting.absent().map(&mut describe).collect();
        let message = format!("{} did not arrive within {timeout:?}", absent.join(" and "));
        Error::new(ErrorKind::Timeout, message).with_help(help)
    }

    pub(super) fn delay(&self, replica: usize, timeout: Duration) -> Error {
        let name = self.name(replica);
        let message = format!("an earlier collective of {name} did not end within {timeout:?}");
        Error::new(ErrorKind::Timeout, message)
    }
}
