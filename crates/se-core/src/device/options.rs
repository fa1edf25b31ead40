//! The choices that are made once, when a device is opened.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::process::{SWITCH, choice};
use crate::{Error, Result};

const LIMIT_VARIABLE: &str = "SE_MEMORY_LIMIT_MB";
const CHECK_VARIABLE: &str = "SE_CHECK";
const STRICT_VARIABLE: &str = "SE_STRICT";
const RECORDS_VARIABLE: &str = "SE_ALLOCATIONS";

/// How a thread waits for a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitMode {
    /// Spin for some microseconds, then sleep.
    #[default]
    Auto,
    /// Spin: the lowest latency, for a whole CPU.
    Spin,
    /// Spin, but let other threads run.
    Yield,
    /// Sleep at once.
    Block,
}

/// How closely a device watches its work for the bugs that `unsafe` launches allow. Each level
/// includes those before it. See [`check`](crate::check).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CheckLevel {
    /// No checks, and no cost.
    #[default]
    Off,
    /// Bounds, read-only arguments, poison, races, and a wait after each operation.
    On,
    /// Also fails the first operation that writes a NaN.
    Nan,
}

/// Options for [`Platform::executor_with`](crate::Platform::executor_with).
///
/// ```
/// use se_core::{DeviceOptions, WaitMode};
///
/// let options = DeviceOptions::new().with_memory_limit(2 << 30).with_wait_mode(WaitMode::Block);
/// assert_eq!(options.memory_limit(), Some(2 << 30));
/// ```
#[derive(Clone, Debug, Eq)]
pub struct DeviceOptions {
    memory_limit: Option<usize>,
    memory_wait: Duration,
    wait_mode: WaitMode,
    plugins: BTreeMap<String, Vec<String>>,
    // `None` leaves each of these to the environment.
    checks: Option<CheckLevel>,
    strict_order: Option<bool>,
    allocation_records: Option<bool>,
}

// An option that is left open equals one that is set to its default.
impl PartialEq for DeviceOptions {
    fn eq(&self, other: &Self) -> bool {
        let plain = |it: &Self| (it.memory_limit, it.memory_wait, it.wait_mode);
        let switches = |it: &Self| (it.checks(), it.strict_order(), it.allocation_records());
        plain(self) == plain(other)
            && switches(self) == switches(other)
            && self.plugins == other.plugins
    }
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self {
            memory_limit: None,
            memory_wait: Duration::from_secs(10),
            wait_mode: WaitMode::Auto,
            plugins: BTreeMap::new(),
            checks: None,
            strict_order: None,
            allocation_records: None,
        }
    }
}

impl DeviceOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the device and collective memory that the pool holds, cached blocks included.
    /// The default is `SE_MEMORY_LIMIT_MB` mebibytes, or no limit.
    #[must_use]
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// How long an allocation that finds no room waits for work to let go of dropped buffers.
    /// The default is ten seconds.
    #[must_use]
    pub fn with_memory_wait(self, memory_wait: Duration) -> Self {
        Self { memory_wait, ..self }
    }

    /// Chooses how threads wait.
    #[must_use]
    pub fn with_wait_mode(self, wait_mode: WaitMode) -> Self {
        Self { wait_mode, ..self }
    }

    /// Makes a library, such as `"blas"`, use only these plugins, tried in this order. The default
    /// is every plugin registered for the platform, by priority.
    #[must_use]
    pub fn with_plugins<S: Into<String>>(
        mut self,
        library: impl Into<String>,
        names: impl IntoIterator<Item = S>,
    ) -> Self {
        self.plugins.insert(library.into(), names.into_iter().map(Into::into).collect());
        self
    }

    /// Turns [checked mode](crate::check) on or off. The default is `SE_CHECK` (`1` or `nan`), or off.
    #[must_use]
    pub fn with_checks(self, level: CheckLevel) -> Self {
        Self { checks: Some(level), ..self }
    }

    /// Makes each wait between streams that the library would insert an error, for programs that
    /// order their streams by hand. The default is `SE_STRICT=1`, or off.
    #[must_use]
    pub fn with_strict_order(self, is_strict: bool) -> Self {
        Self { strict_order: Some(is_strict), ..self }
    }

    /// Records the size, label and backtrace of each allocation, to list what is live, to name the
    /// largest holders when memory runs out, and to report leaks. The default is
    /// `SE_ALLOCATIONS=1`, or off.
    #[must_use]
    pub fn with_allocation_records(self, are_kept: bool) -> Self {
        Self { allocation_records: Some(are_kept), ..self }
    }

    /// The memory limit, in bytes.
    pub fn memory_limit(&self) -> Option<usize> {
        self.memory_limit
    }

    /// How long an allocation waits for memory.
    pub fn memory_wait(&self) -> Duration {
        self.memory_wait
    }

    /// How threads wait.
    pub fn wait_mode(&self) -> WaitMode {
        self.wait_mode
    }

    /// The plugins chosen for a library.
    pub fn plugins(&self, library: &str) -> Option<&[String]> {
        self.plugins.get(library).map(Vec::as_slice)
    }

    /// How closely work is checked.
    pub fn checks(&self) -> CheckLevel {
        self.checks.unwrap_or_default()
    }

    /// Whether a wait that the library would insert is an error.
    pub fn strict_order(&self) -> bool {
        self.strict_order == Some(true)
    }

    /// Whether allocations are recorded.
    pub fn allocation_records(&self) -> bool {
        self.allocation_records == Some(true)
    }

    /// Fills in what the environment sets and the program did not.
    pub(crate) fn resolved(mut self) -> Result<Self> {
        let value = std::env::var_os(LIMIT_VARIABLE).unwrap_or_default();
        let text = value.to_string_lossy();
        if self.memory_limit.is_none() && !text.trim().is_empty() {
            let bytes = text.trim().parse::<usize>().ok().and_then(|mb| mb.checked_mul(1 << 20));
            self.memory_limit = Some(bytes.filter(|&bytes| bytes > 0).ok_or_else(|| {
                Error::invalid(format!("{LIMIT_VARIABLE} is {text:?}"))
                    .with_help("set it to a positive whole number of mebibytes, or unset it")
            })?);
        }
        let levels = [("0", CheckLevel::Off), ("1", CheckLevel::On), ("nan", CheckLevel::Nan)];
        resolve(&mut self.checks, CHECK_VARIABLE, &levels)?;
        resolve(&mut self.strict_order, STRICT_VARIABLE, SWITCH)?;
        resolve(&mut self.allocation_records, RECORDS_VARIABLE, SWITCH)?;
        Ok(self)
    }
}

/// Gives an option that the program left open the choice that `variable` names, if it is set.
fn resolve<T: Copy>(option: &mut Option<T>, variable: &str, choices: &[(&str, T)]) -> Result<()> {
    if option.is_none() {
        *option = choice(variable, choices)?;
    }
    Ok(())
}
