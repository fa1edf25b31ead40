//! NCCL's functions.

use se_cuda_sys::nccl::*;

use crate::engine::NVIDIA;
use crate::routines::collective_routines;

collective_routines!(NVIDIA, cudaStream_t, NCCL_VERSION_CODE as c_int);
