//! A loop.

use crate::{Region, Thunk};

/// Runs its body again and again, perhaps never.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct While {
    /// What decides how often.
    pub trips: Trips,
    /// One turn.
    pub body: Vec<Thunk>,
}

/// What decides how often a [`While`] runs its body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Trips {
    /// Before each turn, the condition runs and the predicate is tested.
    Tested {
        /// One byte. The loop ends when it is 0.
        predicate: Region,
        /// What sets it.
        condition: Vec<Thunk>,
    },
    /// The number is known.
    Counted(u64),
}

impl While {
    /// Runs `condition`, and then `body` and `condition` for as long as `predicate` is not 0.
    pub fn new(predicate: Region, condition: Vec<Thunk>, body: Vec<Thunk>) -> Self {
        Self { trips: Trips::Tested { predicate, condition }, body }
    }

    /// Runs `body` `count` times.
    pub fn counted(count: u64, body: Vec<Thunk>) -> Self {
        Self { trips: Trips::Counted(count), body }
    }
}
