//! BLAS calls in the vendors' terms: column-major operands and 32-bit sizes. No size is 0.

// Each library must spell all of these, so a new variant or field is meant to break its build.
#![allow(clippy::exhaustive_enums, clippy::exhaustive_structs)]

use std::ffi::c_int;
use std::hash::{Hash, Hasher};

use se_blas::MatrixLayout;
use se_core::memory::DevicePtr;
use se_core::{Complex64, DType, Error, Result};

use crate::library::narrow;

/// A factor in the host's memory, in the type that its routine computes in.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Scalar([u8; 16]);

impl Scalar {
    /// A real type takes the real part, which is also where a complex number starts.
    pub fn new(value: Complex64, dtype: DType) -> Self {
        let mut bytes = [0; 16];
        match dtype {
            DType::I32 => bytes[..4].copy_from_slice(&(value.re as i32).to_ne_bytes()),
            DType::F64 | DType::C128 => {
                bytes[..8].copy_from_slice(&value.re.to_ne_bytes());
                bytes[8..].copy_from_slice(&value.im.to_ne_bytes());
            }
            _ => {
                bytes[..4].copy_from_slice(&(value.re as f32).to_ne_bytes());
                bytes[4..8].copy_from_slice(&(value.im as f32).to_ne_bytes());
            }
        }
        Self(bytes)
    }

    /// Its address, for as long as it is borrowed.
    pub fn as_ptr<T>(&self) -> *const T {
        self.0.as_ptr().cast()
    }
}

/// A routine's hash stands for the kernels that it needs, which its factors don't change.
impl Hash for Scalar {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// What a routine takes of a stored matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The matrix itself.
    Plain,
    /// Its transpose.
    Transpose,
    /// Its conjugate transpose.
    Adjoint,
}

/// A batch of column-major matrices.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Matrix {
    /// It is plain for an output.
    pub op: Op,
    /// The stored rows.
    pub rows: c_int,
    /// The stored columns.
    pub columns: c_int,
    /// The elements from one stored column to the next.
    pub leading: c_int,
    /// The elements from one matrix to the next.
    pub stride: i64,
}

impl Matrix {
    /// An input, or the reason to decline it.
    pub(super) fn input(name: &str, layout: &MatrixLayout) -> Result<Self> {
        let conjugated = layout.is_conjugated();
        if !conjugated && leading_dimension(layout).is_some() {
            return Self::output(name, layout);
        }
        if conjugated && leading_dimension(&layout.transposed()).is_none() {
            let message = format!("it conjugates {name} only where it also transposes it");
            return Err(Error::unsupported(message));
        }
        let op = if conjugated { Op::Adjoint } else { Op::Transpose };
        Ok(Self { op, ..Self::output(name, &layout.transposed())? })
    }

    /// A matrix that must be column-major as it is.
    pub(super) fn output(name: &str, layout: &MatrixLayout) -> Result<Self> {
        let Some(leading) = leading_dimension(layout) else {
            let (a, b) = (layout.row_stride(), layout.column_stride());
            let (small, large) = (a.min(b), a.max(b));
            return Err(Error::unsupported(format!(
                "{name} is neither row-major nor column-major: its strides are {small} and {large}"
            )));
        };
        Ok(Self {
            op: Op::Plain,
            rows: narrow("a size", layout.rows())?,
            columns: narrow("a size", layout.columns())?,
            leading: narrow("a leading dimension", leading)?,
            stride: narrow("a batch stride", layout.batch_stride())?,
        })
    }

    /// The matrix at `index` of a batch that starts at `first`.
    pub fn entry(&self, first: DevicePtr, dtype: DType, index: c_int) -> DevicePtr {
        first.offset(index as usize * self.stride as usize * dtype.size())
    }
}

/// The distance between its columns, if it is column-major.
fn leading_dimension(layout: &MatrixLayout) -> Option<usize> {
    let rows = layout.rows();
    let leading = if layout.columns() == 1 { rows } else { layout.column_stride() };
    ((rows == 1 || layout.row_stride() == 1) && leading >= rows).then_some(leading)
}

/// Translates a problem whose output lies in `layout`. If that is row-major, `translate` is told to
/// transpose the whole problem. An output of one row or column is tried both ways.
pub(super) fn either_way<T>(
    layout: &MatrixLayout,
    translate: impl Fn(bool) -> Result<T>,
) -> Result<T> {
    match (leading_dimension(&layout.transposed()), leading_dimension(layout)) {
        (Some(_), Some(_)) => translate(true).or_else(|_| translate(false)),
        (row_major, _) => translate(row_major.is_some()),
    }
}

/// `layout`, or its transpose.
pub(super) fn turned(layout: MatrixLayout, transposed: bool) -> MatrixLayout {
    if transposed { layout.transposed() } else { layout }
}

/// The length and the increments of x and y.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Vectors {
    /// The elements of each.
    pub n: c_int,
    /// From one element of x to the next.
    pub incx: c_int,
    /// Likewise for y.
    pub incy: c_int,
}

/// `C = alpha · op(A) · op(B) + beta · C`, where C is `m × n`.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Product {
    /// The type of A and B.
    pub input: DType,
    /// The type of the sums and of the factors.
    pub compute: DType,
    /// Whether the inputs may be rounded to TF32.
    pub tf32: bool,
    /// The terms of each sum.
    pub k: c_int,
    /// The number of products.
    pub batches: c_int,
    /// Scales the product.
    pub alpha: Scalar,
    /// Scales C, which is not read if it is 0.
    pub beta: Scalar,
    /// The left operand.
    pub a: Matrix,
    /// The right operand.
    pub b: Matrix,
    /// The result.
    pub c: Matrix,
}

/// `op(A) · X = alpha · B`, or `X · op(A) = alpha · B`.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Solve {
    /// Whether A stands on the right.
    pub right: bool,
    /// Whether the stored A is in its lower triangle.
    pub lower: bool,
    /// Whether its diagonal counts as ones.
    pub unit: bool,
    /// The number of systems.
    pub batches: c_int,
    /// Scales B.
    pub alpha: Scalar,
    /// The triangular matrix.
    pub a: Matrix,
    /// B, and then X.
    pub b: Matrix,
}

/// A routine and its parameters. It has two inputs and one output, some of which may be null.
#[derive(Clone, Copy, Debug, Hash)]
#[allow(missing_docs, reason = "the fields have BLAS's names")]
pub enum Routine {
    /// Of x, to y.
    Axpy(Vectors, Scalar),
    /// Of its output, whose increment is y's.
    Scal(Vectors, Scalar),
    /// Of x, to y.
    Copy(Vectors),
    /// Of x and y, to one number on the device. It tells whether x is conjugated.
    Dot(Vectors, bool),
    /// Of x, likewise.
    Nrm2(Vectors),
    /// Of x, likewise.
    Asum(Vectors),
    /// Of x, to a 32-bit position from 1.
    Iamax(Vectors),
    /// Of A and x, to y.
    Gemv { a: Matrix, incx: c_int, incy: c_int, alpha: Scalar, beta: Scalar },
    /// Of x and y, to A. `conjugate` is for y.
    Ger { a: Matrix, incx: c_int, incy: c_int, alpha: Scalar, conjugate: bool },
    /// Of A and B, to C.
    Gemm(Product),
    /// The same, where each operand is a table of addresses on the device.
    GemmTables(Product),
    /// Of A, to one C.
    Syrk { a: Matrix, c: Matrix, k: c_int, lower: bool, herk: bool, alpha: Scalar, beta: Scalar },
    /// Of A, to B.
    Trsm(Solve),
    /// The same, where each operand is a table of addresses on the device.
    TrsmTables(Solve),
}

impl Routine {
    /// Whether its result is one number, which the library must be told is on the device.
    pub fn is_reduction(&self) -> bool {
        matches!(self, Self::Dot(..) | Self::Nrm2(_) | Self::Asum(_) | Self::Iamax(_))
    }

    /// Whether it is `axpy`, `scal` or `copy`.
    pub fn is_update(&self) -> bool {
        matches!(self, Self::Axpy(..) | Self::Scal(..) | Self::Copy(_))
    }

    /// A workspace for a library that makes do with what it has. It needs most for partial sums, so
    /// this is room for some copies of the output, up to what the vendors recommend.
    pub fn ample_workspace(&self, dtype: DType) -> usize {
        let (output, batches) = match *self {
            Self::Gemm(it) | Self::GemmTables(it) => (Some(it.c), it.batches),
            Self::Trsm(it) | Self::TrsmTables(it) => (Some(it.b), it.batches),
            Self::Syrk { c, .. } => (Some(c), 1),
            _ => (None, 1),
        };
        let elements = output.map_or(0, |output| output.rows as usize * output.columns as usize);
        let copies = elements.saturating_mul(batches as usize).saturating_mul(32 * dtype.size());
        copies.clamp(1 << 20, 32 << 20)
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Axpy(..) => "axpy",
            Self::Scal(..) => "scal",
            Self::Copy(_) => "copy",
            Self::Dot(_, false) => "dot",
            Self::Dot(_, true) => "dotc",
            Self::Nrm2(_) => "nrm2",
            Self::Asum(_) => "asum",
            Self::Iamax(_) => "iamax",
            Self::Gemv { .. } => "gemv",
            Self::Ger { .. } => "ger",
            Self::Gemm(Product { batches: 1, .. }) => "gemm",
            Self::Gemm(_) => "strided batch",
            Self::GemmTables(_) => "list",
            Self::Syrk { herk: false, .. } => "syrk",
            Self::Syrk { .. } => "herk",
            Self::Trsm(_) => "trsm",
            Self::TrsmTables(_) => "batched trsm",
        }
    }
}

/// Calls the one of four functions that is for `f32`, `f64`, `c64` or `c128`, with the same
/// arguments, and gives its status to the `check` that is in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! by_type {
    ($api:expr, $dtype:expr, [$s:ident $d:ident $c:ident $z:ident] $arguments:tt) => {
        match $dtype {
            ::se_core::DType::F32 => $crate::vendor_call!($api, $s $arguments),
            ::se_core::DType::F64 => $crate::vendor_call!($api, $d $arguments),
            ::se_core::DType::C64 => $crate::vendor_call!($api, $c $arguments),
            _ => $crate::vendor_call!($api, $z $arguments),
        }
    };
}
