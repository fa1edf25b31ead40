//! A family of devices, and the cache of those that are open.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::backend::PlatformBackend;
use crate::device::Device;
use crate::identity::identity;
use crate::sync::Mutex;
use crate::{DeviceDescription, DeviceId, DeviceOptions, Error, ErrorKind, Executor, Result};

/// A family of devices, such as the host or CUDA. It opens each device once, and keeps it open.
///
/// It clones cheaply and compares by identity.
#[derive(Clone)]
pub struct Platform(Arc<State>);

struct State {
    instance: u64,
    backend: Box<dyn PlatformBackend>,
    descriptions: Mutex<HashMap<usize, Arc<DeviceDescription>>>,
    /// A lock for each device, since opening one can take seconds.
    executors: Mutex<HashMap<usize, Arc<Mutex<Option<Executor>>>>>,
}

impl Platform {
    /// The safe platform over a back end.
    pub fn new(backend: impl PlatformBackend) -> Self {
        static INSTANCES: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(State {
            instance: INSTANCES.fetch_add(1, Ordering::Relaxed),
            backend: Box::new(backend),
            descriptions: Mutex::default(),
            executors: Mutex::default(),
        }))
    }

    /// The name in selectors, such as `host`.
    pub fn name(&self) -> &str {
        self.0.backend.name()
    }

    /// How many devices there are, or why the platform can't be used.
    pub fn device_count(&self) -> Result<usize> {
        self.0.backend.device_count().map_err(|error| error.during("device_count", self.name()))
    }

    /// Describes a device without opening it. Every call gives the same object.
    pub fn describe(&self, ordinal: usize) -> Result<Arc<DeviceDescription>> {
        self.description(ordinal).map_err(|error| error.during("describe", self.id(ordinal)))
    }

    /// The executor of a device: the one that is open, or a new one with the default options.
    pub fn executor(&self, ordinal: usize) -> Result<Executor> {
        self.open(ordinal, None).map_err(|error| error.during("open", self.id(ordinal)))
    }

    /// The executor of a device, with these options. It is an error if the device is already open
    /// with others.
    pub fn executor_with(&self, ordinal: usize, options: &DeviceOptions) -> Result<Executor> {
        self.open(ordinal, Some(options)).map_err(|error| error.during("open", self.id(ordinal)))
    }

    fn id(&self, ordinal: usize) -> DeviceId {
        DeviceId::new(self.name(), self.0.instance, ordinal)
    }

    fn description(&self, ordinal: usize) -> Result<Arc<DeviceDescription>> {
        let mut descriptions = self.0.descriptions.lock();
        if let Some(description) = descriptions.get(&ordinal) {
            return Ok(description.clone());
        }
        let count = self.0.backend.device_count()?;
        if ordinal >= count {
            let has = match count {
                0 => "no device".to_owned(),
                1 => "only device 0".to_owned(),
                _ => format!("devices 0 to {}", count - 1),
            };
            let message = format!("there is no device {ordinal}: {} has {has}", self.name());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let description = Arc::new(self.0.backend.describe(ordinal)?);
        descriptions.insert(ordinal, description.clone());
        Ok(description)
    }

    fn open(&self, ordinal: usize, options: Option<&DeviceOptions>) -> Result<Executor> {
        let description = self.description(ordinal)?;
        let options = options.map(|options| options.clone().resolved()).transpose()?;
        let slot = self.0.executors.lock().entry(ordinal).or_default().clone();
        let mut slot = slot.lock();
        if let Some(executor) = &*slot {
            return match options.filter(|wanted| wanted != executor.options()) {
                None => Ok(executor.clone()),
                Some(wanted) => Err(Error::new(
                    ErrorKind::FailedPrecondition,
                    format!("it is already open with {:?}, not {wanted:?}", executor.options()),
                )
                .with_help("give the options when the device is first opened")),
            };
        }
        let options = options.map_or_else(|| DeviceOptions::new().resolved(), Ok)?;
        let backend = self.0.backend.open(ordinal, &options)?;
        let device = Device::new(self.id(ordinal), description, options, backend)?;
        crate::trace::device_opened(&device)?;
        Ok(slot.insert(Executor::of(&Arc::new(device))).clone())
    }
}

identity!(Platform, 0);

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Platform").field(&self.name()).finish()
    }
}
