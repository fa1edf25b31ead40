//! Streams: their handle, and the path that every command takes.

mod alloc;
mod borrowed;
mod copy;
mod download;
mod event;
mod fill;
mod launch;
mod observed;
mod options;
mod pitch;
mod pool;
mod timer;
mod upload;
mod wait;

use std::fmt;
use std::sync::Arc;

pub use download::Download;
pub use event::Event;
pub use options::{Priority, StreamOptions};
pub use pitch::Pitch;
pub(crate) use pool::StreamPool;
pub use timer::Timer;

use crate::backend::StreamBackend;
use crate::command::{Op, Use};
use crate::command_buffer::Recording;
use crate::device::Device;
use crate::error::spawn;
use crate::identity::identity;
use crate::memory::Allocation;
use crate::order::{Dependency, Point, Timeline};
use crate::plugin::Dispatch;
use crate::sync::Mutex;
use crate::trace::Entered;
use crate::{Args, Error, ErrorKind, Executor, Result};

/// A queue of work that a device runs in order, beside the work of other streams.
///
/// A call checks its arguments, enqueues the work and returns. Work that touches memory which
/// another stream is using waits for that by itself.
///
/// A call that returns an error has enqueued nothing. Work that fails later *poisons* the stream:
/// everything after it is skipped, and the first error is what [`wait`](Self::wait),
/// [`status`](Self::status) and downloads return. It also reaches whoever reads a range that the
/// stream left unwritten.
///
/// A stream clones cheaply and compares by identity. Dropping it does not block: its work still runs.
#[derive(Clone)]
pub struct Stream(Arc<StreamState>);

pub(crate) struct StreamState {
    lane: Lane,
    executor: Executor,
    name: Option<String>,
    pooled: bool,
    /// Where its work goes instead of its lane, which it then only borrows.
    recording: Option<Arc<Recording>>,
    last_dispatch: Mutex<Option<Dispatch>>,
}

/// The part of a stream that the pool keeps between handles. Someone must close it.
#[derive(Clone)]
struct Lane {
    timeline: Arc<Timeline>,
    priority: i32,
    raw_handle: usize,
}

impl Lane {
    fn open(device: &Device, priority: i32, name: Option<&str>) -> Result<Self> {
        Self::over(device, device.create_stream(priority)?, priority, name)
    }

    fn over(
        device: &Device,
        backend: Arc<dyn StreamBackend>,
        priority: i32,
        name: Option<&str>,
    ) -> Result<Self> {
        let raw_handle = backend.raw_handle();
        let timeline = Timeline::new(&device.fleet, backend.clone());
        let served = timeline.clone();
        let serve = move || {
            backend.enter_thread();
            drop(backend);
            served.serve();
        };
        spawn(name.unwrap_or("se-stream"), serve).inspect_err(|_| device.fleet.leave(&timeline))?;
        Ok(Self { timeline, priority, raw_handle })
    }
}

impl Executor {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with(&StreamOptions::new())
    }

    /// A new stream with a name or a priority.
    pub fn stream_with(&self, options: &StreamOptions) -> Result<Stream> {
        self.device().doing("stream", || {
            let priority = options.priority.resolve(&self.stream_priorities());
            let lane = Lane::open(self.device(), priority, options.name.as_deref())?;
            if options.has_automatic_waits && self.options().strict_order() {
                lane.timeline.make_strict(true);
            }
            Ok(Stream::new(self, lane, options.name.clone(), false))
        })
    }

    /// The priorities that its streams can have, from the least to the most urgent.
    pub fn stream_priorities(&self) -> std::ops::RangeInclusive<i32> {
        self.backend().priorities()
    }

    /// The number of streams that have a handle.
    pub fn live_streams(&self) -> usize {
        self.device().streams.lock().len()
    }

    /// The live stream with this [raw handle](Stream::raw_handle).
    pub fn find_stream(&self, raw_handle: usize) -> Option<Stream> {
        self.device().streams.lock().get(&raw_handle)?.upgrade().map(Stream)
    }
}

impl Stream {
    fn new(executor: &Executor, lane: Lane, name: Option<String>, pooled: bool) -> Self {
        Self::unlisted(executor, lane, name, pooled).listed()
    }

    /// A stream that [`Executor::find_stream`] does not know.
    fn unlisted(executor: &Executor, lane: Lane, name: Option<String>, pooled: bool) -> Self {
        lane.timeline.track.set_name(name.as_deref(), "stream");
        if executor.options().strict_order() {
            lane.timeline.make_strict(pooled);
        }
        let (executor, last_dispatch) = (executor.clone(), Mutex::default());
        Self(Arc::new(StreamState { lane, executor, name, pooled, recording: None, last_dispatch }))
    }

    fn listed(self) -> Self {
        self.device().streams.lock().insert(self.raw_handle(), Arc::downgrade(&self.0));
        self
    }

    pub(crate) fn recording_into(recording: Arc<Recording>) -> Self {
        let StreamState { lane, executor, .. } = &*recording.live().0;
        let (lane, executor, last_dispatch) = (lane.clone(), executor.clone(), Mutex::default());
        let (name, recording) = (Some("recording".into()), Some(recording));
        Self(Arc::new(StreamState {
            lane,
            executor,
            name,
            pooled: false,
            recording,
            last_dispatch,
        }))
    }

    /// Whether it is a [`Recorder`](crate::Recorder)'s, whose work does not run.
    pub fn is_recording(&self) -> bool {
        self.0.recording.is_some()
    }

    #[inline]
    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.0.recording.as_deref()
    }

    /// Refuses a call that needs the stream's work to run.
    #[inline]
    pub(crate) fn check_live(&self, operation: &str) -> Result<()> {
        if !self.is_recording() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::FailedPrecondition, "the stream is recording a command buffer")
            .with_help("do it after a submission, or record a `host_step`")
            .during(operation, self.executor().id()))
    }

    /// The device.
    #[inline]
    pub fn executor(&self) -> &Executor {
        &self.0.executor
    }

    /// The name that it was given.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Its priority, within the device's [range](Executor::stream_priorities).
    pub fn priority(&self) -> i32 {
        self.0.lane.priority
    }

    /// The driver's handle. Work given to it directly is not ordered with this stream's.
    pub fn raw_handle(&self) -> usize {
        self.0.lane.raw_handle
    }

    /// Which plugin and algorithm took the latest library call on this stream.
    pub fn last_dispatch(&self) -> Option<Dispatch> {
        *self.0.last_dispatch.lock()
    }

    /// Runs the body of a library call, for the library crates. The body names the plugin and the
    /// algorithm that took the call, unless there was nothing to do. Its error gets the call's name.
    #[doc(hidden)]
    #[inline]
    pub fn dispatching(
        &self,
        operation: &'static str,
        body: impl FnOnce() -> Result<Option<(&'static str, &'static str)>>,
    ) -> Result<()> {
        let call = Entered::library_call(self, operation);
        let recorded = self.recording().map(|recording| (recording, recording.position()));
        let taken = body().map_err(|error| error.during(operation, self.executor().id()));
        let dispatch = taken.as_ref().ok().and_then(|taken| *taken);
        let dispatch =
            dispatch.map(|(plugin, algorithm)| Dispatch::new(operation, plugin, algorithm));
        if let Some(call) = call {
            call.end_with(dispatch, taken.as_ref().err());
        }
        taken?;
        if let Some(dispatch) = dispatch {
            *self.0.last_dispatch.lock() = Some(dispatch);
            if let Some((recording, first)) = recorded {
                recording.attribute(first, dispatch);
            }
        }
        Ok(())
    }

    #[inline]
    fn device(&self) -> &Arc<Device> {
        self.0.executor.device()
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.lane.timeline
    }

    /// The last command enqueued so far.
    pub(crate) fn end(&self) -> Point {
        self.timeline().end()
    }

    /// Checks that this device can address every buffer of `args`, and that strict order allows it.
    #[inline]
    pub(crate) fn check_devices(&self, args: &Args<'_>) -> Result<()> {
        self.check_addresses(args)?;
        self.check_order(&args.uses)
    }

    #[inline]
    fn check_addresses(&self, args: &Args<'_>) -> Result<()> {
        args.uses.iter().try_for_each(|used| self.check_device("a buffer", used.allocation))
    }

    #[inline]
    pub(crate) fn check_device(&self, name: &str, allocation: &Allocation) -> Result<()> {
        let (own, owner) = (self.device(), &allocation.device);
        self.check_parameter(name, allocation)?;
        if Arc::ptr_eq(own, owner) || own.is_peer_enabled(owner) {
            return Ok(());
        }
        Err(self.foreign_buffer(name, owner))
    }

    /// Refuses a command buffer's parameter, unless this stream is recording that.
    #[inline]
    fn check_parameter(&self, name: &str, allocation: &Allocation) -> Result<()> {
        match allocation.recording() {
            Some(id) if self.recording().is_none_or(|own| own.id != id) => {
                Err(stray_parameter(name))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn foreign_buffer(&self, name: &str, owner: &Device) -> Error {
        let (theirs, ours) = (&owner.id, &self.device().id);
        if theirs.instance == ours.instance {
            return Error::invalid(format!("{name} belongs to {theirs}, not to {ours}"))
                .with_help("bring it over with `copy_peer`, or enable peer access");
        }
        Error::invalid(format!("{name} belongs to {theirs}, on another platform than {ours}"))
            .with_help("download it there and upload it here")
    }

    /// Enqueues a command whose operands have been checked, and returns its number.
    ///
    /// # Safety
    ///
    /// `args` are what `op` takes, in memory that the command can address.
    pub(crate) unsafe fn enqueue(&self, op: Op, args: &Args<'_>) -> u64 {
        // SAFETY: promised by the caller.
        unsafe {
            match self.is_observed() {
                true => self.enqueue_observed(op, args.raw(), &args.uses, None),
                false => self.enqueue_with(|| op, args),
            }
        }
    }

    /// [`enqueue`](Self::enqueue) for the commands whose every nanosecond counts, on a stream that
    /// is not observed.
    ///
    /// # Safety
    ///
    /// As for `enqueue`.
    #[inline(always)]
    unsafe fn enqueue_with(&self, op: impl FnOnce() -> Op, args: &Args<'_>) -> u64 {
        // SAFETY: a handle keeps the timeline open, and `Args` declares every buffer that it names.
        unsafe { self.timeline().submit(op, args.raw(), &args.uses, None) }
    }

    /// Enqueues a callback, a timer's mark, a fence or a join: commands that have no operand.
    fn enqueue_bare(&self, op: Op, after: Option<Dependency>) -> u64 {
        let args = Args::new();
        // SAFETY: a handle keeps the timeline open, and any other command fails for lack of operands.
        unsafe {
            match self.is_observed() {
                true => self.enqueue_observed(op, args.raw(), &[], after),
                false => self.timeline().submit::<Use<'_>>(|| op, args.raw(), &[], after),
            }
        }
    }
}

#[cold]
fn stray_parameter(name: &str) -> Error {
    Error::invalid(format!("{name} stands for a parameter of a command buffer, and has no memory"))
        .with_help("use it only on the recorder that made it")
}

impl Drop for StreamState {
    fn drop(&mut self) {
        if self.recording.is_some() {
            return;
        }
        self.executor.device().streams.lock().remove(&self.lane.raw_handle);
        if self.pooled {
            self.executor.0.idle_streams.put(self.lane.clone());
        } else {
            self.lane.timeline.close();
        }
    }
}

identity!(Stream, 0);

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "Stream({name:?} on {})", self.executor().id()),
            None => write!(f, "Stream({:#x} on {})", self.raw_handle(), self.executor().id()),
        }
    }
}
