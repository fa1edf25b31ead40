//! What the CUDA and ROCm back ends share: all of their logic, over a thin [`Driver`].
//!
//! **Internal to stream-executor.** Any release may change anything here.
//!
//! A back end implements the five traits of [`driver`], which are its vendor's calls one for one,
//! and keeps a [`Runtime`] in a `static`. This crate adds the rest: making the context current and
//! putting the caller's back, staging through pinned memory, reusing events, timers, and refusing
//! to call a driver after a fork or during the exit.

#![cfg_attr(doc, doc(hidden))]

#[cfg(feature = "blas")]
pub mod blas;
#[cfg(feature = "collective")]
pub mod collective;
mod context;
mod device;
#[cfg(feature = "dnn")]
pub mod dnn;
pub mod driver;
mod event;
#[cfg(feature = "fft")]
pub mod fft;
mod foreign;
mod graph;
pub mod library;
mod memory;
mod module;
mod platform;
pub mod process;
#[cfg(feature = "rng")]
pub mod rng;
mod staging;
mod stream;
pub mod sysfs;
mod timer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use device::Device;
pub use driver::Driver;
pub use platform::Runtime;

/// Locks without poisoning: no panic leaves what these locks guard half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The back end's own type behind a trait object of the core.
fn downcast<T: 'static>(object: &dyn std::any::Any) -> se_core::Result<&T> {
    let foreign = || se_core::Error::invalid("the object belongs to another platform");
    object.downcast_ref().ok_or_else(foreign)
}
