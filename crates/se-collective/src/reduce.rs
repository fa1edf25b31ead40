//! Reductions in host memory. They define the bits that the project's own plugins give.

use half::slice::HalfFloatSliceExt;
use se_core::{DType, Error, Pod, Result, bf16, f16};

use crate::Reduction;

/// The elements that are reduced at a time. They fit in registers, so that the loads and stores of
/// all operands are in flight together.
const BLOCK: usize = 32;

/// Reduces `inputs`, each of which is as long as `output`, in host memory of any alignment.
///
/// Inputs are combined from the first to the last. Integers wrap. The half types are combined as
/// `f32`, and rounded once. A minimum or maximum is NaN if any input is, and of equal inputs (such
/// as the two zeros) it is the first.
pub fn reduce(
    dtype: DType,
    reduction: Reduction,
    inputs: &[&[u8]],
    output: &mut [u8],
) -> Result<()> {
    let (bytes, size) = (output.len(), dtype.size());
    if !bytes.is_multiple_of(size) {
        return Err(Error::invalid(format!(
            "the output has {bytes} bytes, but a {dtype} has {size}"
        )));
    }
    if let Some(other) = inputs.iter().map(|input| input.len()).find(|&len| len != bytes) {
        return Err(Error::invalid(format!("an input has {other} bytes, and the output {bytes}")));
    }
    let inputs: Vec<_> = inputs.iter().map(|input| input.as_ptr()).collect();
    // SAFETY: all are this long, and borrowed for the call.
    unsafe { reduce_raw(dtype, reduction, &inputs, &[output.as_mut_ptr()], bytes / size) }
}

/// Like [`reduce`], for `count` elements, into each of `outputs`, in one pass.
///
/// # Safety
///
/// Each pointer is valid for `count` elements, which nothing else writes, or reads of an output,
/// meanwhile. An output overlaps another operand only if it starts at the same address.
pub unsafe fn reduce_raw(
    dtype: DType,
    reduction: Reduction,
    inputs: &[*const u8],
    outputs: &[*mut u8],
    count: usize,
) -> Result<()> {
    if inputs.is_empty() {
        return Err(Error::invalid("a reduction needs an input"));
    }
    let reduce = match dtype {
        DType::U8 => reduce_as::<u8>,
        DType::I8 => reduce_as::<i8>,
        DType::U16 => reduce_as::<u16>,
        DType::I16 => reduce_as::<i16>,
        DType::U32 => reduce_as::<u32>,
        DType::I32 => reduce_as::<i32>,
        DType::U64 => reduce_as::<u64>,
        DType::I64 => reduce_as::<i64>,
        DType::F16 => reduce_as::<f16>,
        DType::BF16 => reduce_as::<bf16>,
        DType::F32 => reduce_as::<f32>,
        DType::F64 => reduce_as::<f64>,
        _ => return Err(Error::invalid(format!("it takes real and integer types, not {dtype}"))),
    };
    // SAFETY: promised by the caller.
    unsafe { reduce(reduction, inputs, outputs, count) };
    Ok(())
}

/// # Safety
///
/// As for [`reduce_raw`], and there is an input.
unsafe fn reduce_as<T: Stored>(
    reduction: Reduction,
    inputs: &[*const u8],
    outputs: &[*mut u8],
    count: usize,
) {
    let operands = (inputs, outputs);
    // SAFETY: promised by the caller.
    unsafe {
        match reduction {
            Reduction::Sum => reduce_by::<T>(Number::sum, operands, count),
            Reduction::Product => reduce_by::<T>(Number::product, operands, count),
            Reduction::Min => reduce_by::<T>(Number::least, operands, count),
            Reduction::Max => reduce_by::<T>(Number::greatest, operands, count),
        }
    }
}

type Operands<'a> = (&'a [*const u8], &'a [*mut u8]);

/// # Safety
///
/// As for [`reduce_as`].
unsafe fn reduce_by<T: Stored>(
    operation: impl Fn(T::Wide, T::Wide) -> T::Wide,
    operands: Operands<'_>,
    count: usize,
) {
    let blocks = count / BLOCK;
    // SAFETY: each block lies within `count`.
    unsafe {
        (0..blocks).for_each(|i| reduce_block::<T, BLOCK>(&operation, operands, i * BLOCK));
        (blocks * BLOCK..count).for_each(|i| reduce_block::<T, 1>(&operation, operands, i));
    }
}

/// Reads all of a block before it writes any, so an output may be an input.
///
/// # Safety
///
/// As for [`reduce_as`], for the `N` elements from `first`.
#[inline(always)]
unsafe fn reduce_block<T: Stored, const N: usize>(
    operation: &impl Fn(T::Wide, T::Wide) -> T::Wide,
    (inputs, outputs): Operands<'_>,
    first: usize,
) {
    // SAFETY: promised by the caller.
    let load = |input: *const u8| unsafe {
        input.cast::<T>().add(first).cast::<[T; N]>().read_unaligned()
    };
    let mut total = T::widen(load(inputs[0]));
    for &input in &inputs[1..] {
        let next = T::widen(load(input));
        for (total, &next) in total.iter_mut().zip(&next) {
            *total = operation(*total, next);
        }
    }
    let total = T::narrow(total);
    for output in outputs {
        // SAFETY: promised by the caller.
        unsafe { output.cast::<T>().add(first).cast::<[T; N]>().write_unaligned(total) };
    }
}

/// A type that elements are combined in.
trait Number: Pod {
    fn sum(self, next: Self) -> Self;
    fn product(self, next: Self) -> Self;
    fn least(self, next: Self) -> Self;
    fn greatest(self, next: Self) -> Self;
}

macro_rules! numbers {
    ($sum:path, $product:path, $is_nan:expr, $($ty:ty)*) => {$(
        impl Number for $ty {
            #[inline(always)]
            fn sum(self, next: Self) -> Self {
                $sum(self, next)
            }
            #[inline(always)]
            fn product(self, next: Self) -> Self {
                $product(self, next)
            }
            #[inline(always)]
            fn least(self, next: Self) -> Self {
                if (next < self) | $is_nan(next) { next } else { self }
            }
            #[inline(always)]
            fn greatest(self, next: Self) -> Self {
                if (next > self) | $is_nan(next) { next } else { self }
            }
        }

        impl Stored for $ty {
            type Wide = Self;

            #[inline(always)]
            fn widen<const N: usize>(block: [Self; N]) -> [Self; N] {
                block
            }
            #[inline(always)]
            fn narrow<const N: usize>(block: [Self; N]) -> [Self; N] {
                block
            }
        }
    )*};
}

numbers!(Self::wrapping_add, Self::wrapping_mul, never, u8 i8 u16 i16 u32 i32 u64 i64);
numbers!(std::ops::Add::add, std::ops::Mul::mul, Self::is_nan, f32 f64);

#[inline(always)]
fn never<T>(_: T) -> bool {
    false
}

/// A type of elements in memory.
trait Stored: Pod {
    type Wide: Number;

    fn widen<const N: usize>(block: [Self; N]) -> [Self::Wide; N];
    fn narrow<const N: usize>(block: [Self::Wide; N]) -> [Self; N];
}

macro_rules! halves {
    ($($ty:ty)*) => {$(
        impl Stored for $ty {
            type Wide = f32;

            #[inline]
            fn widen<const N: usize>(block: [Self; N]) -> [f32; N] {
                let mut wide = [0.0; N];
                block.convert_to_f32_slice(&mut wide);
                wide
            }
            #[inline]
            fn narrow<const N: usize>(block: [f32; N]) -> [Self; N] {
                let mut narrow = [Self::ZERO; N];
                narrow.convert_from_f32_slice(&block);
                narrow
            }
        }
    )*};
}

halves!(f16 bf16);
