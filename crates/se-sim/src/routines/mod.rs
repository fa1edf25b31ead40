//! The functions whose C signatures the vendors share.
//!
//! Those of BLAS expect a library's `begin`, `operation`, `triangle` and `data_type` in scope.

mod collectives;
mod descriptors;
mod graphs;
mod matrices;
mod random;
mod vectors;

pub(crate) use collectives::collective_routines;
pub(crate) use descriptors::descriptor_routines;
pub(crate) use graphs::{graph_routines, handles};
pub(crate) use matrices::matrix_routines;
pub(crate) use random::random_routines;
pub(crate) use vectors::vector_routines;
