//! Stream capture, and graphs.
//!
//! Each graph is one plain capture. HIP 6 has no conditional node, calls its capture into a graph a
//! beta, and does not say what an update does to a launch in flight.

use std::ptr::null_mut;

use se_core::Result;
use se_gpu::driver::{ExecutableHandle, GraphCalls, GraphHandle, StreamHandle};

use crate::Hip;
use crate::error::call;
use crate::sys::hip::*;

// SAFETY: each method is HIP's call of that meaning.
unsafe impl GraphCalls for Hip {
    const CAPTURE_SPANS_DEVICES: bool = true;

    fn exchange_capture_mode(&self, mut mode: u32) -> Result<u32> {
        // SAFETY: it swaps one number.
        unsafe { call!(self.api, hipThreadExchangeStreamCaptureMode(&mut mode)) }.map(|()| mode)
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipStreamBeginCapture(stream.get(), hipStreamCaptureModeRelaxed)) }
    }

    unsafe fn end_capture(&self, stream: StreamHandle) -> Result<GraphHandle> {
        let mut graph = null_mut();
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipStreamEndCapture(stream.get(), &mut graph)) }
            .map(|()| graph.into())
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipGraphDestroy(graph.get())) }
    }

    unsafe fn instantiate(&self, graph: GraphHandle) -> Result<ExecutableHandle> {
        let mut executable = null_mut();
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipGraphInstantiateWithFlags(&mut executable, graph.get(), 0))? };
        Ok(executable.into())
    }

    unsafe fn destroy_executable(&self, executable: ExecutableHandle) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipGraphExecDestroy(executable.get())) }
    }

    unsafe fn launch_graph(
        &self,
        executable: ExecutableHandle,
        stream: StreamHandle,
    ) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { call!(self.api, hipGraphLaunch(executable.get(), stream.get())) }
    }
}
