//! One CUDA C source for every device.
//!
//! [`scan`] reads the signatures of a source's kernels with no compiler. What a compiler makes of
//! it is kept in the [`cache`]. The rest is behind features:
//!
//! | feature | module |
//! |---|---|
//! | `host` | for `se-host` alone: compiles with a C++ compiler, and runs kernels on the CPU |
//! | `cuda` | compiles with NVRTC |
//! | `rocm` | compiles with hipRTC |
//! | `opencl` | for `se-opencl` alone: translates to OpenCL C, and reads SPIR-V |
//! | `binary` | reads the architecture and the parameter layouts of compiled GPU code |
//! | `build` | compiles ahead of time, from a build script |

#[cfg(feature = "binary")]
pub mod binary;
#[cfg(feature = "build")]
pub mod build;
pub mod cache;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod code;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod demangle;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod host;
#[cfg(any(feature = "cuda", feature = "host", feature = "opencl", feature = "rocm"))]
mod includes;
mod lex;
mod name;
#[cfg(feature = "opencl")]
#[doc(hidden)]
pub mod opencl;
#[cfg(feature = "rocm")]
pub mod rocm;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod rtc;
mod scan;
mod unit;

#[cfg(any(feature = "cuda", feature = "rocm"))]
#[doc(hidden)]
pub use code::Code;
#[doc(hidden)]
pub use name::same_name;
#[doc(hidden)]
pub use scan::Dialect;
pub use scan::{Declarations, KernelDecl, SymbolDecl, scan};
#[doc(hidden)]
pub use unit::Unit;
