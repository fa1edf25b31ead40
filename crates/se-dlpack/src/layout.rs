//! Shapes and strides, and the memory that they reach.

use std::ops::Range;

use se_core::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<isize>,
    /// The elements reached, counting from the one whose indices are all 0.
    pub(crate) reach: Range<isize>,
}

impl Layout {
    /// Without `strides` it is row-major with no gaps. All its sizes and distances fit an `isize`.
    pub(crate) fn new(shape: &[usize], strides: Option<&[isize]>) -> Result<Self> {
        let too_large = || Error::invalid(format!("the shape {shape:?} is too large to index"));
        let mut dense = vec![0; shape.len()];
        let mut count = 1isize;
        for (stride, &size) in dense.iter_mut().zip(shape).rev() {
            let size = isize::try_from(size.max(1)).map_err(|_| too_large())?;
            (*stride, count) = (count, count.checked_mul(size).ok_or_else(too_large)?);
        }
        let strides = strides.map_or(dense, <[isize]>::to_vec);
        if strides.len() != shape.len() {
            let message = format!("the strides {strides:?} are not one for each axis of {shape:?}");
            return Err(Error::invalid(message));
        }
        let reach = reach(shape, &strides).ok_or_else(|| {
            Error::invalid(format!("the strides {strides:?} of {shape:?} are too large to index"))
        })?;
        Ok(Self { shape: shape.to_vec(), strides, reach })
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).rev().filter(|axis| *axis.0 > 1);
        let follow = |count, (&size, &stride)| (stride == count).then(|| count * size as isize);
        self.reach.is_empty() || axes.try_fold(1, follow).is_some()
    }
}

fn reach(shape: &[usize], strides: &[isize]) -> Option<Range<isize>> {
    if shape.contains(&0) {
        return Some(0..0);
    }
    let mut reach = 0isize..1;
    for (&size, &stride) in shape.iter().zip(strides) {
        let side = if stride < 0 { &mut reach.start } else { &mut reach.end };
        *side = side.checked_add(stride.checked_mul(size as isize - 1)?)?;
    }
    reach.end.checked_sub(reach.start).map(|_| reach)
}
