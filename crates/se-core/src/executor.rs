//! An open device.

use std::fmt;
use std::sync::Arc;

use crate::backend::DeviceBackend;
use crate::device::{Background, Device};
use crate::identity::identity;
use crate::memory::{AllocatorSlot, LeakWatch};
use crate::order::waiter;
use crate::plugin::PluginCache;
use crate::stream::StreamPool;
use crate::{Capability, DeviceDescription, DeviceId, DeviceOptions, Error, Result};

/// An open device. It makes [streams](Self::stream), loads [kernels](Self::load_kernel), and owns
/// a pool of memory.
///
/// It clones cheaply and compares by identity. Streams, buffers and kernels keep their device
/// open, so handles may be dropped in any order and on any thread.
#[derive(Clone)]
pub struct Executor(pub(crate) Arc<ExecutorState>);

/// The caches that themselves hold buffers and kernels of the device.
pub(crate) struct ExecutorState {
    pub(crate) plugins: PluginCache,
    pub(crate) idle_streams: StreamPool,
    pub(crate) allocator: AllocatorSlot,
    /// Dropped after the caches, whose buffers are no leaks.
    _leaks: Option<LeakWatch>,
    pub(crate) device: Arc<Device>,
}

impl Executor {
    /// The executor of `device`, with new caches if only buffers and kernels kept it open.
    pub(crate) fn of(device: &Arc<Device>) -> Self {
        let mut weak = device.executor.lock();
        let state = weak.upgrade().unwrap_or_else(|| {
            Arc::new(ExecutorState {
                plugins: PluginCache::default(),
                idle_streams: StreamPool::default(),
                allocator: AllocatorSlot::default(),
                _leaks: LeakWatch::new(device),
                device: device.clone(),
            })
        });
        *weak = Arc::downgrade(&state);
        Self(state)
    }

    #[inline]
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.0.device
    }

    /// The platform and ordinal.
    pub fn id(&self) -> &DeviceId {
        &self.device().id
    }

    /// The facts about the device.
    pub fn description(&self) -> &Arc<DeviceDescription> {
        &self.device().description
    }

    /// Whether the device has an optional ability.
    pub fn has(&self, capability: Capability) -> bool {
        self.device().has(capability)
    }

    /// The options in force, with what the environment set.
    pub fn options(&self) -> &DeviceOptions {
        &self.device().options
    }

    /// The back end's own object, for its plugins to downcast.
    pub fn backend(&self) -> &dyn DeviceBackend {
        &*self.device().backend
    }

    /// How busy the device is with the work of all processes, from 0 to 1.
    pub fn load(&self) -> Result<f64> {
        self.device().doing("load", || self.backend().load())
    }

    /// Whether this device's kernels could take buffers of `peer`. Copies between devices of one
    /// platform work either way.
    pub fn can_access_peer(&self, peer: &Self) -> Result<bool> {
        if self == peer || self.id().instance != peer.id().instance {
            return Ok(self == peer);
        }
        self.device().doing("can_access_peer", || self.backend().can_access_peer(peer.backend()))
    }

    /// Lets every operation on this device take buffers of `peer`. Enabling it twice is harmless.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        let device = self.device();
        device.doing("enable_peer_access", || {
            if self == peer || device.is_peer_enabled(peer.device()) {
                return Ok(());
            }
            if !self.can_access_peer(peer)? {
                let message = format!("it can't address the memory of {}", peer.id());
                return Err(Error::unsupported(message).with_help("copy the data instead"));
            }
            self.backend().enable_peer_access(peer.backend())?;
            device.peers.lock().push(Arc::downgrade(peer.device()));
            Ok(())
        })
    }

    /// Runs `work` on the executor's background thread, after the work given to it before.
    /// [`synchronize`](Self::synchronize) waits for it, and reports its error or panic.
    pub fn run_in_background(
        &self,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let device = self.device();
        device.doing("run_in_background", || {
            device.fleet.check_process()?;
            device.background.run(&device.id, Box::new(work))
        })
    }

    /// Drops `value` in the background, once all work enqueued so far on this device has ended.
    /// It is for a plugin's handles and plans, which queued work may still be using.
    pub fn retire(&self, value: impl Send + 'static) {
        self.device().retire(value);
    }

    /// Waits for all activity so far: background work, every stream (dropped ones too), and the
    /// frees and unloads that were waiting for them.
    ///
    /// It reports a failed stream for as long as that has a handle. It reports once a failure of
    /// background work, or of a dropped stream whose error nobody saw. In
    /// [checked mode](crate::check) it also examines the freed memory.
    pub fn synchronize(&self) -> Result<()> {
        let device = self.device();
        device.doing("synchronize", || {
            device.fleet.check_process()?;
            Background::check_caller()?;
            waiter::check_may_wait_for_everything()?;
            let background = device.background.flush();
            let streams = device.fleet.drain();
            let driver = device.backend.synchronize();
            device.reaper.flush();
            streams.and(background).and(driver).and_then(|()| device.pool.audit())
        })
    }
}

identity!(Executor, 0);

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executor({})", self.id())
    }
}
