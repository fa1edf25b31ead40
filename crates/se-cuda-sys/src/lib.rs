//! Bindings to NVIDIA's libraries, which are found and opened at run time.
//!
//! **Internal to stream-executor.** Any release may change anything here.
//!
//! Building needs no toolkit. Each module has its library's types and constants under their C
//! names, a table `Api` of its functions, and `load`, which searches for it once.
//!
//! ```
//! match se_cuda_sys::driver::load() {
//!     // SAFETY: `cuInit` has no preconditions.
//!     Ok(api) => println!("cuInit gives {:?}", unsafe { api.cuInit(0) }),
//!     Err(report) => println!("{}", report.details()),
//! }
//! ```

#![cfg_attr(doc, doc(hidden))]

pub mod cublas;
pub mod cublaslt;
pub mod cudnn;
pub mod cufft;
pub mod curand;
pub mod cusolver;
pub mod driver;
pub mod nccl;
pub mod nvml;
pub mod nvrtc;
mod toolkit;
