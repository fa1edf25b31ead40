//! What the simulated machine looks like and how it behaves, from `SE_SIM_*` variables or the
//! control API.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use crate::library::{LIBRARIES, is_function};
use crate::{ledger, lock};

/// Kept apart from the other settings so that the calls of a timed launch take no lock.
static IS_IDLE: AtomicBool = AtomicBool::new(false);

static SETTINGS: LazyLock<Mutex<Settings>> = LazyLock::new(|| {
    let mut settings = Settings::default();
    for (name, value) in from_environment() {
        if let Err(problem) = settings.set(&name, &value) {
            ledger::violation(problem);
        }
    }
    Mutex::new(settings)
});

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) seed: u64,
    /// How long work stays queued while nobody waits for it.
    pub(crate) lag: Duration,
    /// How long a blocking call of NCCL or RCCL waits before that counts as a hang.
    pub(crate) patience: Duration,
    pub(crate) devices: usize,
    /// Bytes on each device.
    pub(crate) memory: usize,
    pub(crate) has_peer_access: bool,
    /// Whether devices reach registered memory at addresses of their own.
    pub(crate) has_aliases: bool,
    /// Compute capabilities such as 90, which the devices take in turn.
    pub(crate) cuda_architectures: Vec<u32>,
    pub(crate) hip_architectures: Vec<String>,
    pub(crate) cuda_version: Version,
    /// Of NVRTC and cuBLAS.
    pub(crate) toolkit_version: Version,
    pub(crate) hip_version: Version,
    /// Symbols and libraries that the machine lacks.
    pub(crate) hidden: Vec<String>,
    /// What devices claim as the rate of their kernels' clocks, if not the truth.
    pub(crate) clock_khz: Option<i32>,
    /// The kernel whose next run faults, or `*`.
    pub(crate) fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub(crate) u32, pub(crate) u32);

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            lag: Duration::from_millis(5),
            patience: Duration::from_secs(60),
            devices: 2,
            memory: 8 << 30,
            has_peer_access: true,
            has_aliases: false,
            cuda_architectures: vec![90, 80],
            hip_architectures: vec!["gfx90a:sramecc+:xnack-".into(), "gfx1100".into()],
            cuda_version: Version(13, 0),
            toolkit_version: Version(13, 0),
            hip_version: Version(6, 4),
            hidden: Vec::new(),
            clock_khz: None,
            fault: None,
        }
    }
}

impl Settings {
    /// Changes the setting that `SE_SIM_<NAME>` stands for.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        self.assign(name, value).map_err(|expected| {
            format!("{} is {value:?}, but {expected} is expected", variable(name))
        })
    }

    fn assign(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let list = || value.split(',').map(str::trim).filter(|item| !item.is_empty());
        match name {
            "seed" => self.seed = number(value)?,
            "lag_ms" => self.lag = Duration::from_millis(number::<u32>(value)?.into()),
            "patience_ms" => self.patience = Duration::from_millis(number::<u32>(value)?.into()),
            "devices" => self.devices = number::<u8>(value)?.into(),
            "memory_mb" => self.memory = (number::<u32>(value)? as usize) << 20,
            "clock_khz" => self.clock_khz = Some(number(value)?),
            "alias_registered" => self.has_aliases = flag(value)?,
            "peer_access" => self.has_peer_access = flag(value)?,
            "cuda_arch" if list().next().is_some() => {
                self.cuda_architectures = list()
                    .map(|item| number(item.trim_start_matches("sm_")))
                    .collect::<Result<_, _>>()?;
            }
            "hip_arch" if list().next().is_some() => {
                self.hip_architectures = list().map(String::from).collect();
            }
            "cuda_arch" | "hip_arch" => return Err("a list of architectures"),
            "cuda_version" => self.cuda_version = version(value)?,
            "toolkit_version" => self.toolkit_version = version(value)?,
            "hip_version" => self.hip_version = version(value)?,
            "hide"
                if list().all(|name| {
                    is_function(name) || LIBRARIES.iter().any(|library| library.stem == name)
                }) =>
            {
                self.hidden = list().map(String::from).collect();
            }
            "hide" => return Err("a list of functions, or of libraries such as nvrtc"),
            "fault" => self.fault = Some(value.to_owned()).filter(|name| !name.is_empty()),
            "idle" => drop(flag(value)?),
            "fail" if value.is_empty() => {}
            "fail" => drop(value.parse::<ledger::Failure>()?),
            "log" | "trace" | "library" | "case" => {}
            _ => return Err("the name of a setting"),
        }
        Ok(())
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "a whole number in range")
}

fn flag(text: &str) -> Result<bool, &'static str> {
    matches!(text, "0" | "1").then_some(text == "1").ok_or("0 or 1")
}

fn version(text: &str) -> Result<Version, &'static str> {
    let parts = text.split_once('.').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    let parts = parts.map(|(major, minor): (u8, u8)| Version(major.into(), minor.into()));
    parts.ok_or("a version such as 12.4")
}

/// The environment variable of a setting.
pub(crate) fn variable(name: &str) -> String {
    format!("SE_SIM_{}", name.to_uppercase())
}

/// The settings that this process's environment gives, by their names in lower case.
pub(crate) fn from_environment() -> impl Iterator<Item = (String, String)> {
    env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?.strip_prefix("SE_SIM_")?.to_lowercase();
        Some((name, value.to_string_lossy().into_owned()))
    })
}

/// The file that the variable of the setting `name` points at.
pub(crate) fn file(name: &str) -> Option<PathBuf> {
    env::var_os(variable(name)).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn settings() -> MutexGuard<'static, Settings> {
    lock(&SETTINGS)
}

/// Whether enqueued work is thrown away.
#[inline]
pub(crate) fn is_idle() -> bool {
    IS_IDLE.load(Ordering::Relaxed)
}

pub(crate) fn set_idle(value: &str) {
    IS_IDLE.store(value == "1", Ordering::Relaxed);
}
