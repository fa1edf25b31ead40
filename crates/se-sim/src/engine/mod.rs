//! A simulated driver, without the names and numbers of any vendor.
//!
//! All state is in one [`Machine`] under one lock, which is released while a call waits and while
//! work runs. Handles are numbers that are never used twice, so a stale one is always noticed.

pub(crate) mod context;
pub(crate) mod graph;
pub(crate) mod hardware;
pub(crate) mod launch;
pub(crate) mod library;
mod mapping;
pub(crate) mod memory;
pub(crate) mod module;
mod races;
mod schedule;
pub(crate) mod stream;
pub(crate) mod task;
pub(crate) mod transfer;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, Once};

use crate::refusal::{Code, Outcome, refusal, require, undefined};
use crate::settings::{self, settings};
use crate::{ledger, lock};
use hardware::Device;

/// What a handle holds. Values below 256 are left to the vendors' special handles.
pub(crate) type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
}

pub(crate) static NVIDIA: Driver = Driver::new(Vendor::Nvidia);
pub(crate) static AMD: Driver = Driver::new(Vendor::Amd);

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Driver {
    pub(crate) vendor: Vendor,
    machine: LazyLock<Mutex<Machine>>,
    /// Wakes a worker.
    work: Condvar,
    /// Wakes the calls that wait.
    progress: Condvar,
    is_started: AtomicBool,
    is_forked: AtomicBool,
    is_shut_down: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) devices: Vec<Device>,
    contexts: BTreeMap<Id, context::Context>,
    streams: BTreeMap<Id, stream::Stream>,
    events: BTreeMap<Id, stream::Event>,
    modules: BTreeMap<Id, module::Module>,
    functions: BTreeMap<Id, module::Function>,
    handles: BTreeMap<Id, library::Handle>,
    communicators: library::collective::Communicators,
    graphs: graph::Graphs,
    memory: memory::AddressSpace,
    schedule: schedule::Schedule,
    /// Resources that a healthy context still held when it was destroyed.
    abandoned: usize,
}

/// A driver's machine, locked for one call.
pub(crate) struct Session {
    driver: &'static Driver,
    /// Empty only inside the methods that release the lock.
    guard: Option<MutexGuard<'static, Machine>>,
}

pub(crate) fn new_id() -> Id {
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 24);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

/// The refusal of a handle that names nothing. A real driver would follow it as a pointer.
fn stale(kind: &str, id: Id) -> crate::refusal::Refusal {
    match id {
        0 => refusal!(InvalidHandle, "the {kind} is null"),
        _ => undefined!(InvalidHandle, "the {kind} {id:#x} was destroyed or never existed"),
    }
}

impl Driver {
    const fn new(vendor: Vendor) -> Self {
        Self {
            vendor,
            machine: LazyLock::new(Mutex::default),
            work: Condvar::new(),
            progress: Condvar::new(),
            is_started: AtomicBool::new(false),
            is_forked: AtomicBool::new(false),
            is_shut_down: AtomicBool::new(false),
        }
    }

    /// Runs the body of the C function `name`, under the rules that hold for every call.
    pub(crate) fn call(
        &self,
        name: &'static str,
        body: impl FnOnce() -> Outcome,
    ) -> Result<(), Code> {
        // In a child, a lock may belong to a thread that was not copied.
        if self.is_forked.load(Ordering::Relaxed) {
            return Err(Code::NotInitialized);
        }
        ledger::account(name, || {
            require!(
                !self.is_shut_down.load(Ordering::Relaxed),
                Deinitialized,
                "the driver has shut down"
            );
            if IS_IN_CALLBACK.get() {
                return Err(undefined!(NotPermitted, "a host function may not call the driver"));
            }
            body()
        })
    }

    /// Finds the devices, the first time.
    pub(crate) fn start(&'static self) -> Outcome {
        let mut session = self.lock();
        if !self.is_started.load(Ordering::Relaxed) {
            let settings = settings().clone();
            require!(settings.devices > 0, NoDevice, "the machine has no device");
            let devices =
                (0..settings.devices).map(|ordinal| Device::new(self.vendor, ordinal, &settings));
            session.devices = devices.collect();
            session.start_workers(&settings)?;
            self.is_started.store(true, Ordering::Relaxed);
            if let Ok(value) = std::env::var(settings::variable("idle")) {
                settings::set_idle(&value);
            }
            watch_process();
        }
        Ok(())
    }

    /// The machine of a started driver. HIP starts itself.
    pub(crate) fn session(&'static self) -> Outcome<Session> {
        if !self.is_started.load(Ordering::Relaxed) {
            require!(self.vendor == Vendor::Amd, NotInitialized, "cuInit has not succeeded");
            self.start()?;
        }
        Ok(self.lock())
    }

    pub(crate) fn lock(&'static self) -> Session {
        Session { driver: self, guard: Some(lock(&self.machine)) }
    }

    /// Makes every later call fail, as they do once a process has begun to exit.
    pub(crate) fn shut_down(&self) {
        self.is_shut_down.store(true, Ordering::Relaxed);
    }
}

fn watch_process() {
    extern "C" fn in_child() {
        for driver in [&NVIDIA, &AMD] {
            driver.is_forked.store(driver.is_started.load(Ordering::Relaxed), Ordering::Relaxed);
        }
    }
    extern "C" fn at_exit() {
        NVIDIA.shut_down();
        AMD.shut_down();
        if [&NVIDIA, &AMD].iter().all(|driver| !driver.is_forked.load(Ordering::Relaxed)) {
            library::collective::link::leave_all();
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: a child's handlers touch only atomics, and the library is never unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    });
}

impl Session {
    pub(crate) fn vendor(&self) -> Vendor {
        self.driver.vendor
    }

    /// Runs `work` while other threads use the machine.
    fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.guard = None;
        let result = work();
        self.guard = Some(lock(&self.driver.machine));
        result
    }

    /// How many of each resource exist.
    pub(crate) fn census(&self) -> [(&'static str, usize); 11] {
        let blas = self.handles.values().filter(|it| it.kind == library::Kind::Blas).count();
        let is_counted = self.vendor() == Vendor::Nvidia;
        [
            ("contexts", if is_counted { self.contexts.len() } else { 0 }),
            ("streams", self.streams.values().filter(|stream| stream.is_owned()).count()),
            ("events", self.events.len()),
            ("modules", self.modules.len()),
            ("allocations", self.memory.allocations().count()),
            ("bytes", self.memory.allocations().map(|region| region.len).sum()),
            ("blas_handles", blas),
            ("library_handles", self.handles.len() - blas),
            ("graphs", self.count_graphs()),
            ("executable_graphs", self.graphs.executables.len()),
            ("abandoned", self.abandoned),
        ]
    }
}

impl Deref for Session {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        self.guard.as_ref().expect("a session holds its lock")
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Machine {
        self.guard.as_mut().expect("a session holds its lock")
    }
}
