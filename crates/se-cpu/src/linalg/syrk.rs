//! The product of a matrix with its own transpose or adjoint.

use crate::gemm::gemm_any_with;
use crate::simd::{Simd, dispatch};
use crate::{AnyGemm, Config, Format, Matrix, Triangle};

/// `C = alpha · A · Aᵀ + beta · C`, in one triangle of each matrix of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Syrk {
    /// The element type.
    pub format: Format,
    /// The number of products.
    pub batches: usize,
    /// The order of C, and the rows of A.
    pub n: usize,
    /// The columns of A.
    pub k: usize,
    /// The input.
    pub a: Matrix<*const u8>,
    /// Whether A's elements are conjugated.
    pub conjugate: bool,
    /// The result.
    pub c: Matrix<*mut u8>,
    /// The only part of C that changes.
    pub triangle: Triangle,
    /// Whether it is `Aᴴ`, of complex numbers. The factors are then real, and the imaginary parts
    /// of C's diagonal are set to zero.
    pub hermitian: bool,
    /// Scales the product.
    pub alpha: [f64; 2],
    /// Scales C. If it is zero, what C holds has no effect.
    pub beta: [f64; 2],
}

/// Computes a batch of such products, on the pool if it is large enough.
///
/// # Safety
///
/// As for `gemm`.
pub unsafe fn syrk(product: &Syrk) {
    let config = Config::effective();
    // SAFETY: the same contract.
    dispatch!(config.isa, |simd| unsafe { syrk_with(simd, config.threads, product) })
}

/// # Safety
///
/// As for [`syrk`].
pub(crate) unsafe fn syrk_with<S: Simd>(simd: S, threads: usize, product: &Syrk) {
    let Syrk { format, batches, n, k, a, conjugate, c, hermitian, alpha, beta, .. } = *product;
    let whole = AnyGemm {
        batches,
        alpha,
        beta,
        conjugate: [conjugate, conjugate != hermitian],
        triangle: Some(product.triangle),
        threads,
        ..AnyGemm::new(format, [n, n, k], a, a.transposed(), c)
    };
    // SAFETY: the same contract.
    unsafe { gemm_any_with(simd, &whole) };
    let part = format.size() / 2;
    for batch in (0..batches).filter(|_| hermitian) {
        for i in 0..n {
            // SAFETY: the second half of an element of C.
            unsafe { c.element(format, batch, i, i).ptr.add(part).write_bytes(0, part) };
        }
    }
}
