//! The reductions of collectives.

use crate::Type;

/// What is reduced. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// With its size in bytes.
    Signed(usize),
    /// With its size in bytes.
    Unsigned(usize),
    /// A real float, to which each partial result is rounded.
    Float(Type),
}

/// How two elements are combined. A minimum or a maximum drops a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Product,
    Maximum,
    Minimum,
    Average,
}

impl Element {
    /// The bytes of one.
    pub const fn size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) => size,
            Self::Float(float) => float.size(),
        }
    }
}

/// Reduces inputs of one length as a ring does: each part begins at another rank.
pub fn reduce(element: Element, reduction: Reduction, inputs: &[&[u8]]) -> Vec<u8> {
    let (size, ranks) = (element.size(), inputs.len());
    let mut output = vec![0; inputs[0].len()];
    let count = output.len() / size;
    for (index, place) in output.chunks_exact_mut(size).enumerate() {
        let first = index * ranks / count + 1;
        let terms =
            (first..first + ranks).map(|rank| &inputs[rank % ranks][index * size..][..size]);
        match element {
            Element::Float(float) => floats(float, reduction, terms, place),
            _ => integers(matches!(element, Element::Signed(_)), reduction, terms, place),
        }
    }
    output
}

fn floats<'a>(
    float: Type,
    reduction: Reduction,
    terms: impl ExactSizeIterator<Item = &'a [u8]>,
    place: &mut [u8],
) {
    let ranks = if reduction == Reduction::Average { terms.len() as f64 } else { 1.0 };
    let combine = |a: f64, b: f64| match reduction {
        Reduction::Sum | Reduction::Average => float.round((a + b).into()).re,
        Reduction::Product => float.round((a * b).into()).re,
        Reduction::Maximum => a.max(b),
        Reduction::Minimum => a.min(b),
    };
    // SAFETY: each term, and the place, has the size of the type.
    unsafe {
        let total = terms.map(|term| float.read(term.as_ptr() as usize).re).reduce(combine);
        float.write(place.as_mut_ptr() as usize, (total.unwrap_or_default() / ranks).into());
    }
}

fn integers<'a>(
    is_signed: bool,
    reduction: Reduction,
    terms: impl ExactSizeIterator<Item = &'a [u8]>,
    place: &mut [u8],
) {
    let ranks = if reduction == Reduction::Average { terms.len() as i128 } else { 1 };
    let widen = |term: &[u8]| {
        let is_negative = is_signed && term[term.len() - 1] >= 128;
        let mut bytes = [if is_negative { 255 } else { 0 }; 16];
        bytes[..term.len()].copy_from_slice(term);
        i128::from_le_bytes(bytes)
    };
    let total = terms.map(widen).reduce(|a, b| match reduction {
        Reduction::Sum | Reduction::Average => a + b,
        Reduction::Product => a.wrapping_mul(b),
        Reduction::Maximum => a.max(b),
        Reduction::Minimum => a.min(b),
    });
    place.copy_from_slice(&(total.unwrap_or_default() / ranks).to_le_bytes()[..place.len()]);
}
