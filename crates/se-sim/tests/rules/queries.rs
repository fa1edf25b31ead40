//! Where rocBLAS touches memory although a call only asks, or sooner than its stream says.

use se_rocm_sys::rocblas::{self, *};

use crate::blas::handle;
use crate::gpu::*;
use crate::routines::ONE;

const NOWHERE: usize = 256;

fn ask(gpu: Gpu) -> rocblas_handle {
    let handle = handle(gpu, 0) as _;
    ok!(rocblas::load().unwrap(), rocblas_start_device_memory_size_query(handle));
    handle
}

/// A product of single halves, or a list of one such.
#[rustfmt::skip]
fn product(h: rocblas_handle, [x, y]: [usize; 2], is_list: bool) -> u32 {
    let (api, n, one) = (rocblas::load().unwrap(), rocblas_operation_none, ONE.cast());
    let (t, sums, x, y) = (rocblas_datatype_f16_r, rocblas_datatype_f32_r, x as _, y as *mut _);
    match is_list {
        true => status!(api, rocblas_gemm_batched_ex(
            h, n, n, 1, 1, 1, one, x, t, 1, x, t, 1, one, y, t, 1, y, t, 1, 1, sums, 0, 0, 0
        )),
        false => status!(api, rocblas_gemm_ex(
            h, n, n, 1, 1, 1, one, x, t, 1, x, t, 1, one, y, t, 1, y, t, 1, sums, 0, 0, 0
        )),
    }
}

#[test]
#[rustfmt::skip]
fn a_query_of_a_solve_with_a_factor_of_zero_writes_b() {
    on(Gpu::Hip, lazy(), |gpu, sim| {
        let (handle, at) = (ask(gpu), NOWHERE as *mut f32);
        let solve = |alpha: f32| status!(rocblas::load().unwrap(), rocblas_strsm_strided_batched(
            handle, rocblas_side_left, rocblas_fill_lower, rocblas_operation_none,
            rocblas_diagonal_unit, 1, 1, &alpha, at, 1, 1, at, 1, 1, 1
        ));
        assert_eq!([solve(1.0), gpu.sync(0)], [rocblas_status_size_increased, 0]);
        assert_eq!([solve(0.0), gpu.sync(0)], [0, ILLEGAL_ADDRESS]);
        expect_violation(sim, "not memory that a device can reach");
    });
}

#[test]
fn with_hipblaslt_a_query_of_a_product_runs_it_and_a_list_is_read_at_once() {
    on(Gpu::Hip, lazy().with("hip_arch", "gfx90a,gfx1201"), |gpu, sim| {
        let asked = || [product(ask(gpu), [NOWHERE; 2], false), gpu.sync(0)];
        assert_eq!(asked(), [rocblas_status_size_unchanged, 0]);
        gpu.select(1);
        let (stream, lists) = (gpu.stream(), gpu.upload(&[gpu.alloc(2), gpu.alloc(2)], 0));
        let (handle, both) = (handle(gpu, stream) as _, [lists, lists + 8]);
        assert_eq!(product(handle, both, true), 0);
        assert_ne!(product(handle, both, true), 0);
        expect_violation(sim, "at once");
        assert_eq!((gpu.sync(stream), asked()), (0, [0, ILLEGAL_ADDRESS]));
        expect_violation(sim, "not memory that a device can reach");
    });
}
