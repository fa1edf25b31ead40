//! The checks on a submission's parameters, and the memory that it then touches.

use std::ptr::NonNull;

use super::node::{Recorded, key};
use super::{Hazards, placeholder};
use crate::memory::Allocation;
use crate::order::{Access, Span, StampLock, Touch};
use crate::{Args, Error, Result, Stream};

/// Lists that are filled anew for each submission.
#[derive(Default)]
pub(super) struct Bindings {
    /// Each parameter's, for [`Hazards::clash`].
    extents: Vec<(usize, u64, u64, bool, usize)>,
    touches: Vec<RawTouch>,
}

/// A touch with no lifetime, so that its list can be kept.
pub(super) struct RawTouch(NonNull<Allocation>, Span, Access);

// SAFETY: it is followed only during the call that made it.
unsafe impl Send for RawTouch {}

impl RawTouch {
    pub(super) fn as_use(&self) -> crate::command::Use<'_> {
        // SAFETY: `Bindings::touches` lends it for no longer than the allocation is borrowed.
        crate::command::Use { allocation: unsafe { self.0.as_ref() }, span: self.1, access: self.2 }
    }
}

impl Touch for RawTouch {
    #[inline]
    fn lock(&self) -> &StampLock {
        // SAFETY: `Bindings::touches` lends it for no longer than the allocation is borrowed.
        unsafe { &self.0.as_ref().stamps }
    }

    #[inline]
    fn span(&self) -> Span {
        self.1
    }

    #[inline]
    fn access(&self) -> Access {
        self.2
    }
}

impl Bindings {
    /// Checks that `args` fit the parameters, and keep all that was checked in recording true.
    pub(super) fn check(
        &mut self,
        stream: &Stream,
        recorded: &Recorded,
        args: &Args<'_>,
    ) -> Result<()> {
        let (wanted, given) = (recorded.parameters.len(), args.raw().iter().count());
        if given != wanted {
            let message = format!("{given} buffers were given for {wanted} parameters");
            return Err(Error::invalid(message));
        }
        if args.uses.len() != given || args.raw().iter().any(|a| !a.is_pointer() || a.is_null()) {
            return Err(Error::invalid(
                "a command buffer takes only buffers, one for each parameter",
            ));
        }
        self.extents.clear();
        for (number, (parameter, used)) in recorded.parameters.iter().zip(&args.uses).enumerate() {
            stream.check_device("a parameter", used.allocation)?;
            let refuse = |why: String| Err(Error::invalid(format!("parameter {number} {why}")));
            let (bytes, has) =
                (recorded.memory_of(parameter).bytes, used.span.end - used.span.start);
            if has != bytes {
                return refuse(format!("takes {bytes} bytes, but was given {has}"));
            }
            if bytes == 0 {
                continue;
            }
            if parameter.is_written && used.access == Access::Read {
                return refuse("is written, but was given to read".into());
            }
            if !used.allocation.is_aligned(used.span.start, parameter.alignment) {
                let address = used.allocation.ptr.offset(used.span.start);
                return refuse(format!(
                    "is at {address:?}, not at a multiple of {}",
                    parameter.alignment
                ));
            }
            if let Some(&held) = recorded.numbers.get(&key(used.allocation)) {
                let first = recorded.footprint.partition_point(|touch| touch.target < held);
                let mut touches =
                    recorded.footprint[first..].iter().take_while(|t| t.target == held);
                if touches.any(|touch| {
                    (parameter.is_written || touch.access != Access::Read)
                        && touch.span.start.max(used.span.start) < touch.span.end.min(used.span.end)
                }) {
                    return refuse(
                        "overlaps memory that the commands hold, and one is written".into(),
                    );
                }
            }
            let (start, end) = (used.span.start as u64, used.span.end as u64);
            self.extents.push((key(used.allocation), start, end, parameter.is_written, number));
        }
        Hazards::clash(&mut self.extents).map_or(Ok(()), |[first, second]| {
            let message = format!("parameters {first} and {second} overlap, and one is written");
            Err(Error::invalid(message))
        })
    }

    /// What a submission with these checked `args` touches.
    pub(super) fn touches<'a>(
        &'a mut self,
        recorded: &'a Recorded,
        args: &'a Args<'_>,
        turn: &'a Allocation,
    ) -> &'a [RawTouch] {
        self.touches.clear();
        self.touches.push(RawTouch(turn.into(), Span { start: 0, end: 1 }, Access::Overwrite));
        self.touches.extend(recorded.footprint.iter().map(|touch| {
            let memory = &*recorded.targets[touch.target].memory;
            let used = placeholder::parameter(memory.ptr).map(|number| &args.uses[number]);
            let (memory, offset) =
                used.map_or((memory, 0), |used| (used.allocation, used.span.start));
            let span = Span { start: touch.span.start + offset, end: touch.span.end + offset };
            RawTouch(memory.into(), span, touch.access)
        }));
        &self.touches
    }
}
