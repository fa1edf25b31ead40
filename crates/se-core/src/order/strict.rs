//! Strict order: which work of other streams a program has ordered a stream after, by hand.
//!
//! Work that merely happens to be complete does not count, so the verdict does not depend on timing.
//! It counts once the host has *seen* it complete, or the stream has waited for it, directly or
//! through other streams.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Dependency, Point, Timeline};
use crate::sync::Mutex;
use crate::trace::Watch;

/// Beyond this many waits that the host has not seen end, it is taken to have seen those that have.
const MOST_WAITS: usize = 1024;

/// For each other stream, the last command that comes before.
type Past = Vec<(Weak<Timeline>, u64)>;

/// What a stream of a strict device keeps.
pub(super) struct Ledger {
    /// Whether waits are inserted for it, and for its work, all the same.
    is_exempt: bool,
    seen: AtomicU64,
    /// The commands that waited, in order, each with all that it comes after.
    waits: Mutex<VecDeque<(u64, Past)>>,
    _watch: Watch,
}

impl Ledger {
    fn past(&self, seq: u64) -> Past {
        let waits = self.waits.lock();
        let latest = waits.partition_point(|wait| wait.0 <= seq).checked_sub(1);
        latest.map_or_else(Vec::new, |index| waits[index].1.clone())
    }
}

impl Timeline {
    /// Makes a new timeline one of a strict device.
    pub(crate) fn make_strict(&self, is_exempt: bool) {
        let (seen, waits) = Default::default();
        self.ledger
            .get_or_init(|| Box::new(Ledger { is_exempt, seen, waits, _watch: Watch::new() }));
    }

    pub(crate) fn is_on_strict_device(&self) -> bool {
        self.ledger.get().is_some()
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.strict().is_some()
    }

    #[inline]
    fn strict(&self) -> Option<&Ledger> {
        self.ledger.get().map(|ledger| &**ledger).filter(|ledger| !ledger.is_exempt)
    }

    /// The last command whose stamps may be forgotten.
    #[inline]
    pub(super) fn forgettable(&self) -> u64 {
        let seen = self.strict().map_or(u64::MAX, |ledger| ledger.seen.load(Ordering::Acquire));
        self.completed().min(seen)
    }

    /// Tells that the program knows command `seq` to be complete, and so all before it.
    #[inline]
    pub(crate) fn note_seen(&self, seq: u64) {
        if let Some(ledger) = self.ledger.get() {
            see(ledger, seq);
        }
    }

    /// Tells that command `seq` comes after `waits`. The queue's lock is held.
    pub(crate) fn note_order<'a>(&self, seq: u64, waits: impl Iterator<Item = &'a Dependency>) {
        let mut waits = waits.peekable();
        let Some(ledger) = self.ledger.get().filter(|_| waits.peek().is_some()) else { return };
        let mut past = ledger.past(seq);
        for Dependency { point, .. } in waits {
            past.push((Arc::downgrade(&point.timeline), point.seq));
            past.extend(point.timeline.ledger.get().iter().flat_map(|other| other.past(point.seq)));
        }
        past.retain(|entry| entry.0.strong_count() > 0);
        past.sort_unstable_by_key(|(timeline, seq)| (timeline.as_ptr(), std::cmp::Reverse(*seq)));
        past.dedup_by_key(|entry| entry.0.as_ptr());
        let mut waits = ledger.waits.lock();
        waits.push_back((seq, past));
        let crowded = (waits.len() > MOST_WAITS).then(|| waits[MOST_WAITS / 2].0);
        drop(waits);
        if let Some(middle) = crowded {
            see(ledger, middle.min(self.completed()));
        }
    }

    /// Whether strict order lets this stream's next command follow `point`.
    pub(crate) fn may_follow(&self, point: &Point) -> bool {
        let (Some(own), Some(other)) = (self.strict(), point.timeline.strict()) else {
            return true;
        };
        let is_before = |(timeline, seq): &(Weak<Timeline>, u64)| {
            timeline.as_ptr() == Arc::as_ptr(&point.timeline) && *seq >= point.seq
        };
        // Nobody can wait for a failed stream and go on.
        own.past(u64::MAX).iter().any(is_before)
            || other.seen.load(Ordering::Acquire) >= point.seq
            || point.timeline.has_failed()
    }
}

#[cold]
fn see(ledger: &Ledger, seq: u64) {
    for (other, seq) in ledger.past(seq) {
        if let Some(other) = other.upgrade().as_ref().and_then(|other| other.ledger.get()) {
            other.seen.fetch_max(seq, Ordering::AcqRel);
        }
    }
    ledger.seen.fetch_max(seq, Ordering::AcqRel);
    let mut waits = ledger.waits.lock();
    let over = waits.partition_point(|wait| wait.0 <= seq);
    waits.drain(..over);
}
