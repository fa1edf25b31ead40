//! What we bind of NVRTC.

use super::{Library, releases};

pub(super) const LIBRARY: Library = Library {
    name: "NVRTC",
    folder: "crates/se-cuda-sys/src/nvrtc",
    header: "nvrtc.h",
    releases: releases::CUDA,
    stem: "nvrtc",
    functions: "
        nvrtcVersion nvrtcGetErrorString nvrtcGetNumSupportedArchs nvrtcGetSupportedArchs
        nvrtcCreateProgram nvrtcDestroyProgram nvrtcCompileProgram nvrtcGetProgramLogSize
        nvrtcGetProgramLog nvrtcAddNameExpression nvrtcGetLoweredName nvrtcGetPTXSize nvrtcGetPTX
        nvrtcGetCUBINSize nvrtcGetCUBIN",
    ..Library::PLAIN
};
