//! Kernels that a build script compiles, so that the program needs no compiler where it runs.

use se_core::{ModuleSpec, kernel};

/// The module of `kernels/scale.cu`, in every form that the build could make, and as source.
pub fn module() -> ModuleSpec {
    include!(concat!(env!("OUT_DIR"), "/scale.rs"))
}

/// Runs the Rust blocks of the manual's page on this.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../docs/ahead-of-time.md")]
    struct AheadOfTime;
}
