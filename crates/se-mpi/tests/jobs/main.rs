//! Jobs of real processes on this machine, under each installed `mpirun`.
//!
//! A test starts itself again as every rank.
#![cfg(target_os = "linux")]

mod exercise;
mod failures;
mod gpus;
mod results;
mod starting;
mod support;
