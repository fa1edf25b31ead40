//! Argument lists, which also declare the memory that a command touches.

use std::fmt;

use smallvec::SmallVec;

use super::uses::Uses;
use super::{RawArgs, Slot, Use};
use crate::order::Access;
use crate::{DType, Pod, Slice, SliceMut};

/// The arguments of a launch or a library call, in order. It borrows its buffers only until its
/// last use, and may name one buffer several times.
///
/// ```
/// # fn example(x: se_core::Buffer<f32>, mut y: se_core::Buffer<f32>) {
/// let mut args = se_core::Args::new();
/// args.write(&mut y).read(&x).value(2.0f32);
/// assert_eq!(y.len(), x.len());
/// # }
/// ```
///
/// Only what may be written can be passed as written, so never a constant:
///
/// ```compile_fail,E0277
/// # fn example(table: &se_core::Constant<f32>) {
/// se_core::Args::new().write(table);
/// # }
/// ```
///
/// And a list can't outlive a buffer that it names:
///
/// ```compile_fail,E0505
/// # fn example(x: se_core::Buffer<f32>) {
/// let mut args = se_core::Args::new();
/// args.read(&x);
/// drop(x);
/// args.null();
/// # }
/// ```
#[derive(Default)]
pub struct Args<'a> {
    pub(crate) slots: SmallVec<[Slot; 40]>,
    pub(crate) uses: Uses<'a>,
}

impl<'a> Args<'a> {
    /// An empty list. It needs no heap memory for up to twelve buffers and forty arguments.
    #[inline]
    pub fn new() -> Self {
        Self { slots: SmallVec::new(), uses: Uses::new() }
    }

    /// Adds a buffer that is only read.
    #[inline]
    pub fn read<T: Pod>(&mut self, buffer: impl Into<Slice<'a, T>>) -> &mut Self {
        self.buffer(buffer.into(), Access::Read)
    }

    /// Adds a buffer that is only read, or a null pointer.
    #[inline]
    pub fn read_or_null<T: Pod>(&mut self, buffer: Option<Slice<'a, T>>) -> &mut Self {
        match buffer {
            Some(buffer) => self.read(buffer),
            None => self.null(),
        }
    }

    /// Adds a buffer that may be read and written.
    #[inline]
    pub fn write<T: Pod>(&mut self, buffer: impl Into<SliceMut<'a, T>>) -> &mut Self {
        self.buffer(buffer.into().into(), Access::Update)
    }

    /// Adds a buffer whose old contents don't matter, even if failed work left them unwritten.
    ///
    /// # Safety
    ///
    /// The command writes every byte of it, and reads none that it has not written.
    #[inline]
    pub unsafe fn overwrite<T: Pod>(&mut self, buffer: impl Into<SliceMut<'a, T>>) -> &mut Self {
        self.buffer(buffer.into().into(), Access::Overwrite)
    }

    /// Adds a null pointer.
    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.slots.push(Slot::NULL);
        self
    }

    /// Adds a value, at the size and alignment of its type.
    #[inline]
    pub fn value<T: Pod>(&mut self, value: T) -> &mut Self {
        let bytes = bytemuck::bytes_of(&value);
        Slot::value(bytes, align_of::<T>(), DType::of::<T>(), |slot| self.slots.push(slot));
        self
    }

    /// Adds a value whose type is known only at run time. `align` is rounded up to a power of
    /// two, of at most 256.
    pub fn value_bytes(&mut self, bytes: &[u8], align: usize) -> &mut Self {
        self.slots.reserve(bytes.len() / size_of::<Slot>() + 2);
        Slot::value(bytes, align.min(256).next_power_of_two(), None, |slot| self.slots.push(slot));
        self
    }

    /// Declares memory that a kernel reads without taking it as an argument, such as a module's
    /// symbol, so that the launch is ordered with other work on it.
    pub fn also_read<T: Pod>(&mut self, buffer: impl Into<Slice<'a, T>>) -> &mut Self {
        self.declare(buffer.into(), Access::Read)
    }

    /// Like [`also_read`](Self::also_read), for memory that the kernel may write.
    pub fn also_write<T: Pod>(&mut self, buffer: impl Into<SliceMut<'a, T>>) -> &mut Self {
        self.declare::<T>(buffer.into().into(), Access::Update)
    }

    /// The bytes of the buffer that was added as number `index`, counting only buffers.
    pub fn get(&self, index: usize) -> Option<Slice<'a, u8>> {
        let Use { allocation, span, .. } = *self.uses.get(index)?;
        Some(Slice::new(allocation, span.start, span.end - span.start))
    }

    /// Like [`get`](Self::get), if that buffer may be written.
    pub fn get_mut(&self, index: usize) -> Option<SliceMut<'a, u8>> {
        self.get(index).filter(|_| self.uses[index].access != Access::Read).map(SliceMut::new)
    }

    /// The arguments as a back end sees them.
    #[inline]
    pub fn raw(&self) -> RawArgs<'_> {
        RawArgs(&self.slots)
    }

    #[inline(always)]
    pub(crate) fn buffer<T: Pod>(&mut self, slice: Slice<'a, T>, access: Access) -> &mut Self {
        let (ptr, bytes) = (slice.device_ptr(), slice.size_in_bytes());
        self.slots.push(Slot::buffer(ptr, bytes, DType::of::<T>(), access != Access::Read));
        self.declare(slice, access)
    }

    #[inline]
    fn declare<T: Pod>(&mut self, slice: Slice<'a, T>, access: Access) -> &mut Self {
        self.uses.push(Use { allocation: slice.allocation, span: slice.span(), access });
        self
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().fmt(f)
    }
}
