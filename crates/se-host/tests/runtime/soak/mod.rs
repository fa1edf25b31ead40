//! Many threads give mixed work to shared streams for long, while allocations and callbacks fail.
//!
//! Each thread knows what its own buffers must hold, and all add to one shared counter. The `soak`
//! example runs this at full size.

mod worker;

use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use se_core::{Block, DeviceOptions, Executor, Kernel, KernelSpec, MemorySpace, Result};
use se_core::{SharedView, Stream};
use worker::Worker;

use crate::heap::LIVE_BYTES;

const LIMIT: usize = 32 << 20;
/// The memory in use is measured after each.
const ROUNDS: u64 = 10;
/// By how much the heap after the last round may exceed its height after the first three: the
/// streams' queues keep some capacity. At full size it is under a byte for each operation.
const SLACK: usize = 4 << 20;
/// No operation takes this long.
const HANG: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) threads: u64,
    pub(crate) streams: usize,
    pub(crate) operations: u64,
    /// About one operation in so many fails a callback, and one allocates up to the limit.
    pub(crate) trouble: u32,
}

/// What all threads share.
struct World {
    size: Size,
    executor: Executor,
    streams: Vec<RwLock<Stream>>,
    mix: Kernel,
    count: Kernel,
    counter: SharedView<u32>,
    progress: AtomicU64,
}

impl World {
    fn new(size: Size) -> Result<Self> {
        let options = DeviceOptions::new()
            .with_memory_limit(LIMIT)
            .with_memory_wait(Duration::from_millis(20));
        let executor = se_host::new_platform(1).executor_with(0, &options)?;
        let mix = |block: &Block, y: &mut [u32], x: &[u32]| {
            worker::mix(y, &x[block.chunk(x.len())]);
        };
        let count = |_: &Block, counter: &mut [u32]| counter[0] += 1;
        let streams = (0..size.streams).map(|_| executor.stream().map(RwLock::new));
        Ok(Self {
            size,
            streams: streams.collect::<Result<_>>()?,
            mix: executor.load_kernel(&KernelSpec::rust("mix", mix))?,
            count: executor.load_kernel(&KernelSpec::rust("count", count))?,
            counter: executor.stream()?.alloc(1)?.into_shared(),
            progress: AtomicU64::new(0),
            executor,
        })
    }

    /// Gives each worker `operations` to do, and returns the most that the heap held meanwhile.
    fn round(&self, workers: &mut [Worker<'_>], operations: u64) -> usize {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            for (worker, running) in workers.iter_mut().zip(std::iter::repeat(running)) {
                scope.spawn(move || {
                    let _running = running;
                    worker.run(operations).unwrap();
                });
            }
            let (mut peak, mut seen, mut still) = (0, 0, Duration::ZERO);
            let glance = Duration::from_millis(10);
            while ended.recv_timeout(glance) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(LIVE_BYTES.load(Relaxed));
                let now = self.progress.load(Relaxed);
                still = if now == seen { still + glance } else { Duration::ZERO };
                seen = now;
                if still > HANG {
                    eprintln!("the soak test hangs after {now} operations");
                    std::process::abort();
                }
            }
            peak
        })
    }
}

/// Panics unless all is well. It tells how often each thing happened.
pub(crate) fn run(size: Size, mut report: impl FnMut(String)) -> BTreeMap<&'static str, u64> {
    let world = World::new(size).unwrap();
    let executor = world.executor.clone();
    let mut workers: Vec<_> =
        (0..size.threads).map(|seed| Worker::new(&world, seed).unwrap()).collect();
    let mut heights = Vec::new();
    for _ in 0..ROUNDS {
        let peak = world.round(&mut workers, size.operations.div_ceil(ROUNDS * size.threads));
        executor.release_memory();
        executor.synchronize().unwrap();
        let (done, heap) = (world.progress.load(Relaxed), LIVE_BYTES.load(Relaxed));
        report(format!("{done} operations: heap {} KiB, at most {} KiB", heap >> 10, peak >> 10));
        heights.push(heap);
    }
    let (warm, last) = (*heights[..3].iter().max().unwrap(), heights[heights.len() - 1]);
    assert!(last <= warm + SLACK, "the heap grows: {heights:?}");

    let mut totals = BTreeMap::new();
    for (what, count) in workers.into_iter().flat_map(|worker| worker.finish().unwrap()) {
        *totals.entry(what).or_default() += count;
    }
    let counted = executor.stream().unwrap().download(&world.counter).unwrap()[0];
    assert_eq!(u64::from(counted), totals["shared additions"]);
    assert!(totals["failed callbacks"] > 0 && totals["refused allocations"] > 0, "{totals:?}");
    drop(world);
    executor.synchronize().unwrap();
    let stats = executor.memory_stats(MemorySpace::Device);
    assert!(stats.in_use == 0 && stats.peak_reserved <= LIMIT, "{stats:?}");
    totals
}
