//! `rustfft`'s planners for `f32` and `f64`.
//!
//! **Internal to stream-executor.** Any release may change anything here.
//!
//! They are generic, and take longer to compile than the rest of the host's back end. Here they are
//! compiled once, and not again with each change to the crates that the back end depends on.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]

use std::sync::Arc;

pub use rustfft::num_complex::Complex;
pub use rustfft::{Fft, FftNum};
use rustfft::{FftDirection, FftPlanner, FftPlannerScalar};

/// `f32` or `f64`.
pub trait Planned: FftNum {
    /// The transform of one line, with the CPU's vector instructions if `vectors` allows them.
    fn plan(length: usize, is_inverse: bool, vectors: bool) -> Arc<dyn Fft<Self>>;
}

macro_rules! planned {
    ($real:ty) => {
        impl Planned for $real {
            #[inline(never)]
            fn plan(length: usize, is_inverse: bool, vectors: bool) -> Arc<dyn Fft<Self>> {
                let direction =
                    if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                // A planner remembers all that it has planned, so none is kept.
                match vectors {
                    true => FftPlanner::new().plan_fft(length, direction),
                    false => FftPlannerScalar::new().plan_fft(length, direction),
                }
            }
        }
    };
}

planned!(f32);
planned!(f64);
