//! Products of `bf16` by the instruction that multiplies two at a time, where that is faster.

use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;

use super::tile::STRIP_ROWS;
use super::{AnyGemm, Format};
use crate::simd::x86::Avx512Pairs;

/// Computes the product and says so, unless it is better done by widening its operands.
///
/// # Safety
///
/// As for [`gemm_any`](super::gemm_any). The product is not empty, and its input is `bf16`.
pub(super) unsafe fn multiply(product: &AnyGemm) -> bool {
    // It doubles the rate on AMD's cores. No other maker's has been measured.
    static PAIRS: LazyLock<Option<Avx512Pairs>> =
        LazyLock::new(|| Avx512Pairs::select().filter(|_| is_amd()));
    let is_thin = product.m.min(product.n) <= STRIP_ROWS;
    let Some(pairs) = PAIRS.filter(|_| !is_thin) else { return false };
    // SAFETY: the same product, with the vectors of its format.
    unsafe {
        super::any::run(pairs.simd(), pairs, &AnyGemm { input: Format::BF16Pairs, ..*product })
    };
    true
}

#[allow(unused_unsafe, reason = "older versions of Rust need it")]
fn is_amd() -> bool {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { __cpuid(0) }.ebx.to_le_bytes() == *b"Auth"
}
