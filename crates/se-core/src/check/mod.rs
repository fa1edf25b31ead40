//! Checked mode: finding the bugs that `unsafe` launches allow.

pub use crate::device::CheckLevel;
