//! What we bind of hipRTC.

use super::{Library, releases};

pub(super) const LIBRARY: Library = Library {
    name: "hipRTC",
    folder: "crates/se-rocm-sys/src/hiprtc",
    header: "hip/hiprtc.h",
    releases: releases::HIPRTC,
    stem: "hiprtc",
    functions: "
        hiprtcVersion hiprtcGetErrorString hiprtcCreateProgram hiprtcDestroyProgram
        hiprtcCompileProgram hiprtcGetProgramLogSize hiprtcGetProgramLog hiprtcAddNameExpression
        hiprtcGetLoweredName hiprtcGetCodeSize hiprtcGetCode",
    ..Library::PLAIN
};
