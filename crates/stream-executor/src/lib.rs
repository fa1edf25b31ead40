//! One API for streams, memory, kernels and math libraries, on a device that is chosen at run time.
//!
//! ```
//! use stream_executor::prelude::*;
//!
//! let executor = stream_executor::open("auto")?; // or "cuda:1", "rocm", "host"
//! let stream = executor.stream()?;
//! let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;
//! stream.axpy(2.0, &x, &mut y)?;
//! assert_eq!(stream.download(&y)?, [12.0, 24.0, 36.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! This crate only gathers the others. Its features choose the back ends (`host`, `cuda`, `rocm`,
//! `opencl`), the libraries (`blas`, `collective`, `dnn`, `fft`, `rng`), CUDA C on the host
//! (`portable`), programs (`thunk`), `dlpack` and `mpi`. All but `mpi` are on by default.

#![forbid(unsafe_code)]

#[cfg(feature = "blas")]
pub use se_blas as blas;
#[cfg(feature = "collective")]
pub use se_collective as collective;
pub use se_core::*;
#[cfg(feature = "dlpack")]
pub use se_dlpack as dlpack;
#[cfg(feature = "dnn")]
pub use se_dnn as dnn;
#[cfg(feature = "fft")]
pub use se_fft as fft;
#[cfg(feature = "mpi")]
pub use se_mpi as mpi;
pub use se_registry::*;
#[cfg(feature = "rng")]
pub use se_rng as rng;
#[cfg(feature = "thunk")]
pub use se_thunk as thunk;

/// The names that most programs use.
pub mod prelude {
    #[cfg(feature = "blas")]
    pub use se_blas::{
        Activation, Blas, Cholesky, Gemm, GemmPlan, Gemv, Ger, MatrixLayout, Side, Solver, Syrk,
        Triangle, Trsm, Vectors,
    };
    #[cfg(feature = "collective")]
    pub use se_collective::{Collectives, Communicator, Reduction};
    pub use se_core::kernel::Image;
    pub use se_core::{
        Args, Autotuner, Block, Buffer, CommandBuffer, DType, DeviceOptions, Element, Error,
        ErrorKind, Event, Executor, Kernel, KernelSpec, LaunchConfig, MemorySpace, ModuleSpec,
        Recorder, Result, SharedView, Slice, SliceMut, Stream,
    };
    #[cfg(feature = "dnn")]
    pub use se_dnn::{
        ActivationMode, Attention, BatchNorm, BinaryOp, Convolution, ConvolutionExtras,
        ConvolutionOptions, ConvolutionPlan, Dnn, Elementwise, HeadStrides, LayerNorm,
        PackedConvolutionPlan, Pooling, PoolingMode, Softmax, TensorLayout, Transform,
    };
    #[cfg(feature = "fft")]
    pub use se_fft::{Fft, FftLayout, FftPlan, Fourier, Scaling};
    #[cfg(feature = "rng")]
    pub use se_rng::{Distribution, Generator, Random};
    #[cfg(feature = "thunk")]
    pub use se_thunk::{Program, ProgramBuilder, RunOptions, Tensor, kinds};
}

#[cfg(test)]
mod handles;

/// Runs the Rust blocks of the README and the manual as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/streams-and-memory.md")]
    struct StreamsAndMemory;
    #[doc = include_str!("../../../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../../docs/command-buffers.md")]
    struct CommandBuffers;
    #[doc = include_str!("../../../docs/dnn.md")]
    struct NeuralNetworks;
    #[doc = include_str!("../../../docs/recurrent.md")]
    struct RecurrentNetworks;
    #[doc = include_str!("../../../docs/blas.md")]
    struct Blas;
    #[doc = include_str!("../../../docs/fft.md")]
    struct Fft;
    #[doc = include_str!("../../../docs/random.md")]
    struct Random;
    #[doc = include_str!("../../../docs/programs.md")]
    struct Programs;
    #[doc = include_str!("../../../docs/many-devices.md")]
    struct ManyDevices;
    #[doc = include_str!("../../../docs/clusters.md")]
    struct Clusters;
    #[doc = include_str!("../../../docs/tracing.md")]
    struct Tracing;
    #[doc = include_str!("../../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../../docs/interop.md")]
    struct Interop;
}

#[cfg(doctest)]
#[doc = include_str!("../tests/soundness/rejected.md")]
struct RejectedByTheCompiler;
