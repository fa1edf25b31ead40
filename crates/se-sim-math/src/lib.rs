//! The arithmetic of the simulated vendor libraries.
//!
//! It is a crate of its own so that it can be optimized in every profile, and it has no
//! dependencies so that it shares no code with what it is used to test. Nothing public is generic,
//! since generic code would be compiled with its caller's settings: element types are values.

pub mod collective;
pub mod fourier;
mod matrix;
pub mod neural;
mod number;
mod product;
pub mod random;
pub mod triangular;
pub mod vector;

pub use matrix::{Matrix, Triangle};
pub use number::{Number, Type};
pub use product::{Activation, Gemm, Precision};
