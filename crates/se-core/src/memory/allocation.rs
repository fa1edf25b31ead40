//! A range of memory with its stamps: what buffers and views own, and what slices borrow.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::allocator::Loan;
use super::holding::Home;
use super::pool::Block;
use super::{DevicePtr, MemorySpace, Note};
use crate::Result;
use crate::command::Use;
use crate::command_buffer::Placeholder;
use crate::device::Device;
use crate::order::{Access, Dependencies, Span, StampLock, Stamps, Timeline, Touch, Wait};

pub(crate) struct Allocation {
    pub(crate) stamps: StampLock,
    pub(crate) ptr: DevicePtr,
    pub(crate) device: Arc<Device>,
    pub(crate) bytes: usize,
    pub(crate) space: MemorySpace,
    pub(crate) source: Source,
    pub(super) note: Note,
    pub(super) holders: AtomicU64,
    pub(super) home: Home,
}

/// Where the memory goes back to.
pub(crate) enum Source {
    /// It is empty.
    Nothing,
    Pool(Block),
    Allocator(Box<Loan>),
    /// A `Vec`, registered with the driver if the space is pinned.
    Vec(Box<dyn Any + Send + Sync>),
    /// Part of this value, such as a module.
    Owner(Arc<dyn Any + Send + Sync>),
    /// Another library's memory, which this value keeps alive.
    Foreign(Box<dyn Any + Send + Sync>),
    /// It has no memory, and stands for a command buffer's parameter.
    Parameter(Placeholder),
}

impl Allocation {
    /// An allocation with no work behind it.
    #[inline]
    pub(crate) fn new(
        device: &Arc<Device>,
        space: MemorySpace,
        ptr: DevicePtr,
        bytes: usize,
        source: Source,
    ) -> Self {
        let stamps = StampLock::new(Stamps::default());
        let (device, holders) = (device.clone(), AtomicU64::new(1));
        let note = Note::default();
        Self { stamps, ptr, device, bytes, space, source, note, holders, home: Home::NONE }
    }

    /// Whether the byte at `offset` lies at a multiple of `alignment`, a power of two. A parameter
    /// remembers that it was asked, so that its bindings give the same answer.
    #[inline]
    pub(crate) fn is_aligned(&self, offset: usize, alignment: usize) -> bool {
        let is_aligned = self.ptr.offset(offset).address() & (alignment as u64 - 1) == 0;
        if is_aligned && let Source::Parameter(placeholder) = &self.source {
            placeholder.rely_on(alignment);
        }
        is_aligned
    }

    /// The recording whose parameter this is.
    #[inline]
    pub(crate) fn recording(&self) -> Option<u64> {
        match &self.source {
            Source::Parameter(placeholder) => Some(placeholder.recording),
            _ => None,
        }
    }

    /// Blocks until the host may touch `span`: `access` tells which work that waits for, and
    /// whether a failed write is an error. The work of `except` is left to the caller.
    pub(crate) fn wait_for_host(
        &self,
        except: Option<&Arc<Timeline>>,
        span: Span,
        access: Access,
    ) -> Result<()> {
        let mut waits = Dependencies::new();
        self.stamps.with(|stamps| stamps.dependencies(except, span, access, &mut waits));
        waits.iter().try_for_each(|wait| {
            wait.point.timeline.wait(wait.point.seq, Wait::HELPING.needing(wait.needed))
        })
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        let stamps = self.stamps.take();
        let device = &self.device;
        match std::mem::replace(&mut self.source, Source::Nothing) {
            Source::Nothing | Source::Parameter(_) => {}
            Source::Pool(block) => {
                device.pool.free(block, stamps);
                crate::trace::freed(device, self.space, self.bytes);
            }
            Source::Allocator(loan) => loan.give_back(device, &stamps),
            Source::Vec(vec) => super::host_vec::give_back(self, vec, &stamps),
            Source::Owner(owner) => device.reaper.defer(stamps.ends().collect(), || drop(owner)),
            Source::Foreign(owner) => {
                device.reaper.defer_holding(stamps.ends().collect(), self.bytes, || drop(owner));
            }
        }
    }
}

impl Touch for Use<'_> {
    #[inline]
    fn lock(&self) -> &StampLock {
        &self.allocation.stamps
    }

    #[inline]
    fn span(&self) -> Span {
        self.span
    }

    #[inline]
    fn access(&self) -> Access {
        self.access
    }
}
