//! The library's threads sleep when idle, and go with their memory when the last handle does.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use se_core::{Args, Block, DeviceOptions, KernelSpec, Priority, WaitMode};

use crate::support::{Gate, HANG, alone};
use crate::{counting, heap};

/// The compute pool belongs to the process, so its workers are not among these.
const DEVICE_THREADS: [&str; 3] = ["se-stream", "se-reaper", "se-background"];

#[derive(Debug, PartialEq)]
struct Thread {
    name: String,
    asleep: bool,
    context_switches: u64,
}

/// The threads whose names are `wanted`, by id.
fn threads(wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Thread> {
    let describe = |status: String| {
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let switches = |key| field(key)?.parse::<u64>().ok();
        let thread = Thread {
            name: field("Name:")?.to_owned(),
            asleep: field("State:")?.starts_with('S'),
            context_switches: switches("voluntary_ctxt_switches:")?
                + switches("nonvoluntary_ctxt_switches:")?,
        };
        Some((field("Pid:")?.to_owned(), thread))
    };
    std::fs::read_dir("/proc/self/task")
        .unwrap()
        // A thread may end between the listing and the read.
        .filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok())
        .map(|status| describe(status).expect("a thread's status has these fields"))
        .filter(|(_, thread)| wanted(&thread.name))
        .collect()
}

fn device_threads() -> BTreeMap<String, Thread> {
    threads(|name| DEVICE_THREADS.contains(&name))
}

fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < HANG / 4, "{what}: {:?}", threads(|_| true));
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn await_no_device_thread() {
    eventually("threads remain", || device_threads().is_empty());
}

fn increment(_: &Block, x: &mut [u32]) {
    x.iter_mut().for_each(|x| *x += 1);
}

#[test]
fn idle_streams_sleep_and_are_never_woken_in_any_wait_mode() {
    alone(|| {
        await_no_device_thread();
        let modes = [WaitMode::Auto, WaitMode::Spin, WaitMode::Yield, WaitMode::Block];
        let platform = se_host::new_platform(modes.len());
        let mut streams = Vec::new();
        for (ordinal, mode) in modes.into_iter().enumerate() {
            let options = DeviceOptions::new().with_wait_mode(mode);
            let executor = platform.executor_with(ordinal, &options).unwrap();
            let kernel = executor.load_kernel(&KernelSpec::rust("increment", increment)).unwrap();
            for stream in [executor.stream(), executor.pooled_stream(Priority::Default)] {
                let stream = stream.unwrap();
                let mut x = stream.alloc::<u32>(64).unwrap();
                stream.launch_rust(&kernel, 8, Args::new().write(&mut x)).unwrap();
                stream.callback(|| Ok(())).unwrap();
                streams.push(stream);
            }
            drop(kernel);
            executor.run_in_background(|| Ok(())).unwrap();
            executor.synchronize().unwrap();
        }
        // An earlier test's thread may have got its name only since, and be about to end.
        eventually("each device has four threads", || device_threads().len() == modes.len() * 4);

        // A thread that spins is never asleep, and one that polls within the window is switched to.
        eventually("threads stay busy", || {
            let ours = || threads(|name| name.starts_with("se-"));
            let before = ours();
            std::thread::sleep(Duration::from_millis(250));
            before.values().all(|thread| thread.asleep) && ours() == before
        });
    });
}

const HANDLES: usize = 7;

/// Opens a device, leaves work in flight, and drops its handles and the gate in `order`.
fn open_and_close(order: [usize; HANDLES]) {
    let (executor, counts) = counting::executor();
    let stream = executor.stream().unwrap();
    let pooled = executor.pooled_stream(Priority::Default).unwrap();
    let kernel = executor.load_kernel(&KernelSpec::rust("increment", increment)).unwrap();
    let constant = executor.constant(&[7u32; 16]).unwrap();
    let mut adopted = executor.adopt(vec![0u32; 16]).unwrap();
    executor.run_in_background(|| Ok(())).unwrap();
    // A thread has its name once it has run.
    pooled.callback(|| Ok(())).unwrap();
    executor.synchronize().unwrap();

    let gate = Gate::hold(&stream);
    let view = stream.alloc::<u32>(16).unwrap().into_shared();
    stream.copy(&constant, &view).unwrap();
    stream.launch_rust(&kernel, 2, Args::new().write(&view)).unwrap();
    pooled.copy(&view, &mut adopted).unwrap();
    let (event, download) = (stream.event().unwrap(), pooled.download_async(&adopted).unwrap());
    assert!(counts.bytes() > 0);

    let handles: [Box<dyn Any>; HANDLES] = [
        Box::new(executor),
        Box::new(stream),
        Box::new(pooled),
        Box::new(kernel),
        Box::new(view),
        Box::new((constant, adopted)),
        Box::new(gate),
    ];
    let mut handles = handles.map(Some);
    order.iter().for_each(|&index| handles[index] = None);

    // An event and a download outlive their device, and keep neither its threads nor its memory.
    await_no_device_thread();
    assert_eq!(counts.bytes(), 0, "{order:?}");
    assert!(event.poll().unwrap());
    assert_eq!(download.wait().unwrap(), [8; 16], "{order:?}");
    drop(event);
    assert_eq!(Arc::strong_count(&counts), 1, "the back end is still open after {order:?}");
}

#[test]
fn threads_and_memory_go_with_the_last_handle_in_any_drop_order() {
    alone(|| {
        await_no_device_thread();
        let mut rng = fastrand::Rng::with_seed(7);
        let mut order: [usize; HANDLES] = std::array::from_fn(|index| index);
        // Each handle comes last in turn, after the others in a random order.
        for round in 0..4 * HANDLES {
            rng.shuffle(&mut order);
            let last = order.iter().position(|&index| index == round % HANDLES).unwrap();
            order.swap(last, HANDLES - 1);
            // The test harness and lazy statics allocate now and then; a leak does each time.
            let is_tidy = |_| {
                let before = heap::LIVE_BYTES.load(Relaxed);
                open_and_close(order);
                heap::LIVE_BYTES.load(Relaxed) <= before
            };
            assert!((0..5).any(is_tidy), "the heap grows after {order:?}");
        }
    });
}

#[test]
fn a_dropped_stream_takes_its_thread_with_it_while_the_device_stays_open() {
    alone(|| {
        let executor = crate::support::executor();
        let mut x = executor.stream().unwrap().alloc::<u32>(4).unwrap();
        let kernel = executor.load_kernel(&KernelSpec::rust("increment", increment)).unwrap();
        for _ in 0..50 {
            let stream = executor.stream().unwrap();
            stream.launch_rust(&kernel, 1, Args::new().write(&mut x)).unwrap();
            stream.callback(|| Ok(())).unwrap();
        }
        executor.synchronize().unwrap();
        eventually("streams remain", || threads(|name| name == "se-stream").is_empty());
        assert_eq!(x.host_slice().unwrap(), [50; 4]);
    });
}
