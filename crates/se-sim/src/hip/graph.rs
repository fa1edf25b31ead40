//! The HIP runtime's functions for graphs and capture.

use se_rocm_sys::hip::*;

use super::call;
use crate::engine::AMD;
use crate::engine::graph::capture::Mode;
use crate::ffi::{check_flags, exports, get, make, offer, put};
use crate::refusal::require;
use crate::routines::{graph_routines, handles};

graph_routines! {
    AMD, hipStream_t, hipGraph_t, hipGraphNode_t, hipGraphExec_t, hipGraphEdgeData;
    hipGraphCreate, hipGraphDestroy, hipGraphInstantiateWithFlags, hipGraphLaunch,
    hipGraphExecDestroy;
    hipStreamBeginCapture, hipStreamBeginCaptureToGraph, hipStreamEndCapture, hipStreamIsCapturing,
    hipStreamGetCaptureInfo_v2, hipThreadExchangeStreamCaptureMode;
}

exports! { SYMBOLS;
    fn hipGraphExecUpdate(
        executable: hipGraphExec_t, graph: hipGraph_t, culprit: *mut hipGraphNode_t,
        result: *mut hipGraphExecUpdateResult,
    ) {
        let report = |why, node: usize| put(culprit, node as _).and_then(|()| put(result, why));
        report(hipGraphExecUpdateError, 0)?;
        AMD.active()?.update_executable(executable as _, graph as _, |(change, node)| {
            drop(report(change as u32, node))
        })?;
        report(hipGraphExecUpdateSuccess, 0)
    }
}
