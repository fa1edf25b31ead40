//! cuBLAS's spelling of each routine.

use se_core::memory::DevicePtr;
use se_core::{DType, Result};
use se_gpu::blas::{Product, Routine, Solve, Vectors, Workspace};
use se_gpu::{by_type, vendor_call as call};

use super::{Cublas, check, compute_type, fill_mode, operation};
use crate::plugins::types::data_type;
use crate::sys::cublas::*;

impl Cublas {
    /// # Safety
    ///
    /// As for [`Library::run`](se_gpu::blas::Library::run).
    #[rustfmt::skip]
    pub(super) unsafe fn call(
        &self,
        dtype: DType,
        routine: &Routine,
        operands @ [x, y, out]: [DevicePtr; 3],
        (work, bytes): Workspace,
    ) -> Result<()> {
        let (api, h, ty) = (self.api, self.handle, data_type(dtype)?);
        let mode =
            if routine.is_reduction() { CUBLAS_POINTER_MODE_DEVICE } else { CUBLAS_POINTER_MODE_HOST };
        // SAFETY: promised by the caller. The factors are read before each call returns.
        unsafe {
            call!(api, cublasSetWorkspace_v2(h, work.as_ptr(), bytes))?;
            call!(api, cublasSetPointerMode_v2(h, mode))?;
            match *routine {
                Routine::Axpy(Vectors { n, incx, incy }, alpha) => call!(api, cublasAxpyEx(
                    h, n, alpha.as_ptr(), ty, x.as_ptr(), ty, incx, out.as_ptr(), ty, incy, ty
                )),
                Routine::Scal(Vectors { n, incy, .. }, alpha) => {
                    call!(api, cublasScalEx(h, n, alpha.as_ptr(), ty, out.as_ptr(), ty, incy, ty))
                }
                Routine::Copy(Vectors { n, incx, incy }) => by_type!(api, dtype,
                    [cublasScopy_v2 cublasDcopy_v2 cublasCcopy_v2 cublasZcopy_v2]
                    (h, n, x.as_ptr(), incx, out.as_ptr(), incy)
                ),
                Routine::Dot(Vectors { n, incx, incy }, false) => call!(api, cublasDotEx(
                    h, n, x.as_ptr(), ty, incx, y.as_ptr(), ty, incy, out.as_ptr(), ty, ty
                )),
                Routine::Dot(Vectors { n, incx, incy }, true) => call!(api, cublasDotcEx(
                    h, n, x.as_ptr(), ty, incx, y.as_ptr(), ty, incy, out.as_ptr(), ty, ty
                )),
                Routine::Nrm2(Vectors { n, incx, .. }) => by_type!(api, dtype,
                    [cublasSnrm2_v2 cublasDnrm2_v2 cublasScnrm2_v2 cublasDznrm2_v2]
                    (h, n, x.as_ptr(), incx, out.as_ptr())
                ),
                Routine::Asum(Vectors { n, incx, .. }) => by_type!(api, dtype,
                    [cublasSasum_v2 cublasDasum_v2 cublasScasum_v2 cublasDzasum_v2]
                    (h, n, x.as_ptr(), incx, out.as_ptr())
                ),
                Routine::Iamax(Vectors { n, incx, .. }) => by_type!(api, dtype,
                    [cublasIsamax_v2 cublasIdamax_v2 cublasIcamax_v2 cublasIzamax_v2]
                    (h, n, x.as_ptr(), incx, out.as_ptr())
                ),
                Routine::Gemv { a, incx, incy, alpha, beta } => by_type!(api, dtype,
                    [cublasSgemv_v2 cublasDgemv_v2 cublasCgemv_v2 cublasZgemv_v2]
                    (h, operation(&a), a.rows, a.columns, alpha.as_ptr(), x.as_ptr(), a.leading,
                        y.as_ptr(), incx, beta.as_ptr(), out.as_ptr(), incy)
                ),
                Routine::Ger { a, incx, incy, alpha, conjugate: false } => by_type!(api, dtype,
                    [cublasSger_v2 cublasDger_v2 cublasCgeru_v2 cublasZgeru_v2]
                    (h, a.rows, a.columns, alpha.as_ptr(), x.as_ptr(), incx, y.as_ptr(), incy,
                        out.as_ptr(), a.leading)
                ),
                Routine::Ger { a, incx, incy, alpha, conjugate: true } => by_type!(api, dtype,
                    [cublasSger_v2 cublasDger_v2 cublasCgerc_v2 cublasZgerc_v2]
                    (h, a.rows, a.columns, alpha.as_ptr(), x.as_ptr(), incx, y.as_ptr(), incy,
                        out.as_ptr(), a.leading)
                ),
                Routine::Gemm(product) => self.gemm(ty, &product, false, operands),
                Routine::GemmTables(product) => self.gemm(ty, &product, true, operands),
                Routine::Syrk { a, c, k, lower, herk: false, alpha, beta } => by_type!(api, dtype,
                    [cublasSsyrk_v2 cublasDsyrk_v2 cublasCsyrk_v2 cublasZsyrk_v2]
                    (h, fill_mode(lower), operation(&a), c.rows, k, alpha.as_ptr(), x.as_ptr(),
                        a.leading, beta.as_ptr(), out.as_ptr(), c.leading)
                ),
                Routine::Syrk { a, c, k, lower, herk: true, alpha, beta } => by_type!(api, dtype,
                    [cublasSsyrk_v2 cublasDsyrk_v2 cublasCherk_v2 cublasZherk_v2]
                    (h, fill_mode(lower), operation(&a), c.rows, k, alpha.as_ptr(), x.as_ptr(),
                        a.leading, beta.as_ptr(), out.as_ptr(), c.leading)
                ),
                Routine::Trsm(solve) => self.trsm(dtype, &solve, false, x, out),
                Routine::TrsmTables(solve) => self.trsm(dtype, &solve, true, x, out),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`call`](Self::call).
    #[rustfmt::skip]
    unsafe fn gemm(
        &self,
        output: cudaDataType,
        product: &Product,
        tables: bool,
        [left, right, out]: [DevicePtr; 3],
    ) -> Result<()> {
        let Product { k, batches, alpha, beta, a, b, c, .. } = *product;
        let (input, compute) = (data_type(product.input)?, compute_type(product));
        let (api, h, m, n) = (self.api, self.handle, c.rows, c.columns);
        // SAFETY: promised by the caller.
        unsafe {
            match (tables, batches) {
                (true, _) => call!(api, cublasGemmBatchedEx(
                    h, operation(&a), operation(&b), m, n, k, alpha.as_ptr(),
                    left.as_ptr(), input, a.leading, right.as_ptr(), input, b.leading, beta.as_ptr(),
                    out.as_ptr(), output, c.leading, batches, compute, CUBLAS_GEMM_DEFAULT
                )),
                (false, 1) => call!(api, cublasGemmEx(
                    h, operation(&a), operation(&b), m, n, k, alpha.as_ptr(),
                    left.as_ptr(), input, a.leading, right.as_ptr(), input, b.leading, beta.as_ptr(),
                    out.as_ptr(), output, c.leading, compute, CUBLAS_GEMM_DEFAULT
                )),
                (false, _) => call!(api, cublasGemmStridedBatchedEx(
                    h, operation(&a), operation(&b), m, n, k, alpha.as_ptr(),
                    left.as_ptr(), input, a.leading, a.stride,
                    right.as_ptr(), input, b.leading, b.stride, beta.as_ptr(),
                    out.as_ptr(), output, c.leading, c.stride, batches, compute, CUBLAS_GEMM_DEFAULT
                )),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`call`](Self::call).
    #[rustfmt::skip]
    unsafe fn trsm(
        &self,
        dtype: DType,
        solve: &Solve,
        tables: bool,
        from: DevicePtr,
        to: DevicePtr,
    ) -> Result<()> {
        let Solve { right, lower, unit, batches, alpha, a, b } = *solve;
        let side = if right { CUBLAS_SIDE_RIGHT } else { CUBLAS_SIDE_LEFT };
        let diagonal = if unit { CUBLAS_DIAG_UNIT } else { CUBLAS_DIAG_NON_UNIT };
        let (api, h, fill) = (self.api, self.handle, fill_mode(lower));
        // SAFETY: promised by the caller.
        unsafe {
            if tables {
                return by_type!(api, dtype,
                    [cublasStrsmBatched cublasDtrsmBatched cublasCtrsmBatched cublasZtrsmBatched]
                    (h, side, fill, operation(&a), diagonal, b.rows, b.columns, alpha.as_ptr(),
                        from.as_ptr(), a.leading, to.as_ptr(), b.leading, batches)
                );
            }
            (0..batches).try_for_each(|index| {
                let (from, to) = (a.entry(from, dtype, index), b.entry(to, dtype, index));
                by_type!(api, dtype,
                    [cublasStrsm_v2 cublasDtrsm_v2 cublasCtrsm_v2 cublasZtrsm_v2]
                    (h, side, fill, operation(&a), diagonal, b.rows, b.columns, alpha.as_ptr(),
                        from.as_ptr(), a.leading, to.as_ptr(), b.leading)
                )
            })
        }
    }
}
