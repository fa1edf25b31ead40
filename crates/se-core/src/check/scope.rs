//! The memory that one operation may touch, and words for an address in or near it.

use std::fmt;
use std::ops::Range;

use super::Heap;
use crate::backend::{RawArg, RawArgs};
use crate::command::Slot;
use crate::device::Device;
use crate::kernel::Signature;
use crate::memory::DevicePtr;
use crate::order::Access;
use crate::{Args, DType};

/// The address of the null argument that comes before declared memory. A user's null has none.
const SEPARATOR: DevicePtr = DevicePtr::new(1);

/// `args`, followed by the memory that it declares without passing it. A back end sees only
/// arguments, so this is how that reaches a checked stream, which takes it off again. `None` unless
/// the device is checked.
#[cold]
pub(crate) fn with_declared<'a>(device: &Device, args: &Args<'a>) -> Option<Args<'a>> {
    device.pool.heap()?;
    let mut slots = args.slots.clone();
    slots.push(Slot::NULL.moved_to(SEPARATOR));
    for used in &args.uses {
        let (ptr, bytes) =
            (used.allocation.ptr.offset(used.span.start), used.span.end - used.span.start);
        let writes = used.access != Access::Read;
        let is_passed =
            |arg: RawArg<'_>| (arg.ptr(), arg.size(), arg.is_writable()) == (ptr, bytes, writes);
        if !args.raw().iter().any(is_passed) {
            slots.push(Slot::buffer(ptr, bytes, None, writes));
        }
    }
    Some(Args { slots, uses: args.uses.clone() })
}

/// Undoes [`with_declared`], which a launch from within a host step has not been through.
fn split(all: RawArgs<'_>) -> (RawArgs<'_>, Option<RawArgs<'_>>) {
    let mut rest = all;
    while let Some(arg) = rest.take() {
        if arg.is_null() && arg.ptr() == SEPARATOR {
            return (RawArgs(&all.0[..all.0.len() - rest.0.len() - 1]), Some(rest));
        }
    }
    (all, None)
}

/// A buffer of an operation.
pub(super) struct Operand {
    /// What a report calls it, with its number.
    name: (&'static str, usize),
    pub(super) range: Range<DevicePtr>,
    pub(super) is_writable: bool,
    pub(super) dtype: Option<DType>,
}

impl Operand {
    pub(super) fn bytes(&self) -> usize {
        (self.range.end.address() - self.range.start.address()) as usize
    }

    /// 0 within it.
    fn distance(&self, address: DevicePtr) -> u64 {
        let (start, end, at) =
            (self.range.start.address(), self.range.end.address(), address.address());
        start.saturating_sub(at).max(at.saturating_add(1).saturating_sub(end))
    }
}

/// The memory that a checked launch may touch, for a back end that can watch each access.
pub struct Scope<'a> {
    heap: &'a Heap,
    pub(super) args: RawArgs<'a>,
    /// The writable ones first.
    pub(super) operands: Vec<Operand>,
    is_complete: bool,
}

impl<'a> Scope<'a> {
    /// A signature tells the type of a buffer that is passed as bytes.
    pub(super) fn new(heap: &'a Heap, all: RawArgs<'a>, signature: Option<&Signature>) -> Self {
        let (args, declared) = split(all);
        let wanted = |index: usize| signature?.parameters().get(index)?.dtype();
        let passed = args.iter().enumerate().map(|(i, arg)| (("argument", i), arg, wanted(i)));
        let is_complete = declared.is_some();
        let declared = declared
            .unwrap_or(RawArgs(&[]))
            .iter()
            .enumerate()
            .map(|(i, arg)| (("declared range", i), arg, None));
        let buffers =
            passed.chain(declared).filter(|(_, arg, _)| arg.is_pointer() && !arg.is_null());
        let operand = |(name, arg, wanted): (_, RawArg<'_>, Option<DType>)| Operand {
            name,
            range: arg.ptr()..arg.ptr().offset(arg.size()),
            is_writable: arg.is_writable(),
            dtype: wanted.or(arg.dtype()),
        };
        let mut operands: Vec<_> = buffers.map(operand).collect();
        operands.sort_by_key(|operand| !operand.is_writable);
        Self { heap, args, operands, is_complete }
    }

    /// Each range that the launch passes or declares, and whether it may be written. They may
    /// overlap, and the writable ones come first.
    pub fn ranges(&self) -> impl Iterator<Item = (Range<DevicePtr>, bool)> {
        self.operands.iter().map(|operand| (operand.range.clone(), operand.is_writable))
    }

    /// Whether the launch may touch no other buffer. That is not known of one that a host step
    /// gives straight to the back end.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Words for an address, such as `offset 256 (element 64) of argument 1 ("y", 256 bytes)`.
    pub fn describe(&self, address: DevicePtr) -> String {
        let nearest = self.operands.iter().min_by_key(|operand| operand.distance(address));
        let is_inside = nearest.is_some_and(|operand| operand.distance(address) == 0);
        let zone = self.heap.zone(address).filter(|zone| {
            !is_inside && !self.operands.iter().any(|own| zone.whole().contains(&own.range.start))
        });
        match (zone, nearest) {
            (Some(zone), _) if zone.is_freed => zone.describe(address),
            (Some(zone), Some(nearest)) => {
                format!("{}, which is {}", self.within(nearest, address), zone.describe(address))
            }
            (Some(zone), None) => zone.describe(address),
            (None, Some(nearest)) if address.address() >> 16 > 0 || nearest.range.is_empty() => {
                self.within(nearest, address)
            }
            (None, _) => {
                let null = self
                    .args
                    .iter()
                    .position(RawArg::is_null)
                    .filter(|_| address.address() >> 16 == 0);
                null.map_or(format!("address {address:?}"), |index| {
                    format!("address {address:?}, and argument {index} is null")
                })
            }
        }
    }

    /// Words for the element of `operand` that holds an address, or would if it were longer.
    pub(super) fn within(&self, operand: &Operand, address: DevicePtr) -> String {
        let offset = address.address().wrapping_sub(operand.range.start.address()) as i64;
        let place = match operand.dtype.map_or(1, DType::size) as i64 {
            1 => format!("offset {offset}"),
            size => {
                let element = offset.div_euclid(size);
                format!("offset {} (element {element})", element * size)
            }
        };
        let label = self.heap.zone(operand.range.start).and_then(|zone| zone.record.label());
        let label = label.map(|label| format!("{label:?}, ")).unwrap_or_default();
        let (kind, number) = operand.name;
        format!("{place} of {kind} {number} ({label}{} bytes)", operand.bytes())
    }

    /// The parts of a read-only operand that no other lets the operation write, as offsets.
    pub(super) fn frozen_parts(&self, operand: &Operand) -> Vec<Range<usize>> {
        let offset = |at: DevicePtr| {
            (at.clamp(operand.range.start, operand.range.end).address()
                - operand.range.start.address()) as usize
        };
        let writable = self.operands.iter().filter(|other| other.is_writable);
        let mut holes: Vec<_> =
            writable.map(|it| offset(it.range.start)..offset(it.range.end)).collect();
        holes.retain(|hole| !hole.is_empty());
        holes.sort_by_key(|hole| hole.start);
        let (mut parts, mut start) = (Vec::new(), 0);
        for hole in holes {
            parts.push(start..hole.start);
            start = start.max(hole.end);
        }
        parts.push(start..operand.bytes());
        parts.retain(|part| !part.is_empty());
        parts
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.args).finish()
    }
}
