//! Sharing streams and memory with code outside this library.
//!
//! | to | call |
//! |---|---|
//! | lend our buffers, stream and library handles | [`Stream::lend`](crate::Stream::lend) |
//! | use another library's memory | [`Buffer::from_raw`](crate::Buffer::from_raw) |
//! | use another library's stream | [`Stream::from_raw`](crate::Stream::from_raw) |
//!
//! A context is a vendor's notion, so borrowing one is left to that back end.

mod buffer;
mod scope;

pub use scope::Scope;

use crate::backend::ForeignBackend;
use crate::device::Device;
use crate::{Error, Result};

impl Device {
    pub(crate) fn foreign(&self) -> Result<&dyn ForeignBackend> {
        let lacks = || Error::unsupported("this device shares no streams with other libraries");
        self.backend.foreign().ok_or_else(lacks)
    }
}
