//! Accesses, barriers and races in portable kernels.

use se_core::check::CheckLevel;
use se_core::kernel::Image;
use se_core::{Args, DeviceOptions, ErrorKind, LaunchConfig, ModuleSpec, Result};

const SOURCE: &str = include_str!("planted.cu");

/// Runs blocks of 64 threads on 128 zeros and the first 10 of 16 numbers, and gives the 128.
fn run(name: &str, blocks: u32, n: i32) -> Result<Vec<i32>> {
    let options = DeviceOptions::new().with_checks(CheckLevel::On);
    let executor = se_host::new_platform(1).executor_with(0, &options)?;
    let spec = ModuleSpec::new().with_image(Image::source(SOURCE).with_name("planted.cu"));
    let (kernel, stream) = (executor.load_module(&spec)?.kernel(name)?, executor.stream()?);
    let (mut out, input) = (stream.alloc(128)?, stream.upload(&[3i32; 16])?.with_label("input"));
    let config = LaunchConfig::new(blocks, 64).with_shared_memory(256);
    // SAFETY: a checked kernel stops before an access that is out of bounds, and runs on one thread.
    unsafe {
        stream.launch(
            &kernel,
            config,
            Args::new().write(&mut out).read(input.slice(..10)?).value(n),
        )?
    };
    stream.download(&out)
}

#[track_caller]
fn finds(name: &str, blocks: u32, n: i32, message: &str) {
    let error = run(name, blocks, n).unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::DeviceFault, message));
    assert_eq!(error.operation(), Some(&*format!("launch of {name:?}")));
}

fn thread(thread: u32, block: u32) -> String {
    format!("thread ({thread}, 0, 0) of block ({block}, 0, 0)")
}

#[test]
fn an_access_past_a_buffer_is_named_even_within_its_allocation() {
    assert_eq!(run("read_at", 2, 9).unwrap(), [3; 128]);
    let input = |who, offset: i32| {
        let element = offset / 4;
        format!(
            "{who} read out of bounds, at offset {offset} (element {element}) of argument 1 (\"input\", 40 bytes)"
        )
    };
    finds("read_at", 2, 10, &input(thread(5, 1), 40));
    finds("read_at", 2, -1, &input(thread(5, 1), -4));
    finds("read_wide", 1, 8, &input(thread(0, 0), 40));
    finds("copy_bytes", 1, 44, &input(thread(0, 0), 40));
    let place = "offset 512 (element 128) of argument 0 (512 bytes)";
    finds("write_at", 1, 128, &format!("{} wrote out of bounds, at {place}", thread(5, 0)));
}

#[test]
fn a_wild_write_is_stopped_before_it_happens() {
    let error = run("write_at", 1, i32::MIN).unwrap_err();
    assert!(error.message().contains("wrote out of bounds"), "{error}");
}

#[test]
fn a_write_through_a_const_argument_is_named_even_if_it_changes_nothing() {
    let place = "offset 12 (element 3) of argument 1 (\"input\", 40 bytes)";
    finds("write_input", 1, 3, &format!("{} wrote to read-only memory, at {place}", thread(0, 0)));
}

#[test]
fn an_access_past_shared_memory_is_named() {
    assert_eq!(run("shared_at", 1, 0).unwrap()[..64], [3; 64]);
    assert_eq!(run("dynamic_at", 2, 0).unwrap()[..64], [1; 64]);
    for (n, who, offset) in [(1, thread(63, 0), 256), (-1, thread(0, 0), -4)] {
        let place = format!("offset {offset} of the shared variable `second` (256 bytes)");
        finds("shared_at", 1, n, &format!("{who} read out of bounds, at {place}"));
    }
    let place = "offset 256 of the dynamic shared memory (256 bytes)";
    finds("dynamic_at", 1, 1, &format!("{} wrote out of bounds, at {place}", thread(63, 0)));
}

#[test]
fn each_block_finds_poison_in_its_shared_memory() {
    assert_eq!(run("unwritten_shared", 2, 0).unwrap()[..64], [-1; 64]);
}

#[test]
fn a_barrier_that_part_of_a_block_reaches_is_named() {
    let line = |mark: &str| 1 + SOURCE.lines().position(|line| line.ends_with(mark)).unwrap();
    let partial = |mark, waiting, other| {
        let (line, waiting) = (line(mark), thread(waiting, 0));
        format!(
            "only part of a block reaches the barrier at planted.cu:{line}: {waiting} waits there, but thread ({other}, 0, 0)"
        )
    };
    finds("early_return", 1, 40, &(partial("// one", 0, 40) + " has returned"));
    finds("late_return", 1, 40, &(partial("// two", 40, 0) + " has returned"));
    let elsewhere = format!(" waits at line {}", line("// three") + 1);
    finds("two_barriers", 1, 40, &(partial("// three", 0, 40) + &elsewhere));
    for name in ["early_return", "late_return", "two_barriers"] {
        run(name, 2, 64).unwrap();
    }
}

#[test]
fn a_result_that_depends_on_the_order_of_threads_is_named() {
    let shared = |offset, name, bytes| {
        format!("offset {offset} of the shared variable `{name}` ({bytes} bytes)")
    };
    let out = |element: u32| {
        format!("offset {} (element {element}) of argument 0 (512 bytes)", 4 * element)
    };
    let cases = [
        ("neighbour", 1, (1, 0), "read", shared(0, "values", 256), "wrote"),
        ("lockstep", 1, (1, 0), "read", shared(0, "values", 256), "wrote"),
        ("across_warps", 1, (32, 0), "wrote", shared(128, "outer", 256), "read"),
        ("histogram", 1, (1, 0), "atomically changed", shared(4, "bins", 8), "read"),
        ("sum", 1, (1, 0), "read", out(2), "wrote"),
        ("each_block", 2, (0, 1), "wrote", out(0), "wrote"),
    ];
    for (name, blocks, (t, b), did, place, other_did) in cases {
        let (own, other) = (thread(t, b), thread(0, 0));
        let race = format!("{own} {did} {place}, which {other} {other_did}");
        finds(name, blocks, 0, &format!("the result depends on the order of threads: {race}"));
    }
}

#[test]
fn kernels_that_synchronize_rightly_are_not_blamed() {
    let cases: [(&str, u32, &[i32]); 12] = [
        ("neighbour", 1, &[63, 0, 1]),
        ("lockstep", 1, &[0, 1, 2]),
        ("across_warps", 1, &[32, 33]),
        ("histogram", 1, &[32, 32]),
        ("sum", 2, &[0, 0, 128]),
        ("each_block", 2, &[1, 2]),
        ("same_value", 2, &[7, 7]),
        ("single_bytes", 2, &[0x0101_0101; 32]),
        ("peek", 2, &[99, 64f32.to_bits() as i32]),
        ("last_block", 2, &[21, 10, 11]),
        ("locked", 2, &[6, 0]),
        ("own_heap", 2, &[4; 128]),
    ];
    for (name, blocks, expected) in cases {
        let out = run(name, blocks, 1).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(out[..expected.len()], *expected, "{name}");
    }
}
