//! The options of a communicator.

use std::time::Duration;

/// How [communicators](crate::Communicator) are made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommunicatorOptions {
    timeout: Duration,
    plugin: Option<String>,
}

impl Default for CommunicatorOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), plugin: None }
    }
}

impl CommunicatorOptions {
    /// A timeout of one minute, and the first plugin that takes each call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a rank waits for the others, from when its stream reaches a collective.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Uses only the plugin of this name.
    #[must_use]
    pub fn with_plugin(self, name: impl Into<String>) -> Self {
        Self { plugin: Some(name.into()), ..self }
    }

    /// How long a rank waits for the others.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The only plugin to use, if one was chosen.
    pub fn plugin(&self) -> Option<&str> {
        self.plugin.as_deref()
    }
}
