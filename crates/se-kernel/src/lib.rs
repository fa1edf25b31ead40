//! One CUDA C source for every device.
//!
//! A [`Unit`] is source with its headers gathered, and [`scan`] reads its kernels' signatures with
//! no compiler. What a compiler makes of it is kept in the [`cache`]. The rest is behind features:
//!
//! | feature | module |
//! |---|---|
//! | `host` | compiles with the system's C++ compiler, and runs kernels on the CPU |
//! | `cuda` | chooses among PTX, CUBIN and fatbin images, and compiles with NVRTC |
//! | `rocm` | chooses among code objects, and compiles with hipRTC |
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
pub use code::Code;
pub use name::same_name;
pub use scan::{Declarations, Dialect, KernelDecl, SymbolDecl, scan};
pub use unit::Unit;
