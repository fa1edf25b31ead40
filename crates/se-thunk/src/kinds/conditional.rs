//! One of several branches.

use crate::{Region, Thunk};

/// Runs one branch, by a value on the device. A branch may be empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conditional {
    /// What picks the branch.
    pub selector: Selector,
    /// The branches.
    pub branches: Vec<Vec<Thunk>>,
}

/// What picks a [`Conditional`]'s branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selector {
    /// One byte: branch 0 of two unless it is 0.
    Predicate(Region),
    /// An `i32`. Out of range, it picks the last branch.
    Index(Region),
}

impl Conditional {
    /// One of `branches`.
    pub fn new(selector: Selector, branches: Vec<Vec<Thunk>>) -> Self {
        Self { selector, branches }
    }

    /// `then` unless the byte of `predicate` is 0.
    pub fn if_else(predicate: Region, then: Vec<Thunk>, otherwise: Vec<Thunk>) -> Self {
        Self::new(Selector::Predicate(predicate), vec![then, otherwise])
    }
}
