//! A library's work as a command, which runs on the handle of whichever stream is given it.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use se_core::backend::{Operation, RawArgs, StreamBackend};
use se_core::memory::DevicePtr;
use se_core::{Args, Error, ErrorKind, Pod, Result, Stream};

use super::handle::Attached;
use super::{Handle, blame_fault};
use crate::graph::Relaxed;
use crate::stream::GpuStream;
use crate::{downcast, lock};

/// The buffers of a [`Call`], in order, at the addresses that the device knows them by.
pub struct Arguments<'a> {
    rest: RawArgs<'a>,
    translate: &'a dyn Fn(DevicePtr) -> Result<DevicePtr>,
}

impl Arguments<'_> {
    /// The address and the bytes of the next buffer. An empty one is null.
    pub fn sized(&mut self) -> Result<(DevicePtr, usize)> {
        let (ptr, bytes) = self.rest.buffer()?;
        Ok((if bytes == 0 { DevicePtr::NULL } else { (self.translate)(ptr)? }, bytes))
    }

    /// The next argument, which is a value.
    pub fn value<T: Pod>(&mut self) -> Result<T> {
        self.rest.value()
    }

    /// The addresses of the next `N`.
    pub fn addresses<const N: usize>(&mut self) -> Result<[DevicePtr; N]> {
        let mut addresses = [DevicePtr::NULL; N];
        for address in &mut addresses {
            *address = self.sized()?.0;
        }
        Ok(addresses)
    }
}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rest.fmt(f)
    }
}

type Work<H> = dyn Fn(&H, Arguments<'_>) -> Result<()> + Send + Sync;
type Prepare<H> = dyn Fn(&H) -> Result<()> + Send + Sync;

/// Work for a library, which may be enqueued many times, on any streams of one platform.
pub struct Call<H: Handle>(Arc<Routine<H>>);

struct Routine<H> {
    name: &'static str,
    shape: u64,
    waits: bool,
    prepare: Box<Prepare<H>>,
    work: Box<Work<H>>,
}

impl<H: Handle> Call<H> {
    /// `shape` is what the library picks its kernels by. `work` runs with the context current, only
    /// enqueues, and takes every address from its arguments.
    pub fn new(
        name: &'static str,
        shape: impl Hash,
        work: impl Fn(&H, Arguments<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::preparing(name, shape, |_| Ok(()), work)
    }

    /// Like [`new`](Self::new). A handle is given to `prepare` before its stream is captured, to
    /// load what the work needs, or to say with `Unsupported` that it can't be captured.
    pub fn preparing(
        name: &'static str,
        shape: impl Hash,
        prepare: impl Fn(&H) -> Result<()> + Send + Sync + 'static,
        work: impl Fn(&H, Arguments<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        (name, shape).hash(&mut hasher);
        let (shape, prepare, work) = (hasher.finish(), Box::new(prepare), Box::new(work));
        Self(Arc::new(Routine { name, shape, waits: false, prepare, work }))
    }

    /// Like [`new`](Self::new), for work in which the library may allocate or wait for the device.
    /// It can't be captured into a graph.
    pub fn waiting(
        name: &'static str,
        work: impl Fn(&H, Arguments<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (prepare, work) = (Box::new(|_: &H| Ok(())), Box::new(work));
        Self(Arc::new(Routine { name, shape: 0, waits: true, prepare, work }))
    }

    /// Gives `stream` its handle now. [`enqueue`](Self::enqueue) does too, but a plugin that
    /// enqueues other commands first should not fail after those.
    pub fn prepare(stream: &Stream) -> Result<()> {
        Attached::<H>::prepare(stream)
    }

    /// Enqueues it.
    ///
    /// # Safety
    ///
    /// With these arguments the work touches only the memory that they declare, as they declare it.
    pub unsafe fn enqueue(&self, stream: &Stream, args: &Args<'_>) -> Result<()> {
        Self::prepare(stream)?;
        let operation: Arc<dyn Operation> = self.0.clone();
        // SAFETY: promised by the caller, and the stream is of the handle's platform.
        unsafe { stream.call(&operation, args) }
    }
}

impl<H: Handle> fmt::Debug for Call<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.0.name).finish()
    }
}

// SAFETY: whoever enqueues it vouches for the memory, and the handle is the given stream's.
unsafe impl<H: Handle> Operation for Routine<H> {
    fn name(&self) -> &str {
        self.name
    }

    fn prepare(&self, stream: &dyn StreamBackend) -> Result<()> {
        if self.waits {
            return Err(Error::unsupported(format!("{} may wait for the device", H::PLUGIN)));
        }
        let stream = downcast::<GpuStream<H::Driver>>(stream)?;
        let attached = Attached::<H>::of(&stream.device, stream.handle)?;
        stream.context.relaxed(|_| (self.prepare)(&lock(&attached.handle)))
    }

    unsafe fn run(&self, stream: &dyn StreamBackend, args: RawArgs<'_>) -> Result<()> {
        let stream = downcast::<GpuStream<H::Driver>>(stream)?;
        let (attached, context) =
            (Attached::<H>::of(&stream.device, stream.handle)?, &*stream.context);
        let call = || {
            let arguments = Arguments { rest: args, translate: &|ptr| context.device_address(ptr) };
            let result = (self.work)(&lock(&attached.handle), arguments);
            result.map_err(|error| blame_fault(context, too_late_to_decline(error)))
        };
        // A library loads a kernel at its first use, which waits for the device, and so would wait
        // for a timer's delay kernel.
        if self.waits || context.hold.is_taken() && attached.is_new(self.shape) {
            return context.blocking(|_| call());
        }
        let _relaxed = Relaxed::new(&context.driver);
        call()
    }
}

/// This error poisons the stream, so it must not look like one after which another plugin is tried.
fn too_late_to_decline(error: Error) -> Error {
    match (error.kind(), error.vendor()) {
        (ErrorKind::Unsupported, Some((code, name))) => {
            Error::new(ErrorKind::Internal, error.message())
                .with_vendor(code, name)
                .with_help("choose the `portable` plugin with `DeviceOptions::with_plugins`")
        }
        _ => error,
    }
}
