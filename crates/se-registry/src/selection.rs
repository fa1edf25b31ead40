//! Choosing a device that works and has what a program needs.

use std::fmt;

use se_core::{DeviceKind, DeviceOptions, Error, ErrorKind, Executor, Platform, Result};

use crate::selector::blame_variable;
use crate::{Selector, platform, platforms};

type Requirement<'a> = Box<dyn Fn(&Executor) -> Result<()> + 'a>;

/// A request for a device, with its options and what it must be able to do.
///
/// ```
/// use se_core::{Capability, Error};
/// use se_registry::{Selection, Selector};
///
/// let selected = Selection::new(Selector::Auto)
///     .requiring(|executor| match executor.has(Capability::F64) {
///         true => Ok(()),
///         false => Err(Error::unsupported("it has no f64")),
///     })
///     .open()?;
/// for passed in &selected.passed_over {
///     println!("{}: {}", passed.device, passed.reason);
/// }
/// # Ok::<(), Error>(())
/// ```
pub struct Selection<'a> {
    selector: Selector,
    options: Option<DeviceOptions>,
    requirements: Vec<Requirement<'a>>,
}

/// The device that a [`Selection`] opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selected {
    /// The device.
    pub executor: Executor,
    /// What `auto` tried first.
    pub passed_over: Vec<PassedOver>,
}

/// A platform or a device that `auto` did not take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassedOver {
    /// Its selector.
    pub device: String,
    /// Why not.
    pub reason: Error,
    /// Whether it is a device that exists, and not a platform with no driver or no device
    /// that `auto` takes.
    pub present: bool,
}

impl<'a> Selection<'a> {
    /// A request for the device that `selector` names.
    pub fn new(selector: Selector) -> Self {
        Self { selector, options: None, requirements: Vec::new() }
    }

    /// Opens the device with these options.
    #[must_use]
    pub fn with_options(self, options: DeviceOptions) -> Self {
        Self { options: Some(options), ..self }
    }

    /// Adds something that the device must pass, such as loading a kernel or planning a product.
    /// `auto` passes over a device that fails it; for a named device, its error is the result.
    #[must_use]
    pub fn requiring(mut self, requirement: impl Fn(&Executor) -> Result<()> + 'a) -> Self {
        self.requirements.push(Box::new(requirement));
        self
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Selected> {
        match &self.selector {
            Selector::Auto => match Selector::from_env()? {
                Selector::Auto => self.best(),
                Selector::Device { platform, ordinal } => {
                    self.named(&platform, ordinal).map_err(blame_variable)
                }
            },
            Selector::Device { platform, ordinal } => self.named(platform, *ordinal),
        }
    }

    fn named(&self, name: &str, ordinal: usize) -> Result<Selected> {
        Ok(Selected {
            executor: self.try_device(&platform(name)?, ordinal)?,
            passed_over: Vec::new(),
        })
    }

    fn try_device(&self, platform: &Platform, ordinal: usize) -> Result<Executor> {
        let executor = match &self.options {
            Some(options) => platform.executor_with(ordinal, options)?,
            None => platform.executor(ordinal)?,
        };
        self.requirements.iter().try_for_each(|requirement| requirement(&executor))?;
        Ok(executor)
    }

    fn best(&self) -> Result<Selected> {
        let mut passed_over = Vec::new();
        for platform in platforms() {
            let devices = match candidates(&platform) {
                Ok(devices) => devices,
                Err(reason) => {
                    pass_over(&mut passed_over, platform.name().to_owned(), reason, false)?;
                    continue;
                }
            };
            for ordinal in devices {
                match self.try_device(&platform, ordinal) {
                    Ok(executor) => return Ok(Selected { executor, passed_over }),
                    Err(reason) => {
                        pass_over(
                            &mut passed_over,
                            format!("{}:{ordinal}", platform.name()),
                            reason,
                            true,
                        )?;
                    }
                }
            }
        }
        if passed_over.is_empty() {
            return Err(Error::new(ErrorKind::Unavailable, "this build has no platform")
                .with_help("build with the `host` feature"));
        }
        let reasons = passed_over.iter().map(|p| format!("\n  {}: {}", p.device, p.reason));
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("no device can be used:{}", String::from_iter(reasons)),
        ))
    }
}

/// The devices of a platform that `auto` may take, or why there is none.
fn candidates(platform: &Platform) -> Result<Vec<usize>> {
    let mut devices = Vec::from_iter(0..platform.device_count()?);
    if devices.is_empty() {
        return Err(Error::new(ErrorKind::Unavailable, "it has no device"));
    }
    // An OpenCL CPU is the host's own processor, on which the host back end is faster.
    if platform.name() == "opencl" {
        let kind = |ordinal| platform.describe(ordinal).ok()?.kind;
        devices.retain(|&ordinal| kind(ordinal) == Some(DeviceKind::Gpu));
        if devices.is_empty() {
            return Err(Error::new(ErrorKind::Unavailable, "it has no GPU")
                .with_help("to use another of its devices, name it, as in `opencl:0`"));
        }
    }
    Ok(devices)
}

/// Notes a device that won't do. A mistake in the program or its settings is not the device's, and
/// falling back would hide it; what a driver refuses is the device's, whatever its kind.
fn pass_over(
    passed: &mut Vec<PassedOver>,
    device: String,
    reason: Error,
    present: bool,
) -> Result<()> {
    if reason.kind() == ErrorKind::InvalidArgument && reason.vendor().is_none() {
        return Err(reason);
    }
    log::info!("passing over {device}: {reason}");
    passed.push(PassedOver { device, reason, present });
    Ok(())
}

impl fmt::Debug for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut selection = f.debug_struct("Selection");
        selection.field("selector", &self.selector).field("options", &self.options);
        selection.finish_non_exhaustive()
    }
}
