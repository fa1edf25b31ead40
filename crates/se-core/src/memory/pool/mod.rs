//! The stream-ordered pool: when it reuses a block, grows, and gives memory back.

mod cache;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use cache::Block;
use cache::{Cache, Need, Segment};

use super::{ALIGNMENT, DevicePtr, Ledger, MemorySpace, MemoryStats, PointerInfo};
use crate::backend::DeviceBackend;
use crate::check::{CheckLevel, GUARD, Heap, Keep};
use crate::device::Reaper;
use crate::order::{Stamps, Timeline};
use crate::sync::Mutex;
use crate::{Capability, DeviceDescription, DeviceOptions, Error, ErrorKind, Result};

/// How often an allocation that waits for memory tries again.
const RETRY_EVERY: Duration = Duration::from_micros(200);

/// How long a pool with much idle memory waits for some of it before it grows.
const BLOAT_PAUSE: Duration = Duration::from_millis(100);

/// A warm allocation and its release take one short lock each, and never call the back end.
pub(crate) struct Pool {
    backend: Arc<dyn DeviceBackend>,
    reaper: Reaper,
    /// The size of the device's memory, beyond which asking is pointless.
    capacity: Option<u64>,
    /// Up to this size, the pool never gives memory back unasked.
    slack: usize,
    patience: Duration,
    cache: Mutex<Cache>,
    ledger: Option<Arc<Ledger>>,
    /// Only in checked mode.
    heap: Option<Arc<Heap>>,
}

impl Pool {
    pub(crate) fn new(
        backend: Arc<dyn DeviceBackend>,
        reaper: Reaper,
        description: &DeviceDescription,
        options: &DeviceOptions,
    ) -> Self {
        let cache = Mutex::new(Cache::new(options.memory_limit()));
        let (capacity, patience) = (description.memory_bytes, options.memory_wait());
        let overcommits = description.capabilities.has(Capability::HostAccess);
        let slack = capacity.filter(|_| overcommits).and_then(|all| (all / 4).try_into().ok());
        let slack = slack.unwrap_or(usize::MAX);
        let ledger = options.allocation_records().then(Arc::default);
        let heap = (options.checks() != CheckLevel::Off)
            .then(|| Arc::new(Heap::new(backend.clone(), options.checks() == CheckLevel::Nan)));
        Self { backend, reaper, capacity, slack, patience, cache, ledger, heap }
    }

    /// A block that work on `timeline` can use at once, and the stamps of its earlier work there.
    /// `bytes` is positive and at most `Slot::MAX_BYTES`; `align` is a modest power of two.
    #[inline]
    pub(crate) fn allocate(
        self: &Arc<Self>,
        timeline: &Arc<Timeline>,
        space: MemorySpace,
        bytes: usize,
        align: usize,
        retry: bool,
    ) -> Result<(Block, Stamps)> {
        let padded = bytes.next_multiple_of(ALIGNMENT) + align.saturating_sub(ALIGNMENT);
        let need = Need { space, bytes, align, guard: 0, padded };
        if self.heap.is_some() {
            let need = Need { guard: GUARD, padded: padded + 2 * GUARD, ..need };
            return self.allocate_cold(timeline, &need, retry);
        }
        let warm = self.cache.lock().take(&need, timeline, false);
        warm.map_or_else(|| self.allocate_cold(timeline, &need, retry), Ok)
    }

    #[cold]
    fn allocate_cold(
        self: &Arc<Self>,
        timeline: &Arc<Timeline>,
        need: &Need,
        retry: bool,
    ) -> Result<(Block, Stamps)> {
        let limit = self.stats(need.space).limit.map(|limit| limit as u64);
        let ceiling = limit.into_iter().chain(self.capacity.filter(|_| need.space.is_on_device()));
        if ceiling.min().is_some_and(|ceiling| need.padded as u64 > ceiling) {
            return Err(self.refusal(need, None));
        }
        let start = Instant::now();
        let mut first = true;
        loop {
            // Read before trying: memory that comes back after the try is worth another.
            let expecting = self.reaper.has_pending_frees()
                || self.heap.as_ref().is_some_and(|heap| heap.is_expecting());
            self.sweep(if first { Keep::Recent } else { Keep::Nothing });
            // Work that has ended on another stream may not be known to have.
            let mut busy = self.cache.lock().oldest_work(need);
            busy.retain(|point| !point.poll());
            if let Some(found) = self.cache.lock().take(need, timeline, !first) {
                return Ok(found);
            }
            if first && retry && self.cache.lock().is_bloated(need.space, self.slack) {
                // A system that overcommits never says no, so the pool must stop by itself.
                if !busy.is_empty() && start.elapsed() < self.patience.min(BLOAT_PAUSE) {
                    std::thread::sleep(RETRY_EVERY);
                    continue;
                }
                self.release();
                self.reaper.await_frees(self.patience.min(BLOAT_PAUSE));
            }
            let cause = match self.grow(need, first) {
                Ok(block) => return Ok((block, Stamps::default())),
                Err(Some(error)) if error.kind() != ErrorKind::OutOfMemory => return Err(error),
                Err(cause) => cause,
            };
            if std::mem::take(&mut first) {
                continue;
            }
            let could_fit = self.cache.lock().could_fit(need);
            let expecting = retry && (could_fit && self.release() > 0 || expecting);
            if !expecting || start.elapsed() > self.patience {
                return Err(self.refusal(need, cause.as_ref()));
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }

    /// Takes a new segment from the back end, under no lock. `None` means that the limit forbids
    /// it. Only a `generous` segment is larger than what is needed.
    fn grow(self: &Arc<Self>, need: &Need, generous: bool) -> Result<Block, Option<Error>> {
        let (stride, count) = self.cache.lock().claim_room(need, generous).ok_or(None)?;
        let base = self.backend.allocate(need.space, stride * count);
        let mut cache = self.cache.lock();
        cache.settle(need.space, stride * count);
        Ok(cache.add(Segment::new(need.space, base.map_err(Some)?, stride, count), need))
    }

    #[inline]
    pub(crate) fn free(&self, block: Block, mut stamps: Stamps) {
        stamps.forget_contents();
        match &self.heap {
            None => self.cache.lock().put(block, stamps),
            Some(heap) => self.withhold(heap, block, stamps),
        }
    }

    /// Gives every segment with no live block back to the device, in the background, when its
    /// work has ended. It returns their size.
    pub(crate) fn release(self: &Arc<Self>) -> usize {
        self.sweep(Keep::Nothing);
        let idle = self.cache.lock().remove_idle();
        let mut released = 0;
        for (segment, work) in idle {
            released += segment.bytes();
            let pool = self.clone();
            self.reaper.defer_free(work, move || {
                // SAFETY: the back end allocated it so, and its blocks are idle and their work complete.
                let freed =
                    unsafe { pool.backend.free(segment.space, segment.base, segment.bytes()) };
                pool.cache.lock().settle(segment.space, segment.bytes());
                freed
            });
        }
        released
    }

    /// Runs `attempt`, and if that runs out of memory, once more after giving back all that can be.
    pub(crate) fn retry<T>(self: &Arc<Self>, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.release(),
            result => return result,
        };
        self.reaper.await_frees(self.patience);
        attempt().map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => {
                self.out_of_memory(MemorySpace::Device, error.message(), Some(&error))
            }
            _ => error,
        })
    }

    pub(crate) fn stats(&self, space: MemorySpace) -> MemoryStats {
        self.cache.lock().stats(space)
    }

    pub(crate) fn clear_stats(&self) {
        self.cache.lock().clear_stats();
    }

    pub(crate) fn locate(&self, ptr: DevicePtr) -> Option<Option<PointerInfo>> {
        self.cache.lock().locate(ptr)
    }

    /// Makes memory that is not the pool's known to pointer queries, or forgets it.
    pub(crate) fn set_outside(&self, base: DevicePtr, info: Option<PointerInfo>) {
        self.cache.lock().set_outside(base, info);
    }

    fn refusal(&self, need: &Need, cause: Option<&Error>) -> Error {
        self.out_of_memory(need.space, &format!("{} bytes requested", need.bytes), cause)
    }

    #[cold]
    fn out_of_memory(&self, space: MemorySpace, request: &str, cause: Option<&Error>) -> Error {
        let MemoryStats { in_use, reserved, limit, .. } = self.stats(space);
        let ceiling = match (limit, self.capacity.filter(|_| space.is_on_device())) {
            (Some(limit), _) => format!("the limit is {limit}"),
            (None, Some(capacity)) => format!("the device has {capacity}, with no limit set"),
            (None, None) => "no limit is set".to_owned(),
        };
        let message = format!(
            "out of {space} memory: {request}, {in_use} in use, {reserved} reserved, and {ceiling}"
        );
        // A back end's own refusal may know of a limit that we don't.
        let advice = cause.filter(|cause| cause.vendor().is_none()).and_then(Error::help);
        let error = Error::new(ErrorKind::OutOfMemory, message).with_help(match limit {
            Some(_) => {
                "drop buffers, or raise the limit (SE_MEMORY_LIMIT_MB or the device's options)"
            }
            None => advice.unwrap_or("drop buffers, or ask for less"),
        });
        let error = self.name_holders(space, error);
        match cause.and_then(Error::vendor) {
            Some((code, name)) => error.with_vendor(code, name),
            None => error,
        }
    }
}
