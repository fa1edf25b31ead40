//! A convolution's algorithms, and the options that narrow the choice among them.

use std::fmt;

use se_core::{Error, Result};

/// One way to compute a given convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvolutionAlgorithm {
    pub(super) plugin: &'static str,
    name: &'static str,
    pub(super) workspace: usize,
    deterministic: bool,
    /// Whether what is fused is a step of its own.
    pub(super) split: bool,
}

impl ConvolutionAlgorithm {
    /// For a plugin to list: an algorithm that is deterministic and needs no workspace. One that
    /// transforms its operands, and so rounds more, has `winograd` or `fft` in its name.
    pub fn new(name: &'static str) -> Self {
        Self { plugin: "", name, workspace: 0, deterministic: true, split: false }
    }

    /// Sets the bytes of temporary memory that a run needs.
    #[must_use]
    pub fn with_workspace_bytes(self, workspace: usize) -> Self {
        Self { workspace, ..self }
    }

    /// Says whether every run on the same inputs gives the same bits.
    #[must_use]
    pub fn with_determinism(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }

    /// The plugin that has it.
    pub fn plugin(&self) -> &'static str {
        self.plugin
    }

    /// That plugin's name for it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The bytes of temporary memory that a run needs.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    /// Whether every run on the same inputs gives the same bits.
    pub fn is_deterministic(&self) -> bool {
        self.deterministic
    }

    /// Whether it applies the scale, side input, bias and activation before it rounds to the
    /// element type. Otherwise those are a second step.
    pub fn is_fused(&self) -> bool {
        !self.split
    }
}

impl fmt::Display for ConvolutionAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.plugin, self.name)
    }
}

/// Which algorithms a convolution may use. By default that is all of them, and a plan takes the
/// first that the first plugin offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConvolutionOptions {
    plugin: Option<String>,
    algorithm: Option<String>,
    workspace_limit: Option<usize>,
    deterministic: bool,
    constant_filter: bool,
}

impl ConvolutionOptions {
    /// Allows every algorithm.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows only those of one plugin.
    #[must_use]
    pub fn with_plugin(self, plugin: impl Into<String>) -> Self {
        Self { plugin: Some(plugin.into()), ..self }
    }

    /// Allows only those of this name.
    #[must_use]
    pub fn with_algorithm(self, name: impl Into<String>) -> Self {
        Self { algorithm: Some(name.into()), ..self }
    }

    /// Allows only one that was listed.
    #[must_use]
    pub fn choosing(self, algorithm: &ConvolutionAlgorithm) -> Self {
        self.with_plugin(algorithm.plugin).with_algorithm(algorithm.name)
    }

    /// Allows only those that need at most this many bytes of temporary memory.
    #[must_use]
    pub fn with_workspace_limit(self, bytes: usize) -> Self {
        Self { workspace_limit: Some(bytes), ..self }
    }

    /// Allows only those that give the same bits on every run.
    #[must_use]
    pub fn deterministic(self) -> Self {
        Self { deterministic: true, ..self }
    }

    /// Lists, profiles and tunes for a [`PackedConvolutionPlan`](crate::PackedConvolutionPlan),
    /// whose runs don't pay for rearranging the filter. Plans themselves ignore it.
    #[must_use]
    pub fn with_constant_filter(self) -> Self {
        Self { constant_filter: true, ..self }
    }

    /// The one plugin that is allowed.
    pub fn plugin(&self) -> Option<&str> {
        self.plugin.as_deref()
    }

    /// The one name that is allowed.
    pub fn algorithm(&self) -> Option<&str> {
        self.algorithm.as_deref()
    }

    /// The most temporary memory that is allowed, in bytes.
    pub fn workspace_limit(&self) -> Option<usize> {
        self.workspace_limit
    }

    /// Whether only deterministic algorithms are allowed.
    pub fn is_deterministic(&self) -> bool {
        self.deterministic
    }

    /// Whether listing, profiling and tuning are for a constant filter.
    pub fn has_constant_filter(&self) -> bool {
        self.constant_filter
    }

    pub(super) fn names(&self, algorithm: &ConvolutionAlgorithm) -> bool {
        self.algorithm().is_none_or(|name| name == algorithm.name)
    }

    /// Says why an algorithm's properties rule it out.
    pub(super) fn admit(&self, algorithm: &ConvolutionAlgorithm) -> Result<()> {
        let needed = algorithm.workspace;
        if self.deterministic && !algorithm.deterministic {
            return Err(Error::invalid(format!("{algorithm} is not deterministic")));
        }
        match self.workspace_limit {
            Some(limit) if needed > limit => Err(Error::invalid(format!(
                "{algorithm} needs a workspace of {needed} bytes, but the limit is {limit}"
            ))
            .with_help("raise the limit, or allow another algorithm")),
            _ => Ok(()),
        }
    }
}
