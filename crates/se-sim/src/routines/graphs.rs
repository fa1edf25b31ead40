//! The drivers' functions for graphs and capture.

use crate::engine::Id;
use crate::ffi::list;
use crate::refusal::{Outcome, refusal};

/// Copies a list of handles.
///
/// # Safety
/// `start` must be readable for `len` of them, or null.
pub(crate) unsafe fn handles<T>(start: *const *mut T, len: usize) -> Outcome<Vec<Id>> {
    let len = len.try_into().map_err(|_| refusal!(InvalidValue, "{len} nodes are too many"))?;
    // SAFETY: the caller vouches for the list.
    unsafe { list(start.cast(), len) }
}

/// Defines `SHARED`, given a driver, its types and the names of its functions.
macro_rules! graph_routines {
    (
        $driver:ident, $stream:ty, $graph:ty, $node:ty, $executable:ty, $edge:ty;
        $create:ident, $destroy:ident, $instantiate:ident, $launch:ident, $destroy_executable:ident;
        $begin:ident, $begin_into:ident, $end:ident, $is_capturing:ident, $info:ident,
        $exchange:ident;
    ) => {
        $crate::ffi::exports! { SHARED;
            fn $create(graph: *mut $graph, flags: u32) {
                check_flags(flags, 0)?;
                make(graph, || Ok($driver.in_context()?.create_graph() as _))
            }
            fn $destroy(graph: $graph) {
                $driver.session()?.destroy_graph(graph as _)
            }

            fn $instantiate(executable: *mut $executable, graph: $graph, flags: u64) {
                // Freeing on launch and the nodes' priorities change nothing here.
                check_flags(u32::try_from(flags).unwrap_or(u32::MAX), 1 | 8)?;
                make(executable, || Ok($driver.active()?.instantiate(graph as _)? as _))
            }
            fn $launch(executable: $executable, stream: $stream) or_idle(()) {
                $driver.active()?.launch_graph(executable as _, stream as _)
            }
            fn $destroy_executable(executable: $executable) {
                $driver.session()?.destroy_executable(executable as _)
            }

            fn $begin(stream: $stream, mode: u32) {
                $driver.active()?.begin_capture(stream as _, Mode::new(mode)?, None)
            }
            fn $begin_into(
                stream: $stream, graph: $graph, after: *const $node, data: *const $edge,
                len: usize, mode: u32,
            ) {
                require!(data.is_null(), NotSupported, "data on edges is not simulated");
                let target = Some((graph as _, handles(after, len)?));
                $driver.active()?.begin_capture(stream as _, Mode::new(mode)?, target)
            }
            fn $end(stream: $stream, graph: *mut $graph) {
                let outcome = $driver.active()?.end_capture(stream as _);
                offer(graph, *outcome.as_ref().unwrap_or(&0) as _);
                outcome.map(drop)
            }
            fn $is_capturing(stream: $stream, status: *mut u32) {
                put(status, $driver.active()?.capture_info(stream as _)?.status)
            }
            fn $info(
                stream: $stream, status: *mut u32, id: *mut u64, graph: *mut $graph,
                nodes: *mut *const $node, len: *mut usize,
            ) {
                let info = $driver.active()?.capture_info(stream as _)?;
                offer(id, info.id as _);
                offer(graph, info.graph as _);
                offer(nodes, info.tail.0 as _);
                offer(len, info.tail.1);
                put(status, info.status)
            }
            fn $exchange(mode: *mut u32) or_idle(()) {
                put(mode, $driver.exchange_capture_mode(Mode::new(get(mode)?)?) as u32)
            }
        }
    };
}

pub(crate) use graph_routines;
