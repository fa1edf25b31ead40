//! Breaks each of the vendors' rules on purpose, and sees the simulator object.
//!
//! The libraries are opened by the production loader, and called as a C program would.

// The whole of each test calls C, with the mistakes that its name states and no others. The
// simulator checks an address before it follows one that the test has got wrong.
#![allow(clippy::undocumented_unsafe_blocks)]

mod blas;
mod capture;
mod collectives;
mod compilers;
mod conditionals;
mod contexts;
mod controls;
mod convolutions;
mod fourier;
mod gpu;
mod graphs;
mod launches;
mod matmul;
mod memory;
mod neural;
mod ordering;
mod queries;
mod random;
mod recurrent;
mod routines;
mod solvers;
