//! Labels, and the optional record of every live allocation.

use std::backtrace::Backtrace;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::{Allocation, Buffer, DevicePtr, MemorySpace, PointerInfo};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Executor, Pod, Result};

/// How many holders an out-of-memory error names.
const HOLDERS: usize = 5;
const INTRODUCTION: &str = "the largest holders are";

/// What is known about one allocation.
pub(crate) struct Record {
    pub(crate) place: PointerInfo,
    label: Mutex<Option<Arc<str>>>,
    backtrace: Backtrace,
    /// The ledger that lists it, and its key there.
    listing: Option<(Weak<Ledger>, u64)>,
    is_reported: AtomicBool,
}

/// An allocation's record. It has none until something asks, so most cost nothing.
#[derive(Default)]
pub(crate) struct Note(OnceLock<Arc<Record>>);

/// The live allocations of a device, oldest first.
#[derive(Default)]
pub(crate) struct Ledger {
    records: Mutex<BTreeMap<u64, Arc<Record>>>,
    keys: AtomicU64,
}

/// An allocation that was live when [`Executor::live_allocations`] was called. It prints as its
/// size, its label and the line that made it.
#[derive(Clone)]
pub struct LiveAllocation(Arc<Record>);

impl Record {
    fn new(of: &Allocation, backtrace: Backtrace, listing: Option<(Weak<Ledger>, u64)>) -> Self {
        let place = PointerInfo::new(of.space, of.ptr, of.bytes);
        Self { place, label: Mutex::default(), backtrace, listing, is_reported: false.into() }
    }

    pub(crate) fn label(&self) -> Option<Arc<str>> {
        self.label.lock().clone()
    }

    #[cold]
    fn unlist(&self) {
        if let Some((ledger, key)) = &self.listing
            && let Some(ledger) = ledger.upgrade()
        {
            ledger.records.lock().remove(key);
        }
    }
}

impl Drop for Note {
    #[inline]
    fn drop(&mut self) {
        if let Some(record) = self.0.get() {
            record.unlist();
        }
    }
}

impl Allocation {
    pub(crate) fn record(&self) -> &Arc<Record> {
        self.note.0.get_or_init(|| Arc::new(Record::new(self, Backtrace::disabled(), None)))
    }

    pub(crate) fn label(&self) -> Option<Arc<str>> {
        self.note.0.get()?.label()
    }
}

impl Ledger {
    /// Lists a new allocation, with the caller's backtrace, until it is dropped.
    pub(crate) fn enter(self: &Arc<Self>, allocation: &Allocation) {
        allocation.note.0.get_or_init(|| {
            let key = self.keys.fetch_add(1, Relaxed);
            let listing = Some((Arc::downgrade(self), key));
            let record = Arc::new(Record::new(allocation, Backtrace::force_capture(), listing));
            self.records.lock().insert(key, record.clone());
            record
        });
    }

    /// The largest first, and the oldest among equals.
    fn live(&self) -> Vec<LiveAllocation> {
        let mut live: Vec<_> = self.records.lock().values().cloned().map(LiveAllocation).collect();
        live.sort_by_key(|allocation| Reverse(allocation.size_in_bytes()));
        live
    }

    /// The live allocations that this has not given before.
    pub(super) fn unreported(&self) -> Vec<LiveAllocation> {
        let mut live = self.live();
        live.retain(|allocation| !allocation.0.is_reported.swap(true, Relaxed));
        live
    }

    /// Adds the largest holders of the memory that `space` draws on to an error. Buffers with one
    /// label count as one holder.
    pub(super) fn name_holders(&self, space: MemorySpace, error: Error) -> Error {
        let competes =
            |other: MemorySpace| other == space || other.is_on_device() && space.is_on_device();
        let mut labelled = BTreeMap::new();
        let mut holders = Vec::<(usize, usize, LiveAllocation)>::new();
        for allocation in self.live().into_iter().filter(|live| competes(live.space())) {
            let (next, bytes) = (holders.len(), allocation.size_in_bytes());
            let at =
                allocation.0.label().map_or(next, |name| *labelled.entry(name).or_insert(next));
            if at == next {
                holders.push((0, 0, allocation));
            }
            holders[at].0 += bytes;
            holders[at].1 += 1;
        }
        holders.sort_by_key(|holder| Reverse(holder.0));
        let name = |(bytes, count, first): &(usize, usize, LiveAllocation)| match first.label() {
            Some(label) if *count > 1 => format!("{bytes} bytes in {count} buffers {label:?}"),
            _ => first.to_string(),
        };
        let names: Vec<_> = holders.iter().take(HOLDERS).map(name).collect();
        // An allocator that builds on the pool has had them named already.
        match names.is_empty() || error.message().contains(INTRODUCTION) {
            true => error,
            false => error.adding(format_args!("{INTRODUCTION} {}", names.join(", "))),
        }
    }
}

impl LiveAllocation {
    /// Its size in bytes.
    pub fn size_in_bytes(&self) -> usize {
        self.0.place.bytes
    }

    /// Where it lives.
    pub fn space(&self) -> MemorySpace {
        self.0.place.space
    }

    /// Its first byte.
    pub fn device_ptr(&self) -> DevicePtr {
        self.0.place.base
    }

    /// The [label](Buffer::with_label) of its buffer.
    pub fn label(&self) -> Option<String> {
        self.0.label().as_deref().map(str::to_owned)
    }

    /// The calls that made it.
    pub fn backtrace(&self) -> &Backtrace {
        &self.0.backtrace
    }
}

/// The innermost caller outside this crate and the standard library: its line, or its name in a
/// build with no line tables. A backtrace shows its frames only as text.
fn origin(backtrace: &str) -> Option<&str> {
    let mut lines = backtrace.lines().map(str::trim).peekable();
    let mut is_past_us = false;
    while let Some(line) = lines.next() {
        let name = line.split_once(": ").map_or(line, |(_number, name)| name);
        let place = lines.next_if(|line| line.starts_with("at ")).map(|line| &line[3..]);
        let has = |parts: &[&str], text: &str| parts.iter().any(|part| text.contains(part));
        let in_crate = |prefix| name.trim_start_matches('<').starts_with(prefix);
        let is_ours = in_crate("se_core::") || place.is_some_and(|p| p.contains("se-core"));
        let is_standard = ["std::", "core::", "alloc::"].into_iter().any(in_crate)
            || place.is_some_and(|place| has(&["/rustc/", "/rustlib/"], place));
        if is_past_us && !is_ours && !is_standard {
            return Some(place.unwrap_or(name));
        }
        is_past_us |= is_ours;
    }
    None
}

impl fmt::Display for LiveAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.size_in_bytes())?;
        if self.space() != MemorySpace::Device {
            write!(f, " of {} memory", self.space())?;
        }
        if let Some(label) = self.0.label() {
            write!(f, " {label:?}")?;
        }
        origin(&self.backtrace().to_string()).map_or(Ok(()), |origin| write!(f, " from {origin}"))
    }
}

impl fmt::Debug for LiveAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LiveAllocation({self})")
    }
}

impl<T: Pod> Buffer<T> {
    /// Names its memory in traces, in the reports of [checked mode](crate::check), and in
    /// [allocation records](crate::DeviceOptions::with_allocation_records).
    #[must_use]
    pub fn with_label(self, label: impl Into<Arc<str>>) -> Self {
        *self.allocation.record().label.lock() = Some(label.into());
        self
    }

    /// The [label](Self::with_label) that it was given.
    pub fn label(&self) -> Option<String> {
        self.allocation.label().as_deref().map(str::to_owned)
    }
}

impl Executor {
    /// Every buffer that was allocated on this device and is still live, the largest first. It
    /// needs [allocation records](crate::DeviceOptions::with_allocation_records).
    pub fn live_allocations(&self) -> Result<Vec<LiveAllocation>> {
        self.device().pool.ledger().map(|ledger| ledger.live()).ok_or_else(|| {
            Error::new(ErrorKind::FailedPrecondition, "allocations are not being recorded")
                .with_help("set SE_ALLOCATIONS=1, or open the device `with_allocation_records`")
                .during("live_allocations", self.id())
        })
    }
}
