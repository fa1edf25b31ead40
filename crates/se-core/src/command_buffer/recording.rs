//! Where a recording stream's calls go.

use std::sync::atomic::{AtomicU64, Ordering};

use super::SubmitOptions;
use super::draft::Draft;
use super::node::{Recorded, Work};
use crate::command::Shape;
use crate::memory::{ALIGNMENT, AllocOptions, Holding};
use crate::order::Access;
use crate::plugin::Dispatch;
use crate::sync::Mutex;
use crate::{Args, Buffer, Error, ErrorKind, Kernel, LaunchConfig, Result, Slice, Stream, trace};

pub(crate) struct Recording {
    pub(crate) id: u64,
    /// Allocates and fills the memory that the command buffer will own. No user gets hold of it,
    /// not even a listener, since submissions rely on its work to succeed.
    live: Stream,
    /// `None` once it is finished.
    draft: Mutex<Option<Draft>>,
}

impl Recording {
    pub(super) fn new(live: Stream) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            live,
            draft: Mutex::new(Some(Draft::new())),
        }
    }

    pub(crate) fn live(&self) -> &Stream {
        &self.live
    }

    pub(super) fn write<R>(&self, change: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.draft.lock().as_mut().map_or_else(|| Err(finished()), change)
    }

    pub(super) fn finish(&self) -> Result<Recorded> {
        let draft = self.draft.lock().take();
        draft.map(Draft::finish).ok_or_else(finished)
    }

    /// The number that the next command of the open block will have.
    #[cold]
    pub(crate) fn position(&self) -> usize {
        self.write(|draft| Ok(draft.block.nodes.len())).unwrap_or(0)
    }

    /// Tells that the commands from `first` on are those of one library call.
    #[cold]
    pub(crate) fn attribute(&self, first: usize, dispatch: Dispatch) {
        if let Some(draft) = &mut *self.draft.lock() {
            draft
                .block
                .nodes
                .iter_mut()
                .skip(first)
                .for_each(|node| node.dispatch = Some(dispatch));
        }
    }

    /// Adds a command whose operands have been checked.
    ///
    /// # Safety
    ///
    /// `args` are what `work` takes, in memory that the device can address.
    #[cold]
    pub(crate) unsafe fn add(&self, work: Work, args: &Args<'_>) -> Result<()> {
        let config = if let Work::Launch(_, config) = &work { Some(config) } else { None };
        trace::log_command(None, self.live.executor().id(), &work, config, args.raw());
        // A closure's destructor may call the library, so a refused one is dropped under no lock.
        let mut work = Some(work);
        self.write(|draft| {
            draft.check_thread()?;
            work.take().map(|work| draft.add(work, args, Vec::new()));
            Ok(())
        })
    }

    /// # Safety
    ///
    /// As for [`Stream::launch`], and the launch has been checked.
    #[cold]
    pub(crate) unsafe fn launch(
        &self,
        kernel: &Kernel,
        config: &LaunchConfig,
        args: &Args<'_>,
    ) -> Result<()> {
        let parameters = kernel.signature().map_or(&[][..], |signature| signature.parameters());
        for (arg, parameter) in args.raw().iter().zip(parameters) {
            let lies_in = |used: &&crate::command::Use<'_>| {
                used.allocation.ptr.offset(used.span.start) == arg.ptr() && arg.size() > 0
            };
            if let Some(used) = args.uses.iter().find(lies_in) {
                used.allocation.is_aligned(used.span.start, parameter.alignment());
            }
        }
        // SAFETY: promised by the caller.
        unsafe { self.add(Work::Launch(kernel.clone(), *config), args) }
    }

    /// Keeps the bytes on the device, and copies them from there at each submission.
    ///
    /// # Safety
    ///
    /// `shape` fits both sides, and `dst` may be written, with `access`.
    #[cold]
    pub(crate) unsafe fn upload(
        &self,
        src: &[u8],
        dst: Slice<'_, u8>,
        shape: Shape,
        access: Access,
    ) -> Result<()> {
        let kept = trace::unreported(|| self.live.upload(src))?;
        // SAFETY: promised by the caller.
        unsafe { self.add(Work::Copy(shape), Args::new().read(&kept).buffer(dst, access)) }
    }

    /// Memory that the command buffer will own. It is zeroed now, since its buffer can be read
    /// before any submission has run.
    #[cold]
    pub(crate) fn allocate(
        &self,
        len: usize,
        size: usize,
        align: usize,
        options: &AllocOptions,
    ) -> Result<Holding> {
        let alignment = options.alignment.max(align).max(ALIGNMENT);
        let reuse =
            |draft: &mut Draft| Ok(draft.reuse(len.saturating_mul(size), options.space, alignment));
        if let Some(memory) = self.write(reuse)? {
            return Ok(memory);
        }
        let memory = trace::unreported(|| {
            let memory = self.live.allocate(len, size, align, options, true)?;
            self.live.zero(&mut Buffer::<u8>::new(memory.clone())).map(|()| memory)
        })?;
        self.write(|draft| {
            draft.add_temporary(&memory);
            Ok(())
        })?;
        Ok(memory)
    }

    pub(super) fn include(
        &self,
        child: &Recorded,
        bindings: &Args<'_>,
        options: &SubmitOptions,
    ) -> Result<()> {
        if options.cancel.is_some() || options.context.is_some() {
            return Err(Error::invalid("a child takes the options of its parent's submission"));
        }
        self.write(|draft| draft.check_thread().and_then(|()| draft.include(child, bindings)))
    }
}

fn finished() -> Error {
    Error::new(ErrorKind::FailedPrecondition, "the recording of this stream has ended")
        .with_help("keep no clone of a recorder's stream")
}
