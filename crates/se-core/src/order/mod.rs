//! Ordering: the numbered work of each stream, and the stamps that tie memory to it.
//!
//! A stream's [`Timeline`] numbers its commands from 1. A command is *enqueued* when the call that
//! makes it returns, *issued* when the back end has been given it, and *complete* when it has
//! ended or been skipped. Each of the three advances in order. A command that is complete implies
//! that all it waited for is complete, even on a failed stream: that is what makes reuse safe.
//!
//! Locks are taken in this order: a timeline's queue, then stamps, then any one leaf (fences,
//! progress, the fleet). Nothing waits for another thread's work while it holds one.

mod fences;
mod fleet;
#[cfg(test)]
mod models;
mod progress;
mod queue;
mod runner;
mod span_map;
mod spin;
mod stamp_lock;
mod stamps;
mod strict;
mod timeline;
mod wait;
pub(crate) mod waiter;
mod watch;

pub(crate) use fleet::Fleet;
pub(crate) use span_map::Span;
pub(crate) use stamp_lock::{StampLock, Touch};
pub(crate) use stamps::{Access, Dependencies, Stamps};
pub(crate) use timeline::{Dependency, Point, Timeline};
pub(crate) use wait::Wait;
pub(crate) use watch::Watch;
