//! The memory that a program declares, and ranges of it.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use se_core::{DType, Error, Result};

use crate::Tensor;
use crate::tensor::Form;

/// Where an allocation's memory comes from, and what a program may do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Each run supplies it, and only reads it.
    Parameter,
    /// Each run supplies it, to be written.
    Result,
    /// Each run supplies it, to be read and written: weights that are trained, or a cache.
    State,
    /// The program supplies it, and only reads it.
    Constant,
    /// It lives for one run, and reads as zero until it is written.
    Temporary,
    /// A temporary in pinned host memory, on a device that has that.
    HostTemporary,
}

type Load = dyn Fn() -> Result<Tensor> + Send + Sync;

#[derive(Clone)]
enum Contents {
    None,
    Held(Arc<Tensor>),
    Loaded(Arc<Load>),
}

/// One named array of a program.
#[derive(Clone)]
pub struct Allocation {
    name: String,
    role: Role,
    dtype: DType,
    shape: Vec<usize>,
    contents: Contents,
}

/// Bytes of one allocation: the operand of a thunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    allocation: usize,
    offset: usize,
    size: usize,
}

impl Role {
    /// Whether each run supplies such an allocation.
    pub fn is_argument(self) -> bool {
        matches!(self, Self::Parameter | Self::Result | Self::State)
    }

    /// Whether a program may write such an allocation.
    pub fn is_writable(self) -> bool {
        !matches!(self, Self::Parameter | Self::Constant)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parameter => "parameter",
            Self::Result => "result",
            Self::State => "state",
            Self::Constant => "constant",
            Self::Temporary => "temporary",
            Self::HostTemporary => "host temporary",
        })
    }
}

impl Allocation {
    /// Any but a constant, which needs its contents.
    pub fn new(name: impl Into<String>, role: Role, dtype: DType, shape: &[usize]) -> Self {
        Self { name: name.into(), role, dtype, shape: shape.to_vec(), contents: Contents::None }
    }

    /// A constant whose contents the program holds.
    pub fn constant(name: impl Into<String>, contents: Tensor) -> Self {
        let constant = Self::new(name, Role::Constant, contents.dtype(), contents.shape());
        Self { contents: Contents::Held(Arc::new(contents)), ..constant }
    }

    /// A constant that `load` gives whenever a device needs it, so that large weights are not kept
    /// on the host as well.
    pub fn loaded_constant(
        name: impl Into<String>,
        dtype: DType,
        shape: &[usize],
        load: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        let constant = Self::new(name, Role::Constant, dtype, shape);
        Self { contents: Contents::Loaded(Arc::new(load)), ..constant }
    }

    /// Its name, which no other allocation of its program has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its memory comes from.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The element type. A thunk may read its bytes as another.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its size. One that overflows, which no program accepts, is `usize::MAX`.
    pub fn size_in_bytes(&self) -> usize {
        self.form().bytes().unwrap_or(usize::MAX)
    }

    /// A constant's contents.
    pub fn contents(&self) -> Result<Cow<'_, Tensor>> {
        let tensor = match &self.contents {
            Contents::Held(tensor) => Cow::Borrowed(&**tensor),
            Contents::Loaded(load) => Cow::Owned(load()?),
            Contents::None => return Err(Error::invalid(format!("{self:?} has no contents"))),
        };
        if tensor.form() != self.form() {
            return Err(Error::invalid(format!("{self:?} was given {tensor:?}")));
        }
        Ok(tensor)
    }

    pub(crate) fn has_contents(&self) -> bool {
        !matches!(self.contents, Contents::None)
    }

    pub(crate) fn form(&self) -> Form<'_> {
        Form(self.dtype, &self.shape)
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?} ({})", self.role, self.name, self.form())
    }
}

impl Region {
    /// `size` bytes from `offset`, in the allocation with this index.
    pub fn new(allocation: usize, offset: usize, size: usize) -> Self {
        Self { allocation, offset, size }
    }

    /// The allocation's index in its program.
    pub fn allocation(&self) -> usize {
        self.allocation
    }

    /// Where it starts, in bytes.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// A range of its bytes.
    pub fn bytes(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.elements(DType::U8, range)
    }

    /// A range of its elements, taken to be of `dtype`.
    pub fn elements(self, dtype: DType, range: impl RangeBounds<usize>) -> Result<Self> {
        let (size, len) = (dtype.size(), self.size / dtype.size());
        let edge = |bound: Bound<&usize>, is_end: bool| match bound {
            Bound::Included(&at) => at as u128 + u128::from(is_end),
            Bound::Excluded(&at) => at as u128 + u128::from(!is_end),
            Bound::Unbounded => u128::from(is_end) * len as u128,
        };
        let (start, end) = (edge(range.start_bound(), false), edge(range.end_bound(), true));
        if start > end || end > len as u128 {
            return Err(Error::invalid(format!("{start}..{end} is not within {len} of {dtype}")));
        }
        let offset = self.offset.saturating_add(start as usize * size);
        Ok(Self { offset, size: (end - start) as usize * size, ..self })
    }

    /// Whether the two share a byte.
    pub fn overlaps(self, other: Self) -> bool {
        let (a, b) = (self.range(), other.range());
        self.allocation == other.allocation && a.start.max(b.start) < a.end.min(b.end)
    }

    /// The elements of `dtype` that fill it. An error calls it `name`.
    pub(crate) fn count(self, name: &str, dtype: DType) -> Result<usize> {
        if !self.size.is_multiple_of(dtype.size()) {
            let message = format!("{name} has {} bytes, not whole elements of {dtype}", self.size);
            return Err(Error::invalid(message));
        }
        Ok(self.size / dtype.size())
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.size)
    }
}
