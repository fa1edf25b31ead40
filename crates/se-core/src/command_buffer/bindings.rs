//! The checks on a submission's parameters, and the memory that it then touches.

use std::ptr::NonNull;

use super::node::{Recorded, key};
use super::placeholder;
use crate::memory::Allocation;
use crate::order::{Access, Span, StampLock, Touch};
use crate::{Args, Error, Result, Stream};

/// Lists that are filled anew for each submission.
#[derive(Default)]
pub(super) struct Bindings {
    /// Each parameter's allocation, start and number.
    sorted: Vec<(usize, usize, usize)>,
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
        self.sorted.clear();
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
            self.sorted.push((key(used.allocation), used.span.start, number));
        }
        self.check_apart(recorded, args)
    }

    fn check_apart(&mut self, recorded: &Recorded, args: &Args<'_>) -> Result<()> {
        self.sorted.sort_unstable();
        for group in self.sorted.chunk_by(|a, b| a.0 == b.0) {
            // The furthest end so far, and whose it is: of any parameter, and of a written one.
            let (mut any, mut written) = ((0, 0), (0, 0));
            for &(_, start, number) in group {
                let is_written = recorded.parameters[number].is_written;
                let (end, other) = if is_written { any } else { written };
                if start < end {
                    let (first, second) = (other.min(number), other.max(number));
                    let message =
                        format!("parameters {first} and {second} overlap, and one is written");
                    return Err(Error::invalid(message));
                }
                let own = (args.uses[number].span.end, number);
                (any, written) =
                    (any.max(own), if is_written { written.max(own) } else { written });
            }
        }
        Ok(())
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
