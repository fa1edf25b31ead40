//! Graphs that are built node by node.

use std::collections::BTreeSet;
use std::ptr::null_mut;

use se_cuda_sys::driver::CUgraphExecUpdateResultInfo;

use crate::gpu::*;

pub(crate) const NOT_SUPPORTED: u32 = 801;

/// Calls a function whose arguments are alike for both vendors.
macro_rules! alike {
    ($gpu:expr, $cuda:ident, $hip:ident $arguments:tt) => {
        either!($gpu, $cuda $arguments, $hip $arguments)
    };
}

pub(crate) use alike;

impl Gpu {
    pub(crate) fn graph(self) -> usize {
        made(|p| alike!(self, cuGraphCreate, hipGraphCreate(p.cast(), 0)))
    }

    /// The graph that a stream captures into, and the nodes that its next work would follow.
    pub(crate) fn captured(self, stream: usize) -> (usize, Vec<usize>) {
        let [mut status, mut graph, mut list, mut len] = [0usize; 4];
        let [s, g, l, n] = [&raw mut status, &raw mut graph, &raw mut list, &raw mut len];
        let outcome = alike!(
            self,
            cuStreamGetCaptureInfo_v2,
            hipStreamGetCaptureInfo_v2(stream as _, s.cast(), null_mut(), g.cast(), l.cast(), n)
        );
        assert_eq!((outcome, status), (0, 1));
        (graph, (0..len).map(|at| unsafe { *(list as *const usize).add(at) }).collect())
    }

    /// Adds the one node that `work` gives a stream.
    fn node(self, graph: usize, after: &[usize], work: impl FnOnce(usize) -> u32) -> usize {
        let stream = self.stream();
        self.begin_into(stream, graph, after);
        assert_eq!(work(stream), 0);
        let node = self.captured(stream).1[0];
        assert_eq!(self.end(stream), Ok(graph));
        node
    }

    pub(crate) fn kernel_node(
        self,
        graph: usize,
        after: &[usize],
        function: usize,
        arguments: &[usize],
    ) -> usize {
        self.node(graph, after, |stream| self.launch(function, 1, stream, arguments))
    }

    pub(crate) fn fill_node(
        self,
        graph: usize,
        after: &[usize],
        to: usize,
        value: i32,
        words: usize,
    ) -> usize {
        self.node(graph, after, |stream| self.fill(to, value, words, stream))
    }

    pub(crate) fn try_instantiate(self, place: *mut usize, graph: usize) -> u32 {
        alike!(
            self,
            cuGraphInstantiateWithFlags,
            hipGraphInstantiateWithFlags(place.cast(), graph as _, 0)
        )
    }

    pub(crate) fn instantiate(self, graph: usize) -> usize {
        made(|p| self.try_instantiate(p, graph))
    }

    pub(crate) fn start(self, executable: usize, stream: usize) {
        assert_eq!(alike!(self, cuGraphLaunch, hipGraphLaunch(executable as _, stream as _)), 0);
    }

    /// The status, the reason and the node at fault.
    fn update(self, executable: usize, graph: usize) -> (u32, u32, usize) {
        let mut info = CUgraphExecUpdateResultInfo::default();
        let status = either!(
            self,
            cuGraphExecUpdate_v2(executable as _, graph as _, &mut info),
            hipGraphExecUpdate(
                executable as _,
                graph as _,
                (&raw mut info.errorNode).cast(),
                &mut info.result
            )
        );
        (status, info.result, info.errorNode as _)
    }
}

#[test]
fn nodes_follow_their_edges_and_an_executable_graph_is_a_copy() {
    on_both(lazy().seeds(0..2), |gpu, sim| {
        let (graph, add) = (gpu.graph(), gpu.kernel(c"add"));
        let (x, y, stream) = (gpu.alloc(4), gpu.upload(&[0, 0], 0), gpu.stream());
        let fill = gpu.fill_node(graph, &[], x, 40, 1);
        let kernel = gpu.kernel_node(graph, &[fill], add, &[x, 2]);
        gpu.node(graph, &[kernel], |stream| gpu.copy(y, x, 4, stream));
        gpu.kernel_node(graph, &[], add, &[y + 4, 5]);
        let executable = gpu.instantiate(graph);
        gpu.kernel_node(graph, &[], add, &[y + 4, 100]);
        assert_eq!(alike!(gpu, cuGraphDestroy, hipGraphDestroy(graph as _)), 0);
        assert_eq!(gpu.sync(0), 0);
        (0..2).for_each(|_| gpu.start(executable, stream));
        assert_eq!(gpu.download::<i32>(y, 2, stream), [42, 10]);
        assert_eq!([sim.live().get("graphs"), sim.live().get("executable_graphs")], [0, 1]);
    });
}

#[test]
fn unconnected_nodes_race_and_run_in_either_order() {
    on_both(lazy().seeds(2..3), |gpu, sim| {
        let (graph, x, stream) = (gpu.graph(), gpu.alloc(4), gpu.stream());
        (1..=2).for_each(|value| _ = gpu.fill_node(graph, &[], x, value, 1));
        let executable = gpu.instantiate(graph);
        let run = |_| {
            gpu.start(executable, stream);
            gpu.download::<i32>(x, 1, stream)[0]
        };
        assert_eq!(BTreeSet::from_iter((0..24).map(run)), [1, 2].into());
        expect_violation(sim, "no path orders them");
        gpu.start(executable, stream);
        assert_eq!(gpu.fill(x, 3, 1, gpu.stream()), 0);
        expect_violation(sim, "on another stream");
    });
}

#[test]
fn launches_of_one_executable_graph_run_one_after_another() {
    on_both(lazy(), |gpu, _| {
        let (graph, x, first, second) =
            (gpu.graph(), gpu.upload(&[0], 0), gpu.stream(), gpu.stream());
        gpu.kernel_node(graph, &[], gpu.kernel(c"add"), &[x, 1]);
        let executable = gpu.instantiate(graph);
        assert_eq!(gpu.sync(0), 0);
        [first, second].into_iter().for_each(|stream| gpu.start(executable, stream));
        assert_eq!(gpu.download::<i32>(x, 1, second), [2]);
    });
}

#[test]
fn a_graph_keeps_neither_memory_nor_modules_alive() {
    for mistake in ["its memory was freed", "which were freed", "its module was unloaded"] {
        on_both(lazy(), |gpu, sim| {
            let (graph, x, module) = (gpu.graph(), gpu.alloc(4), gpu.module(0));
            let add = made(|p| gpu.try_function(p, module, c"add"));
            match mistake {
                "its memory was freed" => gpu.fill_node(graph, &[], x, 0, 1),
                _ => gpu.kernel_node(graph, &[], add, &[x, 1]),
            };
            let executable = gpu.instantiate(graph);
            let released = match mistake.contains("module") {
                true => alike!(gpu, cuModuleUnload, hipModuleUnload(module as _)),
                false => gpu.free(x),
            };
            assert_eq!((released, sim.violations().len()), (0, 0));
            gpu.start(executable, 0);
            assert_eq!(gpu.sync(0), ILLEGAL_ADDRESS);
            expect_violation(sim, mistake);
        });
    }
}

#[test]
fn an_update_changes_later_launches_and_only_parameters() {
    on_both(lazy(), |gpu, sim| {
        let (add, x, y, pinned) = (gpu.kernel(c"add"), gpu.alloc(8), gpu.alloc(8), gpu.pinned(4));
        let build = |to, width, is_ordered: bool| {
            let graph = gpu.graph();
            let fill = gpu.fill_node(graph, &[], to, 10, width);
            (graph, fill, gpu.kernel_node(graph, &[fill][..is_ordered.into()], add, &[to, 1]))
        };
        let graph = build(x, 1, true).0;
        let executable = gpu.instantiate(graph);
        gpu.start(executable, 0);
        assert_eq!(gpu.update(executable, build(y, 1, true).0), (0, 0, 0));
        if gpu == Gpu::Hip {
            expect_violation(sim, "still queued");
        }
        assert_eq!(gpu.download::<i32>(x, 1, 0), [11]);
        let (wider, hosted, loose) =
            (build(y, 2, true), build(pinned, 1, true), build(y, 1, false));
        assert_eq!(gpu.update(executable, wider.0), (910, 5, wider.1));
        assert_eq!(gpu.update(executable, hosted.0), (910, 5, hosted.1));
        assert_eq!(gpu.update(executable, loose.0), (910, 2, loose.2));
        assert_eq!(gpu.update(executable, gpu.graph()), (910, 2, 0));
        gpu.start(executable, 0);
        assert_eq!(gpu.download::<i32>(y, 1, 0), [11]);
    });
}
