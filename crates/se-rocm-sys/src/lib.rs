//! Bindings to AMD's libraries, which are found and opened at run time.
//!
//! **Internal to stream-executor.** Any release may change anything here.
//!
//! Building needs no ROCm. Each module has its library's types and constants under their C
//! names, a table `Api` of its functions, and `load`, which searches for it once.
//!
//! ```
//! let report = se_rocm_sys::hip::report();
//! match report.found() {
//!     Some(found) => println!("HIP {} at {}", found.version(), found.path().display()),
//!     None => println!("{report}"),
//! }
//! ```

#![cfg_attr(doc, doc(hidden))]

pub mod hip;
pub mod hiprtc;
pub mod miopen;
pub mod rccl;
mod release;
pub mod rocblas;
pub mod rocfft;
pub mod rocrand;
pub mod rocsolver;

/// Where ROCm's libraries are installed.
const LAYOUT: &se_loader::Layout = &se_loader::Layout {
    variables: &["ROCM_PATH", "HIP_PATH"],
    prefixes: &["/opt/rocm", "/opt/rocm-*"],
    packages: &["_rocm_sdk_core/lib", "_rocm_sdk_libraries*/lib", "torch/lib"],
};
