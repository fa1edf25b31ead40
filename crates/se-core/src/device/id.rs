//! The name of a device.

use std::fmt;
use std::sync::Arc;

/// The name of a device: its platform and ordinal. It prints as a selector, such as `cuda:1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId {
    platform: Arc<str>,
    ordinal: usize,
    /// Tells apart two `Platform`s of one name, whose addresses and events need not mix.
    pub(crate) instance: u64,
}

impl DeviceId {
    pub(crate) fn new(platform: &str, instance: u64, ordinal: usize) -> Self {
        Self { platform: platform.into(), ordinal, instance }
    }

    /// The platform's name.
    pub fn platform(&self) -> &str {
        &self.platform
    }

    /// The device's number within its platform.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Whether both are devices of one [`Platform`](crate::Platform), which can copy between them.
    pub fn shares_platform(&self, other: &Self) -> bool {
        self.instance == other.instance
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.ordinal)
    }
}
