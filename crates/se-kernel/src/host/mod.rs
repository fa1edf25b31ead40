//! Portable source on the CPU: compiled by the system's C++ compiler, loaded, and run.
//!
//! A block runs from start to end on the thread that calls [`Kernel::run`]. A kernel with no
//! barrier and no warp function is a loop over its threads, which the compiler may vectorize. So
//! is the code between plain barriers. In any other kernel, each thread is a fiber that runs until
//! it must wait for others.
//!
//! ```
//! use se_core::LaunchConfig;
//! use se_core::kernel::Image;
//! use se_kernel::host::{self, Library, Options};
//!
//! let source = Image::source("__global__ void count(int* x) { x[threadIdx.x] = threadIdx.x; }");
//! let compiled = host::compile(&source, &Options::new())?;
//! let mut x = [0i32; 4];
//! let pointer = x.as_mut_ptr();
//! // SAFETY: the source only defines a kernel, and each of its four threads writes one element.
//! unsafe {
//!     let library = Library::load(compiled.bytes())?;
//!     let parameters = [std::ptr::from_ref(&pointer).cast()];
//!     library.kernel("count").unwrap().run(&LaunchConfig::new(1, 4), parameters.as_ptr(), 0..1)?;
//! }
//! assert_eq!(x, [0, 1, 2, 3]);
//! # Ok::<(), se_core::Error>(())
//! ```

mod abi;
mod check;
mod compile;
mod elf;
mod envelope;
mod kernel;
mod library;
mod options;
mod os;
mod program;
mod regions;
mod rewrite;
mod stacks;

pub use compile::compile;
pub use kernel::{Kernel, ParameterLayout};
pub use library::{Library, Symbol};
pub use options::{Options, compiler};

/// The most shared memory that a block can have, in bytes.
pub const MAX_SHARED_MEMORY: u32 = 228 << 10;

/// The most threads that a block can have.
pub const MAX_THREADS: u32 = 1024;
