//! The trait behind every kind of thunk that has no children.

use std::any::Any;
use std::fmt;

use se_core::{Result, Stream};

use crate::{Operand, Setup, Views};

/// A kind of step. It is safe to implement, since its [`Action`] sees only the operands that it
/// declares.
///
/// ```
/// use se_core::Result;
/// use se_thunk::{Access, Action, Kind, Operand, Region, Setup};
///
/// #[derive(Debug)]
/// struct Ones(Region);
///
/// impl Kind for Ones {
///     fn name(&self) -> &str {
///         "ones"
///     }
///
///     fn operands(&self) -> Result<Vec<Operand>> {
///         Ok(vec![Operand::new("output", self.0, Access::Overwrite)])
///     }
///
///     fn initialize(&self, _setup: &mut Setup<'_>) -> Result<Action> {
///         Ok(Action::new(|stream, views| stream.fill8(views.output(0)?, 1)))
///     }
/// }
/// ```
pub trait Kind: Any + fmt::Debug + Send + Sync {
    /// The kind's name in files, errors and profiles, in lower case with underscores.
    fn name(&self) -> &str;

    /// Checks its own description, with no device, and lists all the memory that it touches.
    fn operands(&self) -> Result<Vec<Operand>>;

    /// Loads its kernels and makes its plans, once for each device.
    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action>;

    /// What sets it apart from others of its kind, besides its operands, for people to read.
    fn details(&self) -> String {
        String::new()
    }

    /// Whether it has a [host step](Stream::host_step) or otherwise waits for the world outside.
    /// Such thunks keep their order, and their host steps get the run's
    /// [context](crate::RunContext).
    fn waits(&self) -> bool {
        false
    }

    /// Whether its action works with other replicas, through a communicator from its [`Views`]. It
    /// then counts as [waiting](Self::waits).
    fn is_collective(&self) -> bool {
        false
    }

    /// Whether it carries code of its own that nothing can check.
    fn carries_code(&self) -> bool {
        false
    }
}

type Enqueue = dyn Fn(&Stream, &Views<'_>) -> Result<()> + Send + Sync;

/// A thunk that is ready for one device. A kind may hand on another's, so one with `unsafe` in it
/// checks the [`Views`] that it is given.
pub struct Action(pub(crate) Box<Enqueue>);

impl Action {
    /// `enqueue` puts the thunk's work on a stream, and may be called from many threads. The stream
    /// is usually [recording](Stream::is_recording), so one call can stand for any number of runs:
    /// what must happen on the host in each run goes in a [host step](Stream::host_step).
    pub fn new(
        enqueue: impl Fn(&Stream, &Views<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(enqueue))
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Action")
    }
}
