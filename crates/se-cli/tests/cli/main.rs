//! The `se` program, from its arguments and variables to its output and status.

#[cfg(target_os = "linux")]
mod bundle;
mod commands;
mod doctor;
mod manual;
mod profile;
mod programs;
#[cfg(target_os = "linux")]
mod simulated;
mod support;
mod tracing;
