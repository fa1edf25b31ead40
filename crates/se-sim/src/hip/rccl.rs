//! RCCL's functions.

use se_rocm_sys::rccl::*;

use crate::engine::AMD;
use crate::routines::collective_routines;
use crate::settings::settings;

collective_routines!(AMD, hipStream_t, if settings().hip_version.0 >= 7 { 22606 } else { 22203 });
