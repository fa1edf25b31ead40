//! Links the back ends that features enable, and picks a device at run time.
//!
//! A *selector* is `auto`, a platform's name such as `host`, or a name and an ordinal such as
//! `cuda:1`. `auto` means what `SE_DEVICE` says or, without that, the best device that works. A
//! device that is asked for by name never falls back to another.

#![forbid(unsafe_code)]

mod platforms;
mod selection;
mod selector;
mod several;

pub use platforms::{libraries, new_platform, platform, platforms, register_platform};
#[cfg(feature = "cuda")]
pub use se_cuda as cuda;
#[cfg(feature = "host")]
pub use se_host as host;
pub use se_loader as loader;
#[cfg(feature = "opencl")]
pub use se_opencl as opencl;
#[cfg(feature = "rocm")]
pub use se_rocm as rocm;
pub use selection::{PassedOver, Selected, Selection};
pub use selector::Selector;
pub use several::{open_nth, open_several};

use se_core::{Executor, Result};

/// Opens the device that a selector names. [`Selection`] has the options.
pub fn open(selector: &str) -> Result<Executor> {
    Ok(Selection::new(selector.parse()?).open()?.executor)
}
