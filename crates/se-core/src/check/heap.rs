//! The pool's blocks in checked mode: guard zones around the live ones, and a quarantine for the freed.
//!
//! A block goes back to the pool only when its work has ended, so a stream of the heap's own can
//! mark it without being ordered with any other.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::finding;
use super::probe::Probe;
use crate::backend::{DeviceBackend, Fill, StreamBackend};
use crate::memory::{ALIGNMENT, Allocation, Block, DevicePtr, Record};
use crate::order::Stamps;
use crate::sync::Mutex;
use crate::trace::Watch;
use crate::{Error, Result};

/// The least bytes of guard on each side of a buffer: a whole block of 256 threads, each one `f32` off.
pub(crate) const GUARD: usize = 1024;
/// The most freed buffers that are kept from reuse, and the most bytes beyond the newest's.
const QUARANTINE: (usize, usize) = (16, 64 << 20);
/// How much of each is looked at after every operation. The rest is when it leaves.
const GLANCE: usize = 256 << 10;

/// A buffer with its guards.
#[derive(Clone)]
pub(super) struct Zone {
    pub(super) record: Arc<Record>,
    pub(super) is_freed: bool,
}

/// Whether a sweep leaves recently freed blocks in quarantine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Recent,
    Nothing,
}

pub(crate) struct Heap {
    backend: Arc<dyn DeviceBackend>,
    pub(super) finds_nan: bool,
    /// By the first byte of the front guard.
    zones: Mutex<BTreeMap<DevicePtr, Zone>>,
    /// Blocks that work may still be using. A drop takes only this lock, which is brief.
    dropped: Mutex<Vec<(Block, Stamps)>>,
    state: Mutex<State>,
    /// Sends launches down the slower path, where their declared memory is added.
    _watch: Watch,
}

#[derive(Default)]
struct State {
    stream: Option<Arc<dyn StreamBackend>>,
    /// The oldest first.
    quarantine: VecDeque<(Block, Zone)>,
    admitted: u32,
    /// The first finding that no operation could be blamed for, until someone is told.
    unowned: Option<Error>,
}

impl Zone {
    fn around(start: DevicePtr, bytes: usize) -> Range<DevicePtr> {
        let end = start.offset(bytes.next_multiple_of(ALIGNMENT) + GUARD);
        DevicePtr::new(start.address() - GUARD as u64)..end
    }

    pub(super) fn whole(&self) -> Range<DevicePtr> {
        Self::around(self.record.place.base, self.record.place.bytes)
    }

    pub(super) fn guards(&self) -> [Range<DevicePtr>; 2] {
        let (whole, place) = (self.whole(), self.record.place);
        [whole.start..place.base, place.base.offset(place.bytes)..whole.end]
    }

    /// Words for an address near it.
    pub(super) fn describe(&self, address: DevicePtr) -> String {
        let place = self.record.place;
        let offset = address.address().wrapping_sub(place.base.address()) as i64;
        let which = if self.is_freed { "a dropped" } else { "a live" };
        let label = self.record.label().map(|label| format!("{label:?}, ")).unwrap_or_default();
        format!("offset {offset} of {which} buffer ({label}{} bytes)", place.bytes)
    }
}

impl Heap {
    pub(crate) fn new(backend: Arc<dyn DeviceBackend>, finds_nan: bool) -> Self {
        let (zones, dropped, state) = Default::default();
        Self { backend, finds_nan, zones, dropped, state, _watch: Watch::new() }
    }

    fn own_stream(&self, state: &mut State) -> Result<Arc<dyn StreamBackend>> {
        match &state.stream {
            Some(stream) => Ok(stream.clone()),
            None => Ok(state.stream.insert(self.backend.create_stream(0)?).clone()),
        }
    }

    /// Marks the guards of a new allocation from the pool, and poisons its contents.
    pub(crate) fn admit(&self, allocation: &Allocation) -> Result<()> {
        let zone = Zone { record: allocation.record().clone(), is_freed: false };
        let (ptr, bytes, mut state) = (allocation.ptr, allocation.bytes, self.state.lock());
        let stream = self.own_stream(&mut state)?;
        state.admitted += 1;
        state.admitted %= 126;
        // SAFETY: the pool made room for the guards, and no work uses a block that it lends.
        let marked = unsafe {
            Probe(&*stream).mark(zone.whole()).and_then(|()| {
                stream.fill(ptr, bytes, Fill::Byte(0xff))?;
                // Arithmetic passes a NaN on unchanged, so poison from one buffer would not show in
                // another unless the two differed.
                match self.finds_nan && bytes >= 4 {
                    true => stream.fill(ptr, bytes & !3, Fill::Word(u32::MAX - state.admitted)),
                    false => Ok(()),
                }
            })
        };
        marked.and(stream.synchronize())?;
        self.zones.lock().insert(zone.whole().start, zone);
        Ok(())
    }

    /// Takes the block of a dropped buffer.
    pub(crate) fn bury(&self, block: Block, stamps: Stamps) {
        self.dropped.lock().push((block, stamps));
    }

    /// Whether some dropped buffer waits for its work.
    pub(crate) fn is_expecting(&self) -> bool {
        !self.dropped.lock().is_empty()
    }

    /// The blocks that still wait for their work, when the device closes.
    pub(crate) fn take_dropped(&self) -> Vec<(Block, Stamps)> {
        std::mem::take(&mut *self.dropped.lock())
    }

    /// Poisons the dropped buffers whose work has ended, and returns the blocks that leave quarantine.
    pub(crate) fn sweep(&self, keep: Keep) -> Vec<Block> {
        let (mut state, mut free) = (self.state.lock(), Vec::new());
        let is_idle = |(_, stamps): &mut (Block, Stamps)| stamps.ends().all(|end| end.poll());
        let idle: Vec<_> = self.dropped.lock().extract_if(.., is_idle).collect();
        for (block, _) in idle {
            let Some(mut zone) = self.zone(block.ptr()) else {
                free.push(block);
                continue;
            };
            zone.is_freed = true;
            self.examine(&mut state, &zone, &zone.guards(), "a guard zone");
            let marked = self.own_stream(&mut state).and_then(|stream| {
                // SAFETY: the block is ours, and its work has ended.
                unsafe { Probe(&*stream).mark(zone.whole()) }.and(stream.synchronize())
            });
            if marked.is_ok() {
                self.zones.lock().insert(zone.whole().start, zone.clone());
                state.quarantine.push_back((block, zone));
            } else {
                // The device has failed, and its streams tell of that.
                self.zones.lock().remove(&zone.whole().start);
                free.push(block);
            }
        }
        while let Some((block, zone)) = state.overflow(keep) {
            self.examine(&mut state, &zone, &[zone.whole()], "freed memory");
            self.zones.lock().remove(&zone.whole().start);
            free.push(block);
        }
        free
    }

    /// Looks for lost marks at a time when no operation can be blamed for them.
    fn examine(&self, state: &mut State, zone: &Zone, ranges: &[Range<DevicePtr>], what: &str) {
        let Ok(stream) = self.own_stream(state) else { return };
        // SAFETY: the ranges lie in a block that the heap holds.
        let lost = |range: &Range<_>| unsafe { Probe(&*stream).unmarked(range.clone()) }.ok()?;
        if let Some(address) = ranges.iter().find_map(lost) {
            let error =
                finding(format!("something wrote to {what}, at {}", zone.describe(address)));
            log::error!("{error}");
            state.unowned.get_or_insert(error);
        }
    }

    /// Reports, once, the first finding that no operation could be blamed for.
    pub(crate) fn take_unowned(&self) -> Result<()> {
        self.state.lock().unowned.take().map_or(Ok(()), Err)
    }

    /// The first byte of recently freed memory that has been written, which is then repaired.
    pub(super) fn written_after_free(&self, probe: Probe<'_>) -> Result<Option<DevicePtr>> {
        for (_, zone) in &self.state.lock().quarantine {
            let whole = zone.whole();
            // SAFETY: a block stays allocated, and unused, while it is in quarantine.
            unsafe {
                let glance = whole.start..whole.end.min(whole.start.offset(GUARD + GLANCE));
                if let Some(address) = probe.unmarked(glance)? {
                    probe.mark(whole).and(probe.0.synchronize())?;
                    return Ok(Some(address));
                }
            }
        }
        Ok(None)
    }

    /// The buffer that holds an address, or whose guards do.
    pub(super) fn zone(&self, address: DevicePtr) -> Option<Zone> {
        let zones = self.zones.lock();
        let (_, zone) = zones.range(..=address).next_back()?;
        zone.whole().contains(&address).then(|| zone.clone())
    }
}

impl State {
    /// The oldest block, if the quarantine holds too much.
    fn overflow(&mut self, keep: Keep) -> Option<(Block, Zone)> {
        let older = self.quarantine.iter().rev().skip(1);
        let bytes: usize = older.map(|(_, zone)| zone.record.place.bytes).sum();
        let is_full = self.quarantine.len() > QUARANTINE.0 || bytes > QUARANTINE.1;
        if is_full || keep == Keep::Nothing { self.quarantine.pop_front() } else { None }
    }
}
