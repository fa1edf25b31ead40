//! Finding NaNs in bytes of any floating-point type.

use crate::{DType, bf16, f16};

/// The size of a number of `dtype`, or of a part of a complex one, and its test for NaN.
type Test = (usize, fn(&[u8]) -> bool);

fn test(dtype: Option<DType>) -> Option<Test> {
    use bytemuck::pod_read_unaligned as read;
    Some(match dtype? {
        DType::F16 => (2, |bytes| read::<f16>(bytes).is_nan()),
        DType::BF16 => (2, |bytes| read::<bf16>(bytes).is_nan()),
        DType::F32 | DType::C64 => (4, |bytes| read::<f32>(bytes).is_nan()),
        DType::F64 | DType::C128 => (8, |bytes| read::<f64>(bytes).is_nan()),
        _ => return None,
    })
}

/// Whether such elements can be NaN.
pub(super) fn is_possible(dtype: Option<DType>) -> bool {
    test(dtype).is_some()
}

/// The offset of the first NaN in `now` that `before` does not have in the same place. An empty
/// `before` has none.
pub(super) fn first_new(dtype: Option<DType>, before: &[u8], now: &[u8]) -> Option<usize> {
    let (size, is_nan) = test(dtype)?;
    let is_new = |at: usize, number| before.get(at..at + size) != Some(number);
    let mut numbers =
        now.chunks_exact(size).enumerate().map(|(index, bytes)| (index * size, bytes));
    numbers.find(|&(at, number)| is_nan(number) && is_new(at, number)).map(|(at, _)| at)
}
