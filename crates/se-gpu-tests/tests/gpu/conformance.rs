//! Both back ends pass the suite, on each simulated device and under each kind of interleaving.

use std::time::Duration;

use se_conformance::Suite;

use crate::support::{CUDA, ROCM, Vendor, simulation};

/// Skips that a GPU is right to have.
fn is_excused(reason: &str) -> bool {
    let lacks = ["lacks rust-kernels", "lacks host-access", "lacks load"];
    lacks.iter().any(|lack| reason.ends_with(lack)) || reason.starts_with("it needs 4 GiB")
}

/// The vendors' routines that the suite must reach, in one of their types.
const NVIDIAS: &str = "
    cublasAxpyEx cublasScalEx cublasZcopy cublasDotEx cublasDotcEx cublasScnrm2 cublasDzasum
    cublasIcamax cublasZgemv cublasDger cublasGemmEx cublasGemmStridedBatchedEx cublasGemmBatchedEx
    cublasDsyrk cublasCherk cublasZtrsm cublasCtrsmBatched cublasLtMatmul cusolverDnDpotrf
    cusolverDnCpotrfBatched cufftXtExec curandGenerate curandGenerateNormal cudnnConvolutionForward
    cudnnConvolutionBackwardData cudnnConvolutionBackwardFilter cudnnConvolutionBackwardBias
    cudnnConvolutionBiasActivationForward cudnnActivationBackward cudnnPoolingForward
    cudnnPoolingBackward cudnnSoftmaxForward cudnnSoftmaxBackward cudnnTransformTensor cudnnOpTensor
    cudnnBatchNormalizationForwardInference cudnnBatchNormalizationForwardTraining
    cudnnBatchNormalizationBackward cudnnRestoreDropoutDescriptor cudnnRNNBackwardWeights_v8";
const AMDS: &str = "
    rocblas_axpy_ex rocblas_scal_ex rocblas_zcopy rocblas_dot_ex rocblas_dotc_ex rocblas_dzasum
    rocblas_icamax rocblas_zgemv rocblas_dger rocblas_gemm_ex rocblas_gemm_strided_batched_ex
    rocblas_gemm_batched_ex rocblas_dsyrk rocblas_cherk rocblas_ztrsm_strided_batched
    rocsolver_cpotrf_strided_batched rocfft_execute rocrand_generate rocrand_generate_normal
    miopenConvolutionForwardImmediate miopenConvolutionBackwardDataImmediate
    miopenConvolutionBackwardWeightsImmediate miopenConvolutionBackwardBias miopenActivationBackward
    miopenPoolingForward miopenPoolingBackward miopenSoftmaxForward_V2 miopenSoftmaxBackward_V2
    miopenTransformTensor miopenOpTensor miopenBatchNormalizationForwardInference
    miopenBatchNormalizationBackward miopenSetDropoutDescriptor miopenRNNBackwardWeightsSeqTensor";
/// NCCL's and RCCL's.
const COLLECTIVES: &str =
    "ncclAllReduce ncclReduceScatter ncclAllGather ncclBroadcast ncclSend ncclRecv";

fn passes(vendor: &Vendor, ordinal: usize, warp_size: u32, seed: &str) {
    // A first run compiles every portable kernel.
    let machine = simulation(&[("seed", seed), ("lag_ms", "1"), ("devices", "4")])
        .timeout(Duration::from_secs(1200));
    machine.test(|sim| {
        se_portable::register();
        let new_platform = vendor.new_platform;
        assert_eq!(new_platform().describe(ordinal).unwrap().warp_size, Some(warp_size));
        let suite = Suite::new(ordinal, move || Ok(new_platform()));
        // `SE_CASES=gemm::,fft::` runs only those.
        let filters = std::env::var("SE_CASES").unwrap_or_default();
        let report = suite
            .with_filters(filters.split(','))
            .run(|case| println!("{:8.1?} {case}", case.duration));
        assert_eq!(report.failed(), 0, "{report}");
        for case in report.cases() {
            assert!(case.verdict.reason().is_none_or(is_excused), "{case}");
        }
        // The portable plugins would pass too, if the vendor's declined everything.
        let (calls, routines) = (sim.calls(), vendor.pick(NVIDIAS, AMDS).split_whitespace());
        let routines = routines.chain(COLLECTIVES.split_whitespace());
        let unused = Vec::from_iter(routines.filter(|routine| calls.get(routine) == 0));
        assert!(unused.is_empty() || !filters.is_empty(), "never called: {unused:?}");
    });
}

#[test]
fn cuda_passes_when_the_newest_work_runs_first() {
    passes(&CUDA, 0, 32, "0");
}

#[test]
fn cuda_passes_on_its_second_device_in_a_random_order() {
    passes(&CUDA, 1, 32, "2");
}

#[test]
fn rocm_passes_with_wavefronts_of_64_in_a_random_order() {
    passes(&ROCM, 0, 64, "5");
}

#[test]
fn rocm_passes_with_wavefronts_of_32_when_awaited_work_runs_first() {
    passes(&ROCM, 1, 32, "4");
}
