//! What only the host checks in a portable kernel, and what the variables turn on in a program.
//! The conformance suite has the checks that every back end makes.

#[cfg(all(feature = "portable", target_os = "linux"))]
mod kernels;
mod variables;
