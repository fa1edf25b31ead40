//! Checked mode, which finds the bugs that `unsafe` launches allow.
//!
//! `SE_CHECK=1` or [`DeviceOptions::with_checks`](crate::DeviceOptions::with_checks) turns it on.
//! Every buffer then lies between guard zones, new and freed memory holds poison, and each
//! operation is waited for and examined before the next. A finding is a
//! [`DeviceFault`](crate::ErrorKind::DeviceFault) that poisons the stream, and names the kernel,
//! the argument and the offset.
//!
//! It is a tool for finding bugs, and does not make a wrong launch sound.

mod heap;
mod nan;
mod probe;
mod scope;
mod stream;

pub use crate::device::CheckLevel;
pub(crate) use heap::{GUARD, Heap, Keep};
pub use scope::Scope;
pub(crate) use scope::with_declared;
pub(crate) use stream::{CheckedStream, finish_step};

use crate::{Error, ErrorKind};

fn finding(message: String) -> Error {
    Error::new(ErrorKind::DeviceFault, message)
}
