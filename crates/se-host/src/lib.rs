//! The host back end: the machine's CPUs as a device.
//!
//! Its streams are asynchronous and run side by side, and their kernels share one pool of threads.
//!
//! ```
//! let stream = se_host::platform().executor(0)?.stream()?;
//! let mut x = stream.upload(&[1u32, 2, 3])?;
//! stream.fill(x.slice_mut(1..)?, 7)?;
//! assert_eq!(stream.download(&x)?, [1, 7, 7]);
//! # Ok::<(), se_core::Error>(())
//! ```
//!
//! | variable | meaning |
//! |---|---|
//! | `SE_HOST_DEVICES` | how many devices [`platform`] presents; they share the CPUs and the memory |
//! | `SE_HOST_THREADS` | the threads that work on one kernel |
//! | `SE_HOST_ISA` | the widest vector instructions to use: `scalar`, `neon`, `avx2` or `avx512` |
//! | `SE_HOST_FORM` | `source` runs the CUDA C of a module that also has a Rust form, as a GPU would |
//! | `SE_HOST_CXX` | the C++ compiler for kernels in CUDA C, with the feature `portable` |

mod device;
mod module;
mod os;
mod platform;
#[cfg(any(feature = "blas", feature = "dnn", feature = "fft", feature = "rng"))]
mod plugins;
#[cfg(feature = "portable")]
mod portable;
mod stream;
mod timer;

use std::sync::LazyLock;

use se_core::Platform;

/// The platform's name in selectors and plugin registries.
pub const NAME: &str = "host";

/// The process's host platform, with one device or `SE_HOST_DEVICES`.
pub fn platform() -> Platform {
    static PLATFORM: LazyLock<Platform> = LazyLock::new(|| create(platform::devices_from_env()));
    PLATFORM.clone()
}

/// A host platform of its own with `devices` devices. Each can be opened with its own options,
/// and has its own pool of memory and statistics, which suits tests.
pub fn new_platform(devices: usize) -> Platform {
    create(Ok(devices))
}

fn create(devices: se_core::Result<usize>) -> Platform {
    #[cfg(any(feature = "blas", feature = "dnn", feature = "fft", feature = "rng"))]
    plugins::register();
    Platform::new(platform::HostPlatform { devices })
}
