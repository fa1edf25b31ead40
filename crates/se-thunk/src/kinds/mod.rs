//! The kinds of thunk. Each is plain data that converts into a [`Thunk`](crate::Thunk).
//!
//! One that calls a library holds that library's descriptor, and uses a region that is longer than
//! it needs from its start. Where an output "may be" an input, it is that very region or apart.

mod arithmetic;
#[cfg(feature = "blas")]
mod blas;
#[cfg(feature = "collective")]
mod collective;
mod conditional;
mod copy;
mod custom_call;
#[cfg(feature = "dnn")]
mod dnn;
mod dynamic_slice;
#[cfg(feature = "fft")]
mod fft;
mod infeed;
mod kernel;
mod memset32;
mod memzero;
mod outfeed;
#[cfg(feature = "rng")]
mod random;
mod replica_id;
mod sequential;
mod tuple;
mod while_loop;
mod window;

pub use arithmetic::{Arithmetic, ArithmeticOp};
#[cfg(feature = "blas")]
pub use blas::*;
#[cfg(feature = "collective")]
pub use collective::*;
pub use conditional::{Conditional, Selector};
pub use copy::Copy;
pub use custom_call::CustomCall;
#[cfg(feature = "dnn")]
pub use dnn::*;
pub use dynamic_slice::DynamicSlice;
#[cfg(feature = "fft")]
pub use fft::Fft;
pub use infeed::{FeedTensor, Infeed};
pub use kernel::{Kernel, KernelArgument};
pub use memset32::Memset32;
pub use memzero::Memzero;
pub use outfeed::Outfeed;
#[cfg(feature = "rng")]
pub use random::{Random, RandomSeed};
pub use replica_id::ReplicaId;
pub use sequential::Sequential;
pub use tuple::Tuple;
pub use while_loop::{Trips, While};
pub use window::{Offset, Window};
