//! Grids, shared memory and barriers.

use se_core::kernel::Image;
use se_core::{Args, ErrorKind, LaunchConfig};

use crate::Bench;

fn bench() -> Bench {
    Bench::new(Image::source(include_str!("kernels/blocks.cu")))
}

fn points([nx, ny, nz]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..nz).flat_map(move |z| (0..ny).flat_map(move |y| (0..nx).map(move |x| [x, y, z])))
}

#[test]
fn every_thread_of_a_three_dimensional_grid_knows_its_place() {
    let bench = bench();
    let rows = points([5, 3, 4]).flat_map(|block| points([7, 2, 3]).map(move |t| [t, block]));
    let expected: Vec<u32> = rows.flatten().flatten().collect();
    for name in ["places", "places_after_barrier"] {
        let mut out = bench.zeros::<u32>(expected.len());
        bench.launch(name, (5, 3, 4), (7, 2, 3), Args::new().write(&mut out));
        assert_eq!(bench.download(&out), expected, "{name}");
    }
}

#[test]
fn a_bound_within_a_block_is_kept() {
    let bench = bench();
    let x: Vec<_> = (0..1024).map(|i| i as f32).collect();
    for n in [0, 1, 255, 777, 1024] {
        let (from, mut y) = (bench.upload(&x), bench.upload(&[1.0f32; 1024]));
        bench.launch("saxpy", 4, 256, Args::new().value(2.0f32).read(&from).write(&mut y).value(n));
        let expected = x.iter().map(|&x| if x < n as f32 { 2.0 * x + 1.0 } else { 1.0 });
        assert_eq!(bench.download(&y), expected.collect::<Vec<_>>());
    }
}

#[test]
fn each_block_has_its_own_static_shared_memory() {
    let (bench, rows, columns) = (bench(), 200, 333);
    let from = bench.upload(&(0..rows * columns).collect::<Vec<i32>>());
    let mut to = bench.zeros::<i32>(from.len());
    let mut args = Args::new();
    bench.launch(
        "transpose",
        (21, 13),
        (16, 16),
        args.write(&mut to).read(&from).value(rows).value(columns),
    );
    let expected = (0..columns).flat_map(|column| (0..rows).map(move |row| row * columns + column));
    assert_eq!(bench.download(&to), expected.collect::<Vec<_>>());
}

#[test]
fn dynamic_shared_memory_is_one_region_beside_the_static() {
    let bench = bench();
    let values: Vec<u32> = (0..8 * 1024).collect();
    let mut x = bench.upload(&values);
    let config = LaunchConfig::new(8, 1024).with_shared_memory(1024 * 50 * 4);
    bench.try_launch("reverse", config, Args::new().write(&mut x)).unwrap();
    let expected = values.chunks(1024).flat_map(|block| block.iter().rev().map(|value| value + 7));
    assert_eq!(bench.download(&x), expected.collect::<Vec<_>>());
}

#[test]
fn shared_memory_and_launch_bounds_are_known_and_enforced() {
    let bench = bench();
    let needs = |name| {
        let metadata = bench.kernel(name).metadata().clone();
        (metadata.shared_memory.unwrap(), metadata.threads_per_block)
    };
    let expected = [(0, None), (16 * 17 * 4, Some(256)), (16, None)];
    assert_eq!(["saxpy", "transpose", "reverse"].map(needs), expected);

    let limit = bench.module.executor().description().shared_memory_per_block.unwrap();
    let mut x = bench.zeros::<u32>(1);
    let mut launch = |bytes| {
        let config = LaunchConfig::new(1, 1).with_shared_memory(bytes);
        bench.try_launch("reverse", config, Args::new().write(&mut x)).map_err(|error| error.kind())
    };
    assert_eq!([launch(limit - 16), launch(limit - 15)], [Ok(()), Err(ErrorKind::InvalidArgument)]);
}

#[test]
fn barriers_count_their_votes() {
    let bench = bench();
    let mut out = bench.zeros::<i32>(4);
    bench.launch("tallies", 1, 100, Args::new().write(&mut out));
    assert_eq!(bench.download(&out), [34, 1, 0, 1]);
}

#[test]
fn a_barrier_that_only_some_threads_reach_does_not_hang() {
    let bench = bench();
    let mut out = bench.zeros::<i32>(150);
    bench.launch("uneven", 1, 150, Args::new().write(&mut out));
    assert_eq!(bench.download(&out), (0..150).map(|thread| thread % 5).collect::<Vec<_>>());
}
