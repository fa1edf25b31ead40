//! The tests and the benchmark of the CUDA and ROCm back ends. It has no library.

/// Runs the Rust blocks of the manual's pages that need the simulator or the bindings.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../docs/bindings.md")]
    struct Bindings;
    #[doc = include_str!("../../../docs/cuda-and-rocm.md")]
    struct CudaAndRocm;
    #[doc = include_str!("../../../docs/simulator.md")]
    struct Simulator;
}
