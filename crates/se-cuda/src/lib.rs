//! The CUDA back end: NVIDIA's GPUs, through a driver that is found at run time.
//!
//! Building needs no toolkit. Running needs the driver alone; portable source also needs NVRTC,
//! and each plugin its library. Each device uses its primary context, as the CUDA runtime does, and
//! every call leaves the thread's current context as it was.
//!
//! ```
//! match se_cuda::platform().executor(0) {
//!     Ok(executor) => {
//!         let stream = executor.stream()?;
//!         assert_eq!(stream.download(&stream.upload(&[1u32, 2, 3])?)?, [1, 2, 3]);
//!     }
//!     Err(why) => println!("no NVIDIA GPU: {why}"),
//! }
//! # Ok::<(), se_core::Error>(())
//! ```

mod device;
mod error;
mod foreign;
mod graph;
mod load;
mod module;
mod platform;
mod plugins;
mod stream;
mod tensor_map;

use std::sync::LazyLock;

pub use foreign::{executor_from_raw, raw_context};
use platform::Cuda;
use se_core::{Executor, Platform, Result};
use se_cuda_sys as sys;
use se_gpu::{Device, Runtime};
pub use se_loader::Report;
pub use tensor_map::{Interleave, L2Promotion, Swizzle, TensorMap, TensorMapLayout};

/// The platform's name in selectors and plugin registries.
pub const NAME: &str = "cuda";

static RUNTIME: Runtime<Cuda> = Runtime::new();

/// The process's CUDA platform. The driver is loaded when it is first asked about its devices.
pub fn platform() -> Platform {
    static PLATFORM: LazyLock<Platform> = LazyLock::new(new_platform);
    PLATFORM.clone()
}

/// A CUDA platform of its own over the same devices. Each can be opened with its own options, and
/// has its own pool of memory and statistics, which suits tests.
pub fn new_platform() -> Platform {
    plugins::register();
    RUNTIME.platform()
}

/// Searches for the driver, the compiler and each library that this build uses, in that order, and
/// tells what was found and where.
pub fn libraries() -> Vec<&'static Report> {
    let first = [sys::driver::report(), sys::nvrtc::report()];
    first.into_iter().chain(plugins::libraries()).chain([sys::nvml::report()]).collect()
}

/// Runs `work` with the executor's context current on this thread, and then puts back the one that
/// was. Foreign code in there uses the same device, and each of our calls saves two of the driver's.
pub fn with_context<R>(executor: &Executor, work: impl FnOnce() -> R) -> Result<R> {
    Device::<Cuda>::of(executor)?.with_context(|_| Ok(work()))
}

/// Chooses whether the executor's timers hold a stream back with a delay kernel while the host
/// enqueues, as they do at first. Without it each command is timed by itself, with the
/// microseconds that it takes to reach the device.
pub fn set_timer_delay(executor: &Executor, enabled: bool) -> Result<()> {
    Device::<Cuda>::of(executor).map(|device| device.set_timer_delay(enabled))
}
