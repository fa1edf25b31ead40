//! The choices for a new stream.

use std::ops::RangeInclusive;

/// How urgent a stream's work is. It is a hint, and never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The least urgent that the device has.
    Lowest,
    /// Level 0.
    #[default]
    Default,
    /// The most urgent that the device has.
    Highest,
    /// A level, where higher is more urgent on every platform. One outside the device's
    /// [range](crate::Executor::stream_priorities) means the nearest within it.
    Level(i32),
}

impl Priority {
    pub(super) fn resolve(self, range: &RangeInclusive<i32>) -> i32 {
        let level = match self {
            Self::Lowest => i32::MIN,
            Self::Default => 0,
            Self::Highest => i32::MAX,
            Self::Level(level) => level,
        };
        level.max(*range.start()).min(*range.end())
    }
}

impl From<i32> for Priority {
    fn from(level: i32) -> Self {
        Self::Level(level)
    }
}

/// Options for [`Executor::stream_with`](crate::Executor::stream_with).
#[derive(Clone, Debug, Default)]
pub struct StreamOptions {
    pub(super) name: Option<String>,
    pub(super) priority: Priority,
    pub(super) has_automatic_waits: bool,
}

impl StreamOptions {
    /// No name, and the default priority.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the stream and its thread.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the priority, as a named level or a number.
    #[must_use]
    pub fn with_priority(self, priority: impl Into<Priority>) -> Self {
        Self { priority: priority.into(), ..self }
    }

    /// Exempts the stream from [strict order](crate::DeviceOptions::with_strict_order), as pooled
    /// streams are: waits are inserted on it, and for its work. It is for a library's own streams.
    #[must_use]
    pub fn with_automatic_waits(self) -> Self {
        Self { has_automatic_waits: true, ..self }
    }
}
