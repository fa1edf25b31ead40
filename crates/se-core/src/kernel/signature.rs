//! A kernel's parameters, and whether a list of arguments matches them.

use std::fmt;

use crate::backend::{RawArg, RawArgs};
use crate::command::{Pattern, Slot};
use crate::{DType, Error, Pod, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// The form tells only the size, so a pointer matches if that is eight bytes.
    Opaque,
    Value,
    /// It may be null, and may alias another.
    Pointer {
        mutable: bool,
    },
    /// A Rust reference: never null, and if mutable aliased by no other argument.
    Slice {
        mutable: bool,
    },
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    kind: Kind,
    /// Of the value, or of one element.
    size: usize,
    align: usize,
    dtype: Option<DType>,
}

impl Parameter {
    /// A parameter of which only the size is known. It takes a value of that size or, if that is
    /// eight bytes, a buffer or null.
    pub fn opaque(size: usize) -> Self {
        Self { kind: Kind::Opaque, size, align: 1, dtype: None }
    }

    /// A value of `size` bytes.
    pub fn value(size: usize) -> Self {
        Self { kind: Kind::Value, ..Self::opaque(size) }
    }

    /// A pointer, which takes a buffer or null. Only one that is not `mutable` takes a read-only buffer.
    pub fn pointer(mutable: bool) -> Self {
        Self { kind: Kind::Pointer { mutable }, ..Self::opaque(1) }
    }

    pub(super) fn slice(mutable: bool) -> Self {
        Self { kind: Kind::Slice { mutable }, ..Self::opaque(1) }
    }

    /// Says that the value, or each element pointed to, is a `dtype`. Buffers of bytes still match.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { size: dtype.size(), align: dtype.align(), dtype: Some(dtype), ..self }
    }

    pub(super) fn of<T: Pod>(self) -> Self {
        const { assert!(size_of::<T>() > 0, "a parameter's type must have a size") };
        Self { size: size_of::<T>(), align: align_of::<T>(), dtype: DType::of::<T>(), ..self }
    }

    /// The bytes that it takes in a parameter block.
    pub fn size(&self) -> usize {
        if self.is_pointer() { 8 } else { self.size }
    }

    /// Whether it is known to be an address.
    pub fn is_pointer(&self) -> bool {
        matches!(self.kind, Kind::Pointer { .. } | Kind::Slice { .. })
    }

    /// What the address of a buffer must be a multiple of.
    pub(crate) fn alignment(&self) -> usize {
        self.align
    }

    /// The type of the value, or of each element pointed to.
    pub(crate) fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    pub(super) fn is_raw_pointer(&self) -> bool {
        matches!(self.kind, Kind::Pointer { .. })
    }

    fn takes_buffer(&self) -> bool {
        self.is_pointer() || self.kind == Kind::Opaque && self.size == 8
    }

    fn is_exclusive(&self) -> bool {
        self.kind == Kind::Slice { mutable: true }
    }

    /// Its usual argument, which [`accepts`](Self::accepts) would accept.
    fn usual(&self) -> Option<Pattern> {
        let Self { kind, size, align, dtype } = *self;
        match kind {
            _ if size as u64 > Slot::MAX_BYTES => None,
            Kind::Opaque if self.takes_buffer() => Some(Pattern::buffer(false, None, 1, 1)),
            Kind::Opaque | Kind::Value => Some(Pattern::value(dtype, size)),
            Kind::Pointer { mutable } => Some(Pattern::buffer(mutable, dtype, 1, align)),
            Kind::Slice { mutable } => {
                size.is_power_of_two().then(|| Pattern::buffer(mutable, dtype, size, align))
            }
        }
    }

    #[inline]
    fn accepts(&self, arg: RawArg<'_>) -> bool {
        let same_type = |or_bytes: bool| match (self.dtype, arg.dtype()) {
            (Some(wanted), Some(given)) => wanted == given || or_bytes && given == DType::U8,
            _ => true,
        };
        let buffer = |mutable: bool| {
            arg.is_pointer()
                && (arg.is_writable() || !mutable)
                && same_type(true)
                && (arg.size() == 0 || arg.ptr().address() & (self.align as u64 - 1) == 0)
        };
        match self.kind {
            Kind::Opaque => arg.bytes().len() == self.size,
            Kind::Value => !arg.is_pointer() && arg.size() == self.size && same_type(false),
            Kind::Pointer { mutable } => arg.is_null() || buffer(mutable),
            Kind::Slice { mutable } => {
                !arg.is_null() && buffer(mutable) && arg.size().is_multiple_of(self.size)
            }
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Kind::Pointer { mutable } | Kind::Slice { mutable }) = self.kind else {
            write!(f, "a value of {} bytes", self.size)?;
            return self.dtype.map_or(Ok(()), |dtype| write!(f, " ({dtype})"));
        };
        f.write_str(if mutable { "a writable buffer" } else { "a buffer" })?;
        match self.dtype {
            Some(dtype) => write!(f, " of whole, aligned {dtype} elements"),
            None if self.size > 1 => write!(f, " of whole, aligned {}-byte elements", self.size),
            None => Ok(()),
        }
    }
}

/// The parameters of a kernel, in order.
#[derive(Clone, PartialEq, Eq)]
pub struct Signature {
    parameters: Vec<Parameter>,
    usual: Option<Usual>,
}

/// The arguments of nearly every launch: no null, and no bytes in place of elements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Usual {
    slots: usize,
    /// Each argument, by its first slot.
    patterns: Vec<(usize, Pattern)>,
    /// The slots that must not overlap.
    disjoint: Vec<(usize, usize)>,
}

impl Usual {
    fn new(parameters: &[Parameter]) -> Option<Self> {
        let mut usual = Self::default();
        for parameter in parameters {
            let (pattern, at) = (parameter.usual()?, usual.slots);
            for (earlier, &(earlier_at, _)) in parameters.iter().zip(&usual.patterns) {
                let pair = [parameter, earlier];
                if pair.iter().all(|p| p.takes_buffer()) && pair.iter().any(|p| p.is_exclusive()) {
                    usual.disjoint.push((earlier_at, at));
                }
            }
            usual.patterns.push((at, pattern));
            usual.slots = at.checked_add(pattern.slots)?;
        }
        Some(usual)
    }

    #[inline]
    fn matches(&self, RawArgs(slots): RawArgs<'_>) -> bool {
        slots.len() == self.slots
            && self.patterns.iter().all(|(at, pattern)| pattern.matches(&slots[*at]))
            && !self.disjoint.iter().any(|&(a, b)| slots[a].overlaps(&slots[b]))
    }
}

impl Signature {
    /// The parameters.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Checks that `args` match.
    #[inline]
    pub fn check(&self, args: RawArgs<'_>) -> Result<()> {
        match &self.usual {
            Some(usual) if usual.matches(args) => Ok(()),
            _ => self.check_each(args),
        }
    }

    fn check_each(&self, args: RawArgs<'_>) -> Result<()> {
        let mut rest = args;
        for (index, parameter) in self.parameters.iter().enumerate() {
            let Some(arg) = rest.take().filter(|&arg| parameter.accepts(arg)) else {
                return Err(self.mismatch(args, index));
            };
            if parameter.is_exclusive() {
                check_exclusive(args, index, arg)?;
            }
        }
        rest.take().map_or(Ok(()), |_| Err(self.mismatch(args, self.parameters.len())))
    }

    #[cold]
    fn mismatch(&self, args: RawArgs<'_>, index: usize) -> Error {
        let (wanted, given) = (self.parameters.len(), args.iter().count());
        Error::invalid(match args.iter().zip(&self.parameters).nth(index) {
            Some((arg, parameter)) if wanted == given => {
                format!("argument {index} is {arg:?}, but the kernel takes {parameter}")
            }
            _ => format!("{given} arguments were given, but the kernel takes {wanted}"),
        })
    }
}

#[inline]
fn check_exclusive(args: RawArgs<'_>, index: usize, output: RawArg<'_>) -> Result<()> {
    let range = |arg: RawArg<'_>| (arg.ptr(), arg.ptr().offset(arg.size()));
    let (start, end) = range(output);
    let overlap = args.iter().enumerate().find(|&(other, arg)| {
        other != index && arg.is_pointer() && start.max(range(arg).0) < end.min(range(arg).1)
    });
    overlap.map_or(Ok(()), |(other, _)| {
        Err(Error::invalid(format!("argument {index} is an output, and overlaps argument {other}"))
            .with_help("pass the buffer once, as the output, and read it from there"))
    })
}

impl Default for Signature {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signature").field(&self.parameters).finish()
    }
}

impl FromIterator<Parameter> for Signature {
    fn from_iter<I: IntoIterator<Item = Parameter>>(parameters: I) -> Self {
        let parameters = Vec::from_iter(parameters);
        Self { usual: Usual::new(&parameters), parameters }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::DevicePtr;

    #[test]
    fn the_quick_check_accepts_nothing_that_the_full_one_refuses() {
        let shapes = [
            Parameter::slice(true),
            Parameter::slice(false),
            Parameter::pointer(true),
            Parameter::pointer(false),
            Parameter::value(0),
        ];
        let typed =
            shapes.map(|p| [p.of::<f32>(), p.of::<f64>(), p.of::<[f32; 4]>(), p.of::<[u8; 3]>()]);
        let choices =
            [typed.as_flattened(), &[Parameter::opaque(8), Parameter::opaque(4)]].concat();
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..50_000 {
            let parameters: Vec<_> =
                (0..rng.usize(1..=3)).map(|_| choices[rng.usize(..choices.len())]).collect();
            let mut slots = Vec::new();
            for wanted in &parameters {
                // Mostly the right sort of argument, so that many lists pass.
                let like =
                    if rng.u8(..6) == 0 { &choices[rng.usize(..choices.len())] } else { wanted };
                if rng.u8(..12) == 0 {
                    slots.push(Slot::NULL);
                } else if like.is_pointer() {
                    let ptr =
                        DevicePtr::new(256 + 8 * rng.u64(..12) + [0, 0, 0, 4, 1][rng.usize(..5)]);
                    let bytes = like.size * rng.usize(..4) + usize::from(rng.u8(..8) == 0);
                    slots.push(Slot::buffer(ptr, bytes, like.dtype, rng.u8(..4) > 0));
                } else {
                    Slot::value(&vec![rng.u8(..); like.size], 1, like.dtype, |slot| {
                        slots.push(slot)
                    });
                }
            }
            let (signature, args) = (Signature::from_iter(parameters), RawArgs(&slots));
            if signature.usual.as_ref().is_some_and(|usual| usual.matches(args)) {
                assert!(signature.check_each(args).is_ok(), "{signature:?} with {args:?}");
                accepted += 1;
            }
        }
        assert!(accepted > 5_000, "{accepted}");
    }
}
