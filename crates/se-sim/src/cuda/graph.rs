//! The CUDA driver's functions for graphs and capture.

use se_cuda_sys::driver::*;

use super::call;
use crate::engine::NVIDIA;
use crate::engine::graph::capture::Mode;
use crate::engine::graph::conditional::Branching;
use crate::engine::library::choose;
use crate::engine::task::Task;
use crate::ffi::{check_flags, exports, get, make, offer, put};
use crate::refusal::require;
use crate::routines::{graph_routines, handles};

graph_routines! {
    NVIDIA, CUstream, CUgraph, CUgraphNode, CUgraphExec, CUgraphEdgeData;
    cuGraphCreate, cuGraphDestroy, cuGraphInstantiateWithFlags, cuGraphLaunch, cuGraphExecDestroy;
    cuStreamBeginCapture_v2, cuStreamBeginCaptureToGraph, cuStreamEndCapture, cuStreamIsCapturing,
    cuStreamGetCaptureInfo_v2, cuThreadExchangeStreamCaptureMode;
}

exports! { SYMBOLS;
    fn cuGraphAddEmptyNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, len: usize,
    ) {
        let (mut session, after) = (NVIDIA.session()?, handles(after, len)?);
        make(node, || Ok(session.add_task(graph as _, &after, Task::Empty)? as _))
    }
    fn cuGraphAddNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, len: usize,
        parameters: *mut CUgraphNodeParams,
    ) {
        let (mut session, after, p) = (NVIDIA.active()?, handles(after, len)?, get(parameters)?);
        require!(p.reserved0 == [0; 3] && p.reserved2 == 0, InvalidValue, "reserved bytes are set");
        let is_conditional = p.type_ == CU_GRAPH_NODE_TYPE_CONDITIONAL;
        require!(is_conditional, NotSupported, "other nodes are simulated only through capture");
        let kinds = [
            (CU_GRAPH_COND_TYPE_IF, Branching::If),
            (CU_GRAPH_COND_TYPE_WHILE, Branching::While),
            (CU_GRAPH_COND_TYPE_SWITCH, Branching::Switch),
        ];
        let it = &mut (*parameters).__bindgen_anon_1.conditional;
        let kind = choose("conditional", it.type_, &kinds)?;
        let (place, handle) = ((graph as usize, &after[..]), (it.handle, it.ctx as _));
        make(node, || {
            let (id, bodies) = session.add_conditional(place, handle, kind, it.size)?;
            it.phGraph_out = bodies as _;
            Ok(id as _)
        })
    }
    fn cuGraphConditionalHandleCreate(
        handle: *mut CUgraphConditionalHandle, graph: CUgraph, context: CUcontext, default: u32,
        flags: u32,
    ) {
        check_flags(flags, CU_GRAPH_COND_ASSIGN_DEFAULT)?;
        let default = (flags != 0).then_some(default);
        make(handle, || NVIDIA.session()?.create_condition(graph as _, context as _, default))
    }
    fn cuGraphExecUpdate_v2(
        executable: CUgraphExec, graph: CUgraph, info: *mut CUgraphExecUpdateResultInfo,
    ) {
        let report = |result, node: usize| {
            let blank = CUgraphExecUpdateResultInfo::default();
            put(info, CUgraphExecUpdateResultInfo { result, errorNode: node as _, ..blank })
        };
        report(CU_GRAPH_EXEC_UPDATE_ERROR, 0)?;
        NVIDIA.active()?.update_executable(executable as _, graph as _, |(change, node)| {
            drop(report(change as u32, node))
        })?;
        report(CU_GRAPH_EXEC_UPDATE_SUCCESS, 0)
    }
}
