//! The pool's books: segments from the back end, and their idle blocks by size class.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::memory::size_class::classify;
use crate::memory::{DevicePtr, MemorySpace, MemoryStats, PointerInfo};
use crate::order::{Point, Stamps, Timeline};

/// Small blocks share a segment of at most this size, and at most this many do.
const SLAB: (usize, usize) = (1 << 20, 128);
/// An allocation looks at this many blocks from each end of its class, whatever the class holds.
const LOOK: usize = 4;

pub(super) struct Need {
    pub(super) space: MemorySpace,
    pub(super) bytes: usize,
    pub(super) align: usize,
    /// The least room on each side, a multiple of 256.
    pub(super) guard: usize,
    /// The size of a block that holds `bytes` at that alignment, with that room.
    pub(super) padded: usize,
}

/// One allocation from the back end, cut into equal blocks.
pub(super) struct Segment {
    pub(super) space: MemorySpace,
    pub(super) base: DevicePtr,
    stride: usize,
    /// Where each block's buffer starts within it, and its size, which is 0 for an idle block.
    /// These change only under the pool's lock.
    slots: Box<[(AtomicUsize, AtomicUsize)]>,
    /// The blocks that are neither lent nor idle, but in quarantine.
    withheld: AtomicUsize,
}

impl Segment {
    pub(super) fn new(space: MemorySpace, base: DevicePtr, stride: usize, count: usize) -> Self {
        let slots = (0..count).map(|_| Default::default()).collect();
        Self { space, base, stride, slots, withheld: AtomicUsize::new(0) }
    }

    pub(super) fn bytes(&self) -> usize {
        self.stride * self.slots.len()
    }

    fn is_idle(&self) -> bool {
        self.withheld.load(Relaxed) == 0 && self.slots.iter().all(|slot| slot.1.load(Relaxed) == 0)
    }

    fn buffer(&self, index: usize) -> PointerInfo {
        let (offset, bytes) = &self.slots[index];
        let base = self.base.offset(index * self.stride + offset.load(Relaxed));
        PointerInfo::new(self.space, base, bytes.load(Relaxed))
    }
}

pub(crate) struct Block {
    segment: Arc<Segment>,
    index: usize,
}

impl Block {
    #[inline]
    pub(crate) fn ptr(&self) -> DevicePtr {
        self.segment.buffer(self.index).base
    }
}

#[derive(Default)]
struct Space {
    /// Idle blocks by class, the most recently dropped at the back.
    classes: Vec<VecDeque<(Block, Stamps)>>,
    stats: MemoryStats,
}

pub(super) struct Cache {
    spaces: [Space; MemorySpace::COUNT],
    segments: BTreeMap<DevicePtr, Arc<Segment>>,
    outside: BTreeMap<DevicePtr, PointerInfo>,
    limit: Option<usize>,
    /// Device memory on its way from or back to the back end. It counts against the limit.
    in_transit: usize,
}

impl Cache {
    pub(super) fn new(limit: Option<usize>) -> Self {
        let (spaces, segments, outside) = Default::default();
        Self { spaces, segments, outside, limit, in_transit: 0 }
    }

    fn class(&mut self, space: MemorySpace, bytes: usize) -> &mut VecDeque<(Block, Stamps)> {
        let (classes, class) = (&mut self.spaces[space as usize].classes, classify(bytes).0);
        if class >= classes.len() {
            classes.resize_with(class + 1, VecDeque::new);
        }
        &mut classes[class]
    }

    /// An idle block that `timeline` need not wait for. The newest are likeliest to be its own,
    /// and the oldest to be finished with; only a `thorough` search looks between them.
    #[inline]
    pub(super) fn take(
        &mut self,
        need: &Need,
        timeline: &Arc<Timeline>,
        thorough: bool,
    ) -> Option<(Block, Stamps)> {
        let idle = self.class(need.space, need.padded);
        let len = idle.len();
        let newest = if thorough { len } else { len.min(LOOK) };
        let found = (len - newest..len).rev().chain(0..LOOK.min(len - newest)).find(|&index| {
            let (block, stamps) = &mut idle[index];
            block.segment.stride >= need.padded && stamps.is_free_for(timeline)
        });
        let (block, stamps) = idle.remove(found?)?;
        Some((self.lend(block, need), stamps))
    }

    /// The work that keeps the oldest blocks of a class busy.
    pub(super) fn oldest_work(&mut self, need: &Need) -> Vec<Point> {
        let idle = self.class(need.space, need.padded);
        idle.iter().take(LOOK).flat_map(|(_, stamps)| stamps.ends()).collect()
    }

    #[inline]
    fn lend(&mut self, block: Block, need: &Need) -> Block {
        let Block { segment, index } = &block;
        let start = segment.base.offset(index * segment.stride + need.guard).address();
        let offset = start.wrapping_neg() & (need.align as u64 - 1);
        segment.slots[*index].0.store(need.guard + offset as usize, Relaxed);
        segment.slots[*index].1.store(need.bytes, Relaxed);
        let stats = &mut self.spaces[need.space as usize].stats;
        stats.in_use += need.bytes;
        stats.peak_in_use = stats.peak_in_use.max(stats.in_use);
        stats.allocations += 1;
        stats.largest = stats.largest.max(need.bytes);
        block
    }

    #[inline]
    pub(super) fn put(&mut self, block: Block, stamps: Stamps) {
        self.end_loan(&block);
        self.class(block.segment.space, block.segment.stride).push_back((block, stamps));
    }

    #[inline]
    fn end_loan(&mut self, block: &Block) {
        let (space, bytes) = (block.segment.space, &block.segment.slots[block.index].1);
        self.spaces[space as usize].stats.in_use -= bytes.load(Relaxed);
        bytes.store(0, Relaxed);
    }

    /// Counts a block as no longer in use, but keeps its segment until it is [restored](Self::restore).
    pub(super) fn withhold(&mut self, block: &Block) {
        self.end_loan(block);
        block.segment.withheld.fetch_add(1, Relaxed);
    }

    pub(super) fn restore(&mut self, block: Block, stamps: Stamps) {
        block.segment.withheld.fetch_sub(1, Relaxed);
        self.put(block, stamps);
    }

    fn limit_of(&self, space: MemorySpace) -> Option<usize> {
        self.limit.filter(|_| space.is_on_device())
    }

    fn on_device(&self, figure: impl Fn(&MemoryStats) -> usize) -> usize {
        let spaces = [MemorySpace::Device, MemorySpace::Collective];
        spaces.iter().map(|&space| figure(&self.spaces[space as usize].stats)).sum()
    }

    /// Whether it holds more than `slack`, and more of that is idle or on its way back than buffers
    /// have ever needed at once.
    pub(super) fn is_bloated(&self, space: MemorySpace, slack: usize) -> bool {
        let stats = &self.spaces[space as usize].stats;
        let in_transit = if space.is_on_device() { self.in_transit } else { 0 };
        let held = stats.reserved + in_transit;
        held > slack && held - stats.in_use > stats.peak_in_use
    }

    /// Whether the limit would allow it, were all idle memory given back.
    pub(super) fn could_fit(&self, need: &Need) -> bool {
        let in_use = self.on_device(|stats| stats.in_use);
        self.limit_of(need.space).is_none_or(|limit| in_use + need.padded <= limit)
    }

    /// Plans a new segment as (block size, blocks), and holds its room until [`settle`](Self::settle).
    pub(super) fn claim_room(&mut self, need: &Need, generous: bool) -> Option<(usize, usize)> {
        let limit = self.limit_of(need.space).unwrap_or(usize::MAX);
        let taken = self.on_device(|stats| stats.reserved) + self.in_transit;
        let room = if need.space.is_on_device() { limit.saturating_sub(taken) } else { limit };
        let largest = classify(need.padded).1;
        // Slabs are a small part of any limit, so that their idle blocks can't crowd it.
        let count = (SLAB.0.min(limit / 256) / largest).min(SLAB.1);
        let idle = self.class(need.space, need.padded);
        // A large block has the exact size, as weights want. Where the sizes in a class vary,
        // the next block is made to fit them all.
        let varies = idle.iter().rev().take(LOOK).any(|idle| idle.0.segment.stride < need.padded);
        // The blocks that were of no use go to the back, so that they can't hide the others.
        idle.rotate_left(LOOK.min(idle.len()));
        let plan = match generous {
            true if count > 1 => (largest, count),
            true if varies => (largest, 1),
            _ => (need.padded, 1),
        };
        if plan.0 * plan.1 > room {
            return None;
        }
        self.in_transit += if need.space.is_on_device() { plan.0 * plan.1 } else { 0 };
        Some(plan)
    }

    /// Ends a transit from or to the back end.
    pub(super) fn settle(&mut self, space: MemorySpace, bytes: usize) {
        self.in_transit -= if space.is_on_device() { bytes } else { 0 };
    }

    /// Takes in a new segment, and lends its first block.
    pub(super) fn add(&mut self, segment: Segment, need: &Need) -> Block {
        let segment = Arc::new(segment);
        let stats = &mut self.spaces[need.space as usize].stats;
        stats.reserved += segment.bytes();
        stats.peak_reserved = stats.peak_reserved.max(stats.reserved);
        let block = |index| Block { segment: segment.clone(), index };
        let rest = (1..segment.slots.len()).rev().map(|index| (block(index), Stamps::default()));
        self.class(need.space, segment.stride).extend(rest);
        self.segments.insert(segment.base, segment.clone());
        self.lend(block(0), need)
    }

    /// Removes the segments that have no live block, each with the work that still uses it. They
    /// are in transit until [`settle`](Self::settle).
    pub(super) fn remove_idle(&mut self) -> Vec<(Arc<Segment>, Vec<Point>)> {
        let mut removed = BTreeMap::new();
        self.segments.retain(|&base, segment| {
            !segment.is_idle() || removed.insert(base, (segment.clone(), Vec::new())).is_some()
        });
        for idle in self.spaces.iter_mut().flat_map(|space| &mut space.classes) {
            idle.retain(|(block, stamps)| {
                let entry = removed.get_mut(&block.segment.base);
                entry.map(|(_, work)| work.extend(stamps.ends())).is_none()
            });
        }
        for (segment, _) in removed.values() {
            self.spaces[segment.space as usize].stats.reserved -= segment.bytes();
            self.in_transit += if segment.space.is_on_device() { segment.bytes() } else { 0 };
        }
        removed.into_values().collect()
    }

    pub(super) fn stats(&self, space: MemorySpace) -> MemoryStats {
        MemoryStats { limit: self.limit_of(space), ..self.spaces[space as usize].stats }
    }

    pub(super) fn clear_stats(&mut self) {
        for Space { stats, .. } in &mut self.spaces {
            (stats.allocations, stats.largest) = (0, 0);
            (stats.peak_in_use, stats.peak_reserved) = (stats.in_use, stats.reserved);
        }
    }

    /// The live buffer at `ptr`. The outer `None` means that the address is none of our business.
    pub(super) fn locate(&self, ptr: DevicePtr) -> Option<Option<PointerInfo>> {
        let holds = |info: &PointerInfo| info.contains(ptr, 1);
        let outside = self.outside.range(..=ptr).next_back().map(|entry| *entry.1).filter(holds);
        outside.map(Some).or_else(|| {
            let (base, segment) = self.segments.range(..=ptr).next_back()?;
            let index = usize::try_from(ptr.address() - base.address()).ok()? / segment.stride;
            (index < segment.slots.len()).then(|| Some(segment.buffer(index)).filter(holds))
        })
    }

    pub(super) fn set_outside(&mut self, base: DevicePtr, info: Option<PointerInfo>) {
        match info {
            Some(info) => self.outside.insert(base, info),
            None => self.outside.remove(&base),
        };
    }
}
