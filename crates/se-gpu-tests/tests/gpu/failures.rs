//! Each driver call of a typical program fails in turn.

use se_blas::{Blas, Cholesky, Gemm, GemmPlan, Side, Solver, Trsm};
use se_core::{Complex32, MemorySpace, Pitch, Result};
use se_fft::{Fft, Fourier};
use se_rng::{Generator, Random};

use crate::support::*;

/// Uses each part of a back end, and checks every result that it gets without an error.
fn program(vendor: &Vendor) -> Result<()> {
    let platform = (vendor.new_platform)();
    let (executor, peer) = (platform.executor(1)?, platform.executor(0)?);
    executor.enable_peer_access(&peer)?;
    let (stream, other) = (executor.stream()?, executor.stream()?);
    let kernel = kernel(&executor, "add")?;

    let mut timer = stream.start_timer()?;
    let (x, registered) = (stream.upload(&[1, 2])?, executor.register(vec![10, 20])?);
    let mut y = stream.alloc_with(2, MemorySpace::Pinned)?;
    add(&stream, &kernel, &mut y, &x, &registered)?;
    timer.elapsed()?;
    stream.callback(|| Ok(()))?;
    let mut z = other.alloc::<u32>(3)?;
    other.copy_2d(&y, &mut z, Pitch::new(2, 1).with_dst_pitch(2))?;
    assert_eq!(other.download(&z)?, [11, 0, 22]);
    assert_eq!(other.download(&kernel.module().symbol::<u32>("counter")?)?, [7]);

    let large = vec![9u8; (1 << 20) + 1];
    assert!(other.download(&stream.upload(&large)?)? == large);
    executor.synchronize()
}

/// Likewise for each library. No other plugin hides a failure by taking the call.
fn libraries(vendor: &Vendor) -> Result<()> {
    let (executor, stream) = vendor.open_alone(0)?;
    let (a, mut c) = (stream.upload(&[1f32, 2.0, 0.0, 1.0])?, stream.alloc::<f32>(4)?);
    for plan in GemmPlan::algorithms(&executor, &Gemm::new(2, 2, 2))?.iter().take(2) {
        plan.run(&stream, &a, &a, &mut c)?;
    }
    stream.axpy(3.0, &a, &mut c)?;
    assert_eq!(stream.download(&c)?, [4.0, 10.0, 0.0, 4.0]);
    stream.dot(&a, &a, c.slice_mut(1..)?)?;
    let (mut info, mut x) = (stream.alloc::<i32>(2)?, stream.upload(&[4f32, 16.0])?);
    stream.cholesky(&Cholesky::new(1), &mut c, &mut info)?;
    stream.cholesky(&Cholesky::new(1).with_batches(2), &mut x, &mut info)?;
    stream.trsm(&Trsm::new(Side::Left, 1, 1).with_batches(2), &x, &mut c)?;
    assert_eq!(stream.download(&c)?, [1.0, 1.5, 0.0, 4.0]);

    let mut spectrum = stream.alloc::<Complex32>(3)?;
    stream.fft(&Fft::real_forward(&[4]), &a, &mut spectrum)?;
    assert!((stream.download(&spectrum)?[0].re - 4.0).abs() < 1e-5);
    let mut generator = Generator::new(1).with_algorithm(vendor.pick("curand", "rocrand"));
    stream.random_normal(&mut generator, 100.0, 1.0, &mut c)?;
    assert!(stream.download(&c)?.iter().all(|value| (value - 100.0).abs() < 10.0));
    crate::dnn::program(&stream)?;
    executor.synchronize()
}

/// Fails each call of a function whose name is `wanted`.
fn survives_each_failure(
    vendor: &Vendor,
    program: fn(&Vendor) -> Result<()>,
    wanted: fn(&str) -> bool,
) {
    on(vendor, &[("lag_ms", "0")], |sim| {
        program(vendor)?;
        assert_no_leak(sim, "the program");
        // Counted by name, since the number of polls differs from run to run.
        let calls = sim.calls();
        let (mut failures, mut errors) = (0, 0);
        for (name, _) in calls.iter().filter(|(name, _)| wanted(name)) {
            // Two of these surround most other calls, and all fail alike.
            let most = if name.ends_with("CaptureMode") { 4 } else { u32::MAX };
            for nth in 1..=most {
                sim.fail(name, nth);
                let result = program(vendor);
                let context = format!("call {nth} of {name}, with {result:?},");
                assert_no_leak(sim, &context);
                assert_eq!(sim.violations(), [""; 0], "{context}");
                if sim.stop_failing().is_none() {
                    result?;
                    break;
                }
                if let Err(error) = result {
                    let names_the_cause =
                        error.vendor().is_some() || error.message().contains(", code ");
                    assert!(error.operation().is_some() && names_the_cause, "{context}");
                    errors += 1;
                }
                failures += 1;
            }
        }
        println!("{failures} failures, of which {errors} reached the program");
        assert!(errors > 40);
        Ok(())
    });
}

#[test]
fn on_cuda_any_failure_is_a_clear_error_or_harmless_and_leaks_nothing() {
    survives_each_failure(&CUDA, program, |_| true);
}

#[test]
fn on_rocm_any_failure_is_a_clear_error_or_harmless_and_leaks_nothing() {
    survives_each_failure(&ROCM, program, |_| true);
}

#[test]
fn so_is_any_failure_of_nvidias_libraries() {
    let is_library =
        |name: &str| name.starts_with("cu") && name[2..].starts_with(char::is_lowercase);
    survives_each_failure(&CUDA, libraries, is_library);
}

#[test]
fn so_is_any_failure_of_amds_libraries() {
    survives_each_failure(&ROCM, libraries, |name| {
        name.starts_with("roc") || name.starts_with("miopen")
    });
}

#[test]
fn a_driver_that_failed_to_start_is_tried_again() {
    on_both(&[], |vendor, sim| {
        let (platform, call) = ((vendor.new_platform)(), vendor.pick("cuInit", "hipInit"));
        sim.fail(call, 1);
        assert!(platform.device_count().unwrap_err().to_string().contains(call));
        assert_eq!(platform.device_count()?, 2);
        Ok(())
    });
}

#[test]
fn a_failure_that_we_handle_is_not_left_as_hips_last_error() {
    on(&ROCM, &[("memory_mb", "64")], |_| {
        let (_, stream) = ROCM.open(0)?;
        let _held = stream.alloc::<u8>(40 << 20)?;
        assert!(stream.alloc::<u8>(40 << 20).is_err());
        // SAFETY: it has no precondition.
        assert_eq!(unsafe { se_rocm_sys::hip::load().unwrap().hipPeekAtLastError() }.unwrap(), 0);
        Ok(())
    });
}
