//! Batches of matrices of any element type in guarded memory, read and written as complex `f64`.

use fastrand::Rng;
use half::{bf16, f16};
pub(super) use num_complex::Complex64 as Value;

use super::{Guarded, pick};
use crate::{Format, Matrix, Triangle};

/// The types of the classic routines.
pub(super) const CLASSIC: [Format; 4] = [Format::F32, Format::F64, Format::C64, Format::C128];
pub(super) const NAN: Value = Value::new(f64::NAN, f64::NAN);

/// The spacing of the type's values just above 1.
pub(super) fn epsilon(format: Format) -> f64 {
    match format {
        Format::I8 | Format::I32 => 0.0,
        Format::F16 => f16::EPSILON.into(),
        Format::BF16 => bf16::EPSILON.into(),
        Format::F64 | Format::C128 => f64::EPSILON,
        _ => f32::EPSILON.into(),
    }
}

pub(super) fn random(format: Format, rng: &mut Rng) -> Value {
    match format.lane() {
        Format::I32 => f64::from(rng.i8(..)).into(),
        _ => Value::new(2.0 * rng.f64() - 1.0, 2.0 * rng.f64() - 1.0),
    }
}

/// A factor that is not zero, and that every type holds exactly.
pub(super) fn factor(format: Format, rng: &mut Rng) -> [f64; 2] {
    let real = if format.lane() == Format::I32 { -3.0 } else { -0.75 };
    let imaginary = if format.is_complex() { 1.25 } else { 0.0 };
    pick(rng, &[[1.0, 0.0], [real, 0.0], [real, imaginary]])
}

pub(super) fn value([real, imaginary]: [f64; 2]) -> Value {
    Value::new(real, imaginary)
}

pub(super) fn conjugate_if(conjugate: bool, x: Value) -> Value {
    if conjugate { x.conj() } else { x }
}

pub(super) fn within(triangle: Triangle, row: usize, col: usize) -> bool {
    if triangle == Triangle::Lower { col <= row } else { col >= row }
}

/// The sum of the terms, and of their sizes.
pub(super) fn sum(terms: impl IntoIterator<Item = Value>) -> (Value, f64) {
    terms.into_iter().fold((Value::ZERO, 0.0), |(x, size), term| (x + term, size + term.l1_norm()))
}

/// A bound on the error of a sum of `terms` terms, relative to their sizes. Roundings add up like a
/// random walk, and the reference has as many as a routine in `f64`.
pub(super) fn rounding(format: Format, terms: usize) -> f64 {
    (6.0 + (terms as f64).sqrt()) * epsilon(format.lane())
}

pub(super) struct Typed {
    format: Format,
    /// Batches, rows and columns.
    shape: [usize; 3],
    pub(super) strides: [usize; 3],
    data: Guarded,
    /// The bytes before the first element, by which the last one ends with the memory.
    start: usize,
}

impl Typed {
    /// Random elements, by rows, by columns or scattered. Every bit of the gaps is set, which is NaN.
    pub(super) fn new(format: Format, shape: [usize; 3], rng: &mut Rng) -> Typed {
        let (by_rows, by_columns) = ([2, 1, 0], [1, 2, 0]);
        let (order, first) = pick(
            rng,
            &[(by_rows, 1), (by_rows, 1), (by_columns, 1), (by_columns, 1), (by_rows, 2)],
        );
        let (mut strides, mut stride) = ([0; 3], first);
        for dimension in order {
            strides[dimension] = stride;
            stride = stride * shape[dimension] + if rng.bool() { 0 } else { rng.usize(..20) };
        }
        Typed::with_strides(format, shape, strides, rng)
    }

    pub(super) fn with_strides(
        format: Format,
        shape: [usize; 3],
        strides: [usize; 3],
        rng: &mut Rng,
    ) -> Typed {
        let span = (0..3).map(|d| shape[d].saturating_sub(1) * strides[d]).sum::<usize>() + 1;
        let bytes = if shape.contains(&0) { 0 } else { span * format.size() };
        let mut data = Guarded::nan(bytes.div_ceil(4), rng);
        data.fill(f32::from_bits(u32::MAX));
        let start = bytes.next_multiple_of(4) - bytes;
        let mut typed = Typed { format, shape, strides, data, start };
        typed.fill(|_, _| random(format, rng));
        typed
    }

    pub(super) fn matrix(&mut self) -> Matrix<*mut u8> {
        let [batch_stride, row_stride, col_stride] = self.strides;
        let ptr = self.data.as_mut_ptr().cast::<u8>().wrapping_add(self.start);
        Matrix { ptr, row_stride, col_stride, batch_stride }
    }

    pub(super) fn indices(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [batches, rows, cols] = self.shape;
        (0..batches * rows * cols).map(move |i| [i / cols / rows, i / cols % rows, i % cols])
    }

    fn offset(&self, index: [usize; 3]) -> usize {
        assert!((0..3).all(|d| index[d] < self.shape[d]));
        self.start + (0..3).map(|d| index[d] * self.strides[d]).sum::<usize>() * self.format.size()
    }

    pub(super) fn get(&self, index: [usize; 3]) -> Value {
        // SAFETY: an element of this type lies there.
        unsafe {
            let at = self.data.as_ptr().byte_add(self.offset(index));
            match self.format {
                Format::I8 => f64::from(*at.cast::<i8>()).into(),
                Format::I32 => f64::from(*at.cast::<i32>()).into(),
                Format::F16 => f64::from(*at.cast::<f16>()).into(),
                Format::BF16 | Format::BF16Pairs => f64::from(*at.cast::<bf16>()).into(),
                Format::F32 | Format::F32AsF64 => f64::from(*at).into(),
                Format::F64 => Value::from(*at.cast::<f64>()),
                Format::C64 | Format::C64AsC128 => value((*at.cast::<[f32; 2]>()).map(f64::from)),
                Format::C128 => *at.cast(),
            }
        }
    }

    /// Stores the nearest value. A real type takes the real part.
    pub(super) fn set(&mut self, index: [usize; 3], x: Value) {
        let offset = self.offset(index);
        // SAFETY: as for `get`.
        unsafe {
            let at = self.data.as_mut_ptr().byte_add(offset);
            match self.format {
                Format::I8 => *at.cast() = x.re as i8,
                Format::I32 => *at.cast() = x.re as i32,
                Format::F16 => *at.cast() = f16::from_f64(x.re),
                Format::BF16 | Format::BF16Pairs => *at.cast() = bf16::from_f64(x.re),
                Format::F32 | Format::F32AsF64 => *at = x.re as f32,
                Format::F64 => *at.cast() = x.re,
                Format::C64 | Format::C64AsC128 => *at.cast() = [x.re as f32, x.im as f32],
                Format::C128 => *at.cast() = x,
            }
        }
    }

    /// Replaces each element with `f(index, element)`.
    pub(super) fn fill(&mut self, mut f: impl FnMut([usize; 3], Value) -> Value) {
        self.indices().for_each(|index| self.set(index, f(index, self.get(index))));
    }

    /// The elements as they are now, by index.
    pub(super) fn values(&self) -> impl Fn([usize; 3]) -> Value + use<> {
        let ([_, rows, cols], all) =
            (self.shape, Vec::from_iter(self.indices().map(|i| self.get(i))));
        move |[batch, row, col]| all[(batch * rows + row) * cols + col]
    }

    /// All of the memory, with zeros for the elements that a routine may change.
    pub(super) fn rest(&self, may_change: impl Fn([usize; 3]) -> bool) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.data.iter().flat_map(|x| x.to_ne_bytes()).collect();
        for index in self.indices().filter(|&index| may_change(index)) {
            bytes[self.offset(index)..][..self.format.size()].fill(0);
        }
        bytes
    }
}
