//! The machinery that every library's plugins share.
//!
//! A library such as `se-blas` has a trait and a [`PluginRegistry`] of factories for it. For each
//! executor the registry gives a [`PluginChain`]: the plugins of its platform in order, each made
//! on first use. A plugin that declines a call with [`Unsupported`](crate::ErrorKind::Unsupported)
//! hands it to the next; any other error ends the call.

mod chain;
#[doc(hidden)]
pub mod operand;
mod origins;
mod plans;
mod registry;
pub mod tuning;

use std::fmt;
use std::sync::Arc;

use crate::device::Device;

pub(crate) use chain::PluginCache;
pub use chain::PluginChain;
pub use registry::{PluginInfo, PluginRegistry};

/// The base of each library's extension trait. Only [`Stream`](crate::Stream) implements it, so a
/// library can add methods in any release.
pub trait OnStream: sealed::Sealed {
    /// The stream itself.
    fn as_stream(&self) -> &crate::Stream;
}

impl OnStream for crate::Stream {
    #[inline]
    fn as_stream(&self) -> &Self {
        self
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for crate::Stream {}
}

/// [`Executor::retire`](crate::Executor::retire) for a plugin or a cached plan, which may hold no
/// executor.
#[derive(Clone)]
pub struct Retirer(Arc<Device>);

impl crate::Executor {
    /// A handle that can only [`retire`](Self::retire).
    pub fn retirer(&self) -> Retirer {
        Retirer(self.device().clone())
    }
}

impl Retirer {
    /// Drops `value` in the background, when all work enqueued on the device so far has ended.
    pub fn retire(&self, value: impl Send + 'static) {
        self.0.retire(value);
    }
}

impl fmt::Debug for Retirer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Retirer({})", self.0.id)
    }
}

/// Which plugin and algorithm took a library call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The call, such as `gemm`.
    pub operation: &'static str,
    /// The plugin's name in its registry.
    pub plugin: &'static str,
    /// The plugin's name for how it does the work.
    pub algorithm: &'static str,
}

impl Dispatch {
    /// `plugin` took `operation` with `algorithm`.
    pub fn new(operation: &'static str, plugin: &'static str, algorithm: &'static str) -> Self {
        Self { operation, plugin, algorithm }
    }
}

impl fmt::Display for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {} ({})", self.operation, self.plugin, self.algorithm)
    }
}
