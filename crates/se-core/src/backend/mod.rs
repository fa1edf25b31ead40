//! The traits that a back end implements.
//!
//! A back end translates calls for its driver and does nothing else. Bounds, device identity,
//! ordering, pooling, limits, callbacks and failures are handled above these traits, once for
//! every platform, so a method is called only with arguments that have been checked and never
//! with an empty range or grid.
//!
//! Every object that a back end returns keeps alive whatever it needs (its context, its library),
//! and may be used and dropped on any thread.

mod device;
mod foreign;
mod graph;
mod module;
mod stream;

pub use crate::command::{RawArg, RawArgs};
pub use device::{DeviceBackend, Execution, PlatformBackend};
pub use foreign::ForeignBackend;
pub use graph::{GraphBackend, GraphNode, GraphWork, Selector};
pub use module::{KernelBackend, ModuleBackend};
pub use stream::{
    CopyRegion, EventBackend, Fill, Operation, StreamBackend, TimerBackend, TimestampBackend,
};

/// The default body of an optional method.
fn lacks<T>(ability: &str) -> crate::Result<T> {
    Err(crate::Error::unsupported(format!("this device has no {ability}")))
}
