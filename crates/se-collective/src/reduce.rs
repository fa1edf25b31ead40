//! Reductions in host memory. They define the bits that the project's own plugins give.

use half::slice::HalfFloatSliceExt;
use se_core::{DType, Error, Pod, Result, bf16, f16};

use crate::Reduction;

/// The elements that are reduced at a time. They stay in the first-level cache.
const BLOCK: usize = 256;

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
    let zero = <T::Wide as se_core::Zeroable>::zeroed();
    let (mut total, mut spare) = ([zero; BLOCK], [zero; BLOCK]);
    for start in (0..count).step_by(BLOCK) {
        let (len, offset) = (BLOCK.min(count - start), start * size_of::<T>());
        let (total, spare) = (&mut total[..len], &mut spare[..len]);
        // SAFETY: the block lies within each operand, and all of it is read before any is written.
        unsafe {
            T::load(inputs[0].add(offset), total);
            for input in &inputs[1..] {
                let next = T::view(input.add(offset), spare);
                match reduction {
                    Reduction::Sum => combine(total, next, Number::sum),
                    Reduction::Product => combine(total, next, Number::product),
                    Reduction::Min => combine(total, next, Number::least),
                    Reduction::Max => combine(total, next, Number::greatest),
                }
            }
            T::store(total, outputs, offset);
        }
    }
}

/// # Safety
///
/// `next` is valid for as many elements as `total` has.
#[inline(always)]
unsafe fn combine<W: Number>(total: &mut [W], next: *const W, operation: impl Fn(W, W) -> W) {
    for (index, total) in total.iter_mut().enumerate() {
        // SAFETY: promised by the caller.
        *total = operation(*total, unsafe { next.add(index).read_unaligned() });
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

            unsafe fn load(input: *const u8, block: &mut [Self]) {
                // SAFETY: promised by the caller.
                unsafe { read(input, block) }
            }

            unsafe fn view(input: *const u8, _spare: &mut [Self]) -> *const Self {
                input.cast()
            }

            unsafe fn store(block: &[Self], outputs: &[*mut u8], offset: usize) {
                // SAFETY: promised by the caller.
                unsafe { write(block, outputs, offset) }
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

/// A type of elements in memory. Each method takes a block of at most [`BLOCK`] of them.
trait Stored: Pod {
    type Wide: Number;

    /// # Safety
    ///
    /// `input` is valid for as many elements as `block` has.
    unsafe fn load(input: *const u8, block: &mut [Self::Wide]);

    /// The block at `input`, which is converted into `spare` if need be.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    unsafe fn view(input: *const u8, spare: &mut [Self::Wide]) -> *const Self::Wide;

    /// # Safety
    ///
    /// From `offset`, each output is valid for as many elements as `block` has.
    unsafe fn store(block: &[Self::Wide], outputs: &[*mut u8], offset: usize);
}

macro_rules! halves {
    ($($ty:ty)*) => {$(
        impl Stored for $ty {
            type Wide = f32;

            unsafe fn load(input: *const u8, block: &mut [f32]) {
                let narrow = &mut [Self::ZERO; BLOCK][..block.len()];
                // SAFETY: promised by the caller.
                unsafe { read(input, narrow) };
                narrow.convert_to_f32_slice(block);
            }

            unsafe fn view(input: *const u8, spare: &mut [f32]) -> *const f32 {
                // SAFETY: promised by the caller.
                unsafe { Self::load(input, spare) };
                spare.as_ptr()
            }

            unsafe fn store(block: &[f32], outputs: &[*mut u8], offset: usize) {
                let narrow = &mut [Self::ZERO; BLOCK][..block.len()];
                narrow.convert_from_f32_slice(block);
                // SAFETY: promised by the caller.
                unsafe { write(narrow, outputs, offset) }
            }
        }
    )*};
}

halves!(f16 bf16);

/// # Safety
///
/// `input` is valid for as many bytes as `block` has.
#[inline(always)]
unsafe fn read<T: Pod>(input: *const u8, block: &mut [T]) {
    // SAFETY: promised by the caller.
    unsafe { input.copy_to_nonoverlapping(block.as_mut_ptr().cast(), size_of_val(block)) }
}

/// # Safety
///
/// From `offset`, each output is valid for as many bytes as `block` has.
#[inline(always)]
unsafe fn write<T: Pod>(block: &[T], outputs: &[*mut u8], offset: usize) {
    for output in outputs {
        // SAFETY: promised by the caller.
        unsafe {
            output.add(offset).copy_from_nonoverlapping(block.as_ptr().cast(), size_of_val(block))
        }
    }
}
