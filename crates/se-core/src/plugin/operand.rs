//! The checks that every library makes on its operands.

use crate::{DType, Element, Error, Result, Slice, SliceMut, Stream};

/// One dimension of a strided operand: its size, and its stride in elements.
pub type Dimension = (usize, usize);

/// The elements from an operand's first to its last, or an error if that overflows.
pub fn extent(name: &str, dimensions: &[Dimension]) -> Result<usize> {
    if dimensions.iter().any(|&(size, _)| size == 0) {
        return Ok(0);
    }
    let add =
        |sum: usize, &(size, stride): &Dimension| sum.checked_add((size - 1).checked_mul(stride)?);
    let count = dimensions.iter().try_fold(1usize, |count, &(size, _)| count.checked_mul(size));
    count.and(dimensions.iter().try_fold(1, add)).ok_or_else(|| {
        Error::invalid(format!("{name} is too large to index: (size, stride) = {dimensions:?}"))
    })
}

/// Checks that no two elements of an output have one address. It tells whether they also leave
/// no gap.
pub fn check_output_layout<const N: usize>(name: &str, dimensions: [Dimension; N]) -> Result<bool> {
    let whole = extent(name, &dimensions)?;
    let mut sorted = dimensions;
    sorted.sort_unstable_by_key(|&(_, stride)| stride);
    let (mut inner, mut count) = (1, 1);
    for (size, stride) in sorted.into_iter().filter(|&(size, _)| size > 1 && whole > 0) {
        if stride < inner {
            return Err(Error::invalid(format!(
                "the elements of {name} overlap: a stride of {stride} steps over {inner} elements"
            )));
        }
        (inner, count) = (inner + (size - 1) * stride, count * size);
    }
    Ok(whole == 0 || count == whole)
}

/// The first `len` elements of an input, as bytes. It holds `dtype` elements, or their bytes, in
/// memory that `stream` can address.
#[inline]
pub fn input<'a, T: Element>(
    stream: &Stream,
    name: &str,
    slice: Slice<'a, T>,
    dtype: DType,
    len: usize,
) -> Result<Slice<'a, u8>> {
    stream.check_device(name, slice.allocation)?;
    if T::DTYPE != dtype && T::DTYPE != DType::U8 {
        return Err(Error::invalid(format!(
            "{name} holds {}, but the call is for {dtype}",
            T::DTYPE
        )));
    }
    let (ptr, has) = (slice.device_ptr(), slice.size_in_bytes());
    let Some(bytes) = len.checked_mul(dtype.size()).filter(|&bytes| bytes <= has) else {
        let has = has / dtype.size();
        return Err(Error::invalid(format!("{name} has {has} elements, but the call needs {len}")));
    };
    if len > 0 && !slice.is_aligned(dtype.align()) {
        return Err(Error::invalid(format!(
            "{name} is at {ptr:?}, which is not aligned for {dtype}"
        )));
    }
    slice.bytes().slice(..bytes)
}

/// Like [`input`], for an output.
#[inline]
pub fn output<'a, T: Element>(
    stream: &Stream,
    name: &str,
    slice: SliceMut<'a, T>,
    dtype: DType,
    len: usize,
) -> Result<SliceMut<'a, u8>> {
    input(stream, name, slice.into(), dtype, len).map(SliceMut::new)
}

/// Checks that an output overlaps none of the inputs.
#[inline]
pub fn check_disjoint(
    name: &str,
    output: &SliceMut<'_, u8>,
    inputs: &[(&str, Option<Slice<'_, u8>>)],
) -> Result<()> {
    match inputs.iter().find(|input| input.1.is_some_and(|input| input.overlaps(output.as_slice())))
    {
        None => Ok(()),
        Some((input, _)) => Err(Error::invalid(format!("the output {name} overlaps {input}"))
            .with_help("write to other memory: each counts from its first element to its last")),
    }
}

/// Checks that an output is the very same range as an input, or does not overlap it.
#[inline]
pub fn check_same_or_disjoint(
    name: &str,
    output: &SliceMut<'_, u8>,
    (input_name, input): (&str, Slice<'_, u8>),
) -> Result<()> {
    let same = input.device_ptr() == output.device_ptr() && input.len() == output.len();
    check_disjoint(name, output, &[(input_name, (!same).then_some(input))])
}
