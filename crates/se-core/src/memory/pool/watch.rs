//! What the pool does besides, when it keeps records or is checked.

use std::sync::Arc;

use super::{Block, Pool};
use crate::check::{Heap, Keep};
use crate::memory::{Allocation, Ledger, MemorySpace, Source};
use crate::order::Stamps;
use crate::{Error, ErrorKind, Result};

impl Pool {
    /// Whether new allocations must be [admitted](Self::admit).
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.ledger.is_some() | self.heap.is_some()
    }

    pub(crate) fn ledger(&self) -> Option<&Arc<Ledger>> {
        self.ledger.as_ref()
    }

    pub(crate) fn heap(&self) -> Option<&Arc<Heap>> {
        self.heap.as_ref()
    }

    /// Records and guards a new allocation. One that an allocator will lend on is not `listed`,
    /// since the loan is.
    #[cold]
    pub(crate) fn admit(&self, allocation: &Allocation, listed: bool) -> Result<()> {
        if let Some(ledger) = self.ledger().filter(|_| listed) {
            ledger.enter(allocation);
        }
        match (&self.heap, &allocation.source) {
            (Some(heap), Source::Pool(_)) => heap.admit(allocation),
            _ => Ok(()),
        }
    }

    /// Keeps a dropped buffer's block from reuse, until a sweep lets it go.
    #[cold]
    pub(super) fn withhold(&self, heap: &Heap, block: Block, stamps: Stamps) {
        self.cache.lock().withhold(&block);
        heap.bury(block, stamps);
    }

    /// In checked mode, takes back the blocks that leave quarantine.
    pub(crate) fn sweep(&self, keep: Keep) {
        for block in self.heap.iter().flat_map(|heap| heap.sweep(keep)) {
            self.cache.lock().restore(block, Stamps::default());
        }
    }

    /// In checked mode, examines all freed memory, and reports once what no operation was blamed for.
    pub(crate) fn audit(&self) -> Result<()> {
        self.sweep(Keep::Nothing);
        self.heap.as_ref().map_or(Ok(()), |heap| heap.take_unowned())
    }

    /// Gives everything back. No buffer is left.
    pub(crate) fn close(self: &Arc<Self>) {
        for (block, stamps) in self.heap.iter().flat_map(|heap| heap.take_dropped()) {
            self.cache.lock().restore(block, stamps);
        }
        self.release();
    }

    /// Adds the largest holders to an out-of-memory error, if records are kept.
    #[cold]
    pub(crate) fn name_holders(&self, space: MemorySpace, error: Error) -> Error {
        match self.ledger().filter(|_| error.kind() == ErrorKind::OutOfMemory) {
            Some(ledger) => ledger.name_holders(space, error),
            None => error,
        }
    }
}
