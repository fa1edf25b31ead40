//! The plugins over AMD's libraries.

#[cfg(feature = "blas")]
mod blas;
#[cfg(feature = "collective")]
mod collective;
#[cfg(feature = "dnn")]
mod dnn;
#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "rng")]
mod rng;
#[cfg(feature = "blas")]
mod solver;

use se_loader::Report;

use crate::sys;

pub(crate) fn register() {
    #[cfg(feature = "blas")]
    se_gpu::blas::register::<blas::Rocblas>();
    #[cfg(feature = "blas")]
    se_gpu::library::offer::<blas::Rocblas>();
    #[cfg(feature = "blas")]
    se_gpu::blas::solver::register::<solver::Rocsolver>();
    #[cfg(feature = "dnn")]
    se_gpu::dnn::register::<dnn::Miopen>();
    #[cfg(feature = "dnn")]
    se_gpu::library::offer::<dnn::Miopen>();
    #[cfg(feature = "fft")]
    se_gpu::fft::register::<fft::Rocfft>();
    #[cfg(feature = "rng")]
    rng::register();
    #[cfg(feature = "collective")]
    se_gpu::collective::register::<collective::Rccl>();
}

/// Searches for each library that this build's plugins use.
pub(crate) fn libraries() -> impl Iterator<Item = &'static Report> {
    let all = [
        cfg!(feature = "blas").then(sys::rocblas::report),
        cfg!(feature = "blas").then(sys::rocsolver::report),
        cfg!(feature = "fft").then(sys::rocfft::report),
        cfg!(feature = "rng").then(sys::rocrand::report),
        cfg!(feature = "dnn").then(sys::miopen::report),
        cfg!(feature = "collective").then(sys::rccl::report),
    ];
    all.into_iter().flatten()
}
