//! cuBLAS and rocBLAS: what they take, what they decline, and their handles.
//!
//! The conformance suite checks their results in every layout.

use se_blas::{Blas, Gemm, GemmPlan, Gemv, Ger, MatrixLayout, Precision, Side, Trsm, Vectors};
use se_core::{Args, Buffer, Complex32, DType, ErrorKind, MemorySpace, Result, Stream};

use crate::support::*;

/// Adds 2·[1, 2] to [10, 20], and names the plugin that did.
fn axpy(stream: &Stream) -> Result<&'static str> {
    let (x, mut y) = (stream.upload(&[1f32, 2.0])?, stream.upload(&[10f32, 20.0])?);
    stream.axpy(2.0, &x, &mut y)?;
    assert_eq!(stream.download(&y)?, [12.0, 24.0]);
    Ok(stream.last_dispatch().unwrap().plugin)
}

#[test]
fn the_library_takes_row_and_column_major_operands_and_leaves_the_rest() {
    on_both(&[], |vendor, _| {
        let (executor, _) = vendor.open_alone(0)?;
        let plan = |gemm: Gemm| GemmPlan::new(&executor, &gemm).map(|plan| plan.plugin());
        let layouts = |rows, columns| {
            let (by_row, by_column) = (MatrixLayout::row_major, MatrixLayout::column_major);
            [by_row(rows, columns), by_column(rows, columns).with_leading_dimension(99)]
        };
        for (m, n, k) in [(3, 4, 5), (1, 4, 5), (3, 1, 5), (3, 4, 1), (1, 1, 1), (3, 4, 0)] {
            for mix in 0..8 {
                let (a, b, c) =
                    (layouts(m, k)[mix & 1], layouts(k, n)[mix >> 1 & 1], layouts(m, n)[mix >> 2]);
                assert_eq!(plan(Gemm::from_layouts(a, b, c).with_batches(2))?, Some(vendor.blas));
            }
        }
        let (gemm, huge) = (Gemm::new(3, 4, 5), 1 << 31);
        for (declined, why) in [
            (gemm.with_a(MatrixLayout::strided(3, 5, 20, 2)), "A is neither"),
            (gemm.with_b(MatrixLayout::strided(5, 4, 0, 1)), "B is neither"),
            (gemm.with_compute_dtype(DType::F64), "f32 in f64"),
            (gemm.with_batches(huge), "2147483648 exceeds its 32-bit"),
            (Gemm::new(huge, 1, 1), "2147483648 exceeds its 32-bit"),
            (gemm.with_c(MatrixLayout::strided(3, 4, huge, 1)), "leading dimension of 2147483648"),
        ] {
            refused(plan(declined), ErrorKind::Unsupported, &[why]);
        }
        Ok(())
    });
}

#[test]
fn a_missing_library_or_routine_is_passed_over() {
    for hidden in ["cublas,rocblas", "cublasGemmStridedBatchedEx,rocblas_gemm_strided_batched_ex"] {
        on_both(&[("hide", hidden)], |vendor, _| {
            se_portable::register();
            assert_eq!(axpy(&vendor.open(0)?.1)?, "portable");
            Ok(())
        });
    }
}

#[test]
fn a_product_keeps_every_bit_of_an_f32_and_an_empty_sum_scales_c() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let value = 1.0 + f32::EPSILON;
        let (a, b) = (stream.upload(&[value])?, executor.register(vec![1f32])?);
        let mut c = stream.upload(&[f32::NAN])?;
        GemmPlan::new(&executor, &Gemm::new(1, 1, 1))?.run(&stream, &a, &b, &mut c)?;
        assert_eq!(stream.download(&c)?, [value]);

        let (none, mut c) =
            (stream.alloc::<f32>(0)?, stream.upload(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?);
        let empty = Gemm::new(2, 3, 0).with_alpha(f32::INFINITY).with_beta(2);
        GemmPlan::new(&executor, &empty)?.run(&stream, &none, &none, &mut c)?;
        assert_eq!(stream.download(&c)?, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
        Ok(())
    });
}

#[test]
fn each_stream_has_one_handle_of_its_own_for_as_long_as_it_lives() {
    on_both(&[], |vendor, sim| {
        let (executor, first) = vendor.open(1)?;
        let second = executor.stream()?;
        for stream in [&first, &second, &first, &second] {
            assert_eq!(axpy(stream)?, vendor.blas);
        }
        executor.synchronize()?;
        // One more answers the plugin's questions.
        assert_eq!(sim.live().get("blas_handles"), 3);
        assert_eq!(sim.calls().get(vendor.pick("cublasSetStream", "rocblas_set_stream")), 2);
        drop((executor, first, second));
        assert_no_leak(sim, "BLAS");
        Ok(())
    });
}

#[test]
fn an_axpy_beyond_32_bits_goes_in_runs() {
    on_both(&[("memory_mb", "20000")], |vendor, sim| {
        let (_, stream) = vendor.open(0)?;
        // SAFETY: the library is made to fail before it would read any.
        let y = unsafe { stream.alloc_uninit::<f32>((1 << 31) + 5)? }.into_shared();
        let routine = vendor.pick("cublasAxpyEx", "rocblas_axpy_ex");
        sim.hold(true);
        sim.fail(routine, 3);
        stream.axpy(1.0, &y, &y)?;
        assert_eq!((sim.calls().get(routine), sim.stop_failing().is_some()), (3, true));
        assert!(stream.status().is_err());
        // The work stays held, since running it would touch eight gigabytes.
        std::mem::forget((stream, y));
        Ok(())
    });
}

#[test]
fn a_library_that_fails_to_start_on_a_full_device_gets_the_cache_and_then_is_out_of_memory() {
    on_both(&[("memory_mb", "64")], |vendor, sim| {
        let (executor, stream) = vendor.open(0)?;
        drop(stream.alloc::<u8>(32 << 20)?);
        let (create, status) = vendor.pick(("cublasCreate", 1), ("rocblas_create_handle", 6));
        sim.fail_always(create, status);
        let error = refused(axpy(&stream), ErrorKind::OutOfMemory, &["bytes free", "in use"]);
        assert_eq!(error.vendor().map(|(code, _)| code), Some(status.into()));
        assert!(executor.memory_stats(MemorySpace::Device).reserved < 32 << 20);
        sim.stop_failing();
        assert_eq!(axpy(&stream)?, vendor.blas);
        Ok(())
    });
}

#[test]
fn the_library_takes_each_vector_routine_and_leaves_its_result_on_the_device() {
    on_both(&[], |vendor, sim| {
        let (_, stream) = vendor.open_alone(0)?;
        let (x, mut y) = (stream.upload(&[3f64, -4.0, 4.0])?, stream.upload(&[1f64; 6])?);
        let (mut results, mut position) = (stream.alloc::<f64>(3)?, stream.upload(&[u64::MAX])?);
        let strided = Vectors::new(3).with_dtype(DType::F64).with_y_increment(2);
        stream.asum(&x, results.slice_mut(2..)?)?;
        // With the device held, a result that came to the host would never arrive.
        sim.hold(true);
        stream.copy_with(&strided, &x, &mut y)?;
        stream.dot_with(&strided, &x, &y, results.slice_mut(..1)?)?;
        stream.scal(2.0, &mut y)?;
        stream.iamax(&x, &mut position)?;
        stream.axpy_with(&strided, 1.0, &x, &mut y)?;
        let norm = stream.nrm2(x.slice(..2)?, results.slice_mut(1..2)?);
        sim.hold(false);
        assert_eq!(stream.download(&y)?, [9.0, 2.0, -12.0, 2.0, 12.0, 2.0]);
        assert_eq!(stream.download(&position)?, [2]);
        assert_eq!(stream.download(&results)?, [41.0, vendor.pick(5.0, 0.0), 11.0]);
        if vendor.name == ROCM.name {
            refused(norm, ErrorKind::Unsupported, &["overflow"]);
        }
        Ok(())
    });
}

#[test]
fn products_with_a_vector_go_to_gemv_and_ger() {
    on_both(&[], |vendor, _| {
        let (_, stream) = vendor.open_alone(0)?;
        let (x, z) = (stream.upload(&[1f32, 9.0, 2.0])?, stream.upload(&[1f32, 2.0, 3.0])?);
        for (layout, a, product, updated) in [
            (
                MatrixLayout::row_major(3, 2),
                [1f32, 2., 3., 4., 5., 6.],
                [5., 11., 17.],
                [2., 4., 5., 8., 8., 12.],
            ),
            (
                MatrixLayout::column_major(3, 2),
                [1., 3., 5., 2., 4., 6.],
                [5., 11., 17.],
                [2., 5., 8., 4., 8., 12.],
            ),
        ] {
            let (mut a, mut y) = (stream.upload(&a)?, stream.upload(&[f32::NAN; 3])?);
            stream.gemv(&Gemv::new(layout).with_x_increment(2), &a, &x, &mut y)?;
            assert_eq!((algorithm(&stream), stream.download(&y)?), ("gemv", product.into()));
            stream.ger(&Ger::new(layout).with_y_increment(2), &z, &x, &mut a)?;
            assert_eq!((algorithm(&stream), stream.download(&a)?), ("ger", updated.into()));
        }
        Ok(())
    });
}

#[test]
fn complex_operands_that_are_aligned_only_as_their_parts_go_through_copies() {
    on_both(&[], |vendor, _| {
        let (_, stream) = vendor.open_alone(0)?;
        let (x, mut y) =
            (stream.upload(&[9f32, 1.0, 2.0])?, stream.upload(&[9f32, 3.0, 4.0, 9.0])?);
        let (x, i) = (x.slice(1..)?.cast::<Complex32>()?, Complex32::I);
        stream.axpy(i, x, y.slice_mut(1..3)?.cast()?)?;
        assert_eq!(stream.download(&y)?, [9.0, 1.0, 5.0, 9.0]);
        stream.dotc(x, x, y.slice_mut(1..3)?.cast()?)?;
        assert_eq!(stream.download(&y)?, [9.0, 5.0, 0.0, 9.0]);
        let gemm = Gemm::new(1, 1, 1).with_dtype(DType::C64);
        stream.gemm(&gemm, x, x, y.slice_mut(1..3)?.cast::<Complex32>()?)?;
        assert_eq!(stream.download(&y)?, [9.0, -3.0, 4.0, 9.0]);
        Ok(())
    });
}

#[test]
fn a_list_is_one_call_if_its_entries_are_aligned_and_there_is_a_compiler() {
    for (hidden, step) in [("", 4), ("", 5), ("nvrtc,hiprtc", 4)] {
        on_both(&[("hide", hidden)], |vendor, sim| {
            let (_, stream) = vendor.open_alone(0)?;
            let values = Vec::from_iter((0..40 * step).map(|value| value as f32));
            let (all, b) = (stream.upload(&values)?, stream.upload(&[0f32, 1.0, 2.0, 0.0])?);
            let a = Result::<Vec<_>>::from_iter((0..40).map(|entry| all.slice(entry * step..)))?;
            let mut c = Result::<Vec<_>>::from_iter((0..40).map(|_| stream.alloc::<f32>(4)))?;
            let mut outputs = Vec::from_iter(c.iter_mut().map(Buffer::as_slice_mut));
            let gemm = Gemm::new(2, 2, 2).with_precision(Precision::Tf32);
            stream.gemm_list(&gemm, &a, &[b.as_slice(); 40], &mut outputs)?;
            for (c, a) in c.iter().zip(values.chunks(step)) {
                assert_eq!(stream.download(c)?, [2.0 * a[1], a[0], 2.0 * a[3], a[2]]);
            }
            let routine = vendor.pick("cublasGemmBatchedEx", "rocblas_gemm_batched_ex");
            let together = hidden.is_empty() && (step == 4 || vendor.name == ROCM.name);
            assert_eq!(sim.calls().get(routine), u64::from(together));
            Ok(())
        });
    }
}

#[test]
fn a_recorded_call_replays_on_a_stream_that_has_no_handle_yet() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open_alone(0)?;
        let commands = executor.record(|recorder| {
            let (a, b) = (recorder.parameter::<f32>(2)?, recorder.parameter::<f32>(2)?);
            recorder.trsm(&Trsm::new(Side::Left, 1, 1).with_batches(2), &a, &b)
        })?;
        for stream in [stream, executor.stream()?] {
            let (a, mut b) = (stream.upload(&[2f32, 4.0])?, stream.upload(&[6f32, 8.0])?);
            stream.submit(&commands, Args::new().read(&a).write(&mut b))?;
            assert_eq!(stream.download(&b)?, [3.0, 2.0]);
        }
        Ok(())
    });
}

#[test]
fn rocblas_is_asked_nothing_that_it_would_run_and_hipblaslt_gets_no_list() {
    on(&ROCM, &[("hip_arch", "gfx1201"), ("lag_ms", "1000")], |sim| {
        let (_, stream) = ROCM.open_alone(0)?;
        let (a, mut b) = (stream.upload(&[2f32, 3.0])?, stream.upload(&[6f32, 8.0])?);
        stream.trsm(&Trsm::new(Side::Left, 1, 2).with_alpha(0.0), &a, &mut b)?;
        assert_eq!(stream.download(&b)?, [0.0; 2]);

        // 1, 2, 3 and 4, as `f16`.
        let halves = stream.upload(&[0x3c00u16, 0x4000, 0x4200, 0x4400])?;
        let halves = halves.as_slice().cast::<se_core::f16>()?;
        let gemm = Gemm::new(2, 1, 2).with_dtype(DType::F16).with_output_dtype(DType::F32);
        stream.gemm(&gemm, halves, halves, &mut b)?;
        assert_eq!(stream.download(&b)?, [5.0, 11.0]);

        let (inputs, (left, right)) =
            ([a.slice(..1)?, a.slice(1..)?], b.as_slice_mut().split_at(1)?);
        stream.gemm_list(&Gemm::new(1, 1, 1), &inputs, &inputs, &mut [left, right])?;
        assert_eq!(stream.download(&b)?, [4.0, 9.0]);
        assert_eq!(sim.calls().get("rocblas_gemm_batched_ex"), 0);
        Ok(())
    });
}
