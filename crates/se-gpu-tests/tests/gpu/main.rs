//! The CUDA and ROCm back ends on the simulated drivers, and on the real ones where no GPU is.
//!
//! A simulated test runs in a child process, and fails if the driver saw any of its rules broken.

mod beside_cudarc;
mod blas;
mod collectives;
mod conformance;
mod copies;
mod discovery;
mod dlpack;
mod dnn;
mod failures;
mod fft;
mod foreign;
mod graphs;
mod heap;
mod launches;
mod lifetime;
mod matmul;
mod memory;
mod modules;
mod random;
mod real;
mod solver;
mod support;
mod tensor_maps;
mod timers;
