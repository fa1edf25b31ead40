//! The C subset of portable source: what the translation rewrites, and what it refuses.

use se_core::kernel::Image;
use se_core::{Args, ErrorKind, LaunchConfig, Module, Result, f16};

use crate::support::{assert_fails, load, pocl};

const BLOCK: usize = 64;

fn subset() -> Option<Module> {
    Some(load(&pocl()?, Image::source(include_str!("kernels/subset.cu"))).unwrap())
}

/// Runs one block of a kernel whose first argument is its output, and checks each thread's part.
#[track_caller]
fn assert_writes(
    module: &Module,
    name: &str,
    more: impl FnOnce(&mut Args<'_>),
    expected: impl Fn(i32) -> i32,
) {
    let (stream, kernel) = (module.executor().stream().unwrap(), module.kernel(name).unwrap());
    let out = stream.alloc::<i32>(BLOCK).unwrap().into_shared();
    let mut args = Args::new();
    more(args.write(&out));
    let config = LaunchConfig::new(1, BLOCK as u32).with_shared_memory(4 * BLOCK as u32);
    // SAFETY: there is an element of the output and of shared memory for each thread.
    unsafe { stream.launch(&kernel, config, &args).unwrap() };
    let expected = Vec::from_iter((0..BLOCK as i32).map(expected));
    assert_eq!(stream.download(&out).unwrap(), expected, "{name}");
}

#[test]
fn names_and_types_mean_what_they_do_in_cuda() {
    let Some(module) = subset() else { return };
    assert_writes(&module, "kernel", |_| {}, |t| (t - 3) + 3 + 8 * 12 + t.min(5) + 2 + 8 + 1);
}

#[test]
fn shared_memory_may_be_declared_anywhere() {
    let Some(module) = subset() else { return };
    assert_writes(&module, "shared", |_| {}, |t| 7 + 2 * (t ^ 1) + (63 - t) + 100 * (t ^ 1));
}

#[test]
fn a_warp_has_32_threads() {
    let Some(module) = subset() else { return };
    let expected = |t: i32| {
        let warp = t / 32 * 32..t / 32 * 32 + 32;
        let (down, up) = (if t % 8 < 5 { t + 3 } else { t }, if t % 32 < 2 { t } else { t - 2 });
        let fives = warp.clone().filter(|other| other % 5 == 0).count() as i32;
        let votes = fives + if t < 32 { 1 } else { 2 } + 32;
        warp.sum::<i32>() + 3 * down + 5 * up + 7 * (t / 16 * 16 + 5) + votes
    };
    assert_writes(&module, "warps", |_| {}, expected);
}

#[test]
fn atomics_work_on_shared_memory_and_on_variables() -> Result<()> {
    let Some(module) = subset() else { return Ok(()) };
    assert_writes(&module, "atomics", |_| {}, |_| 63 * 16 + 63 * 3 + 64);
    let stream = module.executor().stream()?;
    assert_eq!(stream.download(&module.symbol::<u64>("total")?)?, [64 << 32]);
    assert_eq!(stream.download(&module.symbol::<i32>("factors")?)?, [2, 3]);
    Ok(())
}

#[test]
fn half_types_round_to_nearest_on_a_device_with_no_arithmetic_for_them() {
    let Some(module) = subset() else { return };
    let expected = |t: i32| {
        let x = 1.0 + t as f32 / 2048.0 + t as f32 / 512.0;
        let sum = f16::from_f32(x) + f16::from_f32(0.25);
        i32::from(sum.to_bits()) << 16 | i32::from(se_core::bf16::from_f32(x).to_bits())
    };
    assert_writes(&module, "halves", |_| {}, expected);
}

#[test]
fn a_kernel_takes_values_that_opencl_c_forbids_and_their_sizes_are_known() -> Result<()> {
    let Some(module) = subset() else { return Ok(()) };
    let values = |args: &mut Args<'_>| {
        args.value(2u8).value(5u64 << 32).value([0x1010i16, 0, 0, 300]).value(0f32);
    };
    assert_writes(&module, "values", values, |_| 1 + 5 + 0x10 + 300);
    let kernel = module.kernel("values")?;
    let sizes = kernel.signature().unwrap().parameters().iter().map(|p| p.size());
    assert_eq!(Vec::from_iter(sizes), [8, 1, 8, 8, 4]);
    Ok(())
}

#[test]
fn a_kernel_follows_an_address_in_memory() -> Result<()> {
    let Some(module) = subset() else { return Ok(()) };
    let (stream, data) = (module.executor().stream()?, Vec::from_iter(0..BLOCK as i32));
    let (entry, mut table) = (stream.upload(&data)?, stream.alloc::<u64>(1)?);
    let mut out = stream.alloc::<i32>(BLOCK)?;
    // SAFETY: the table has room for one address, which leads to an element for each thread.
    unsafe {
        stream.launch(&module.kernel("note")?, 1, Args::new().write(&mut table).read(&entry))?;
        let (follow, config) = (module.kernel("follow")?, LaunchConfig::new(1, BLOCK as u32));
        stream.launch(
            &follow,
            config,
            Args::new().write(&mut out).read(&table).also_read(&entry),
        )?;
    }
    assert_eq!(stream.download(&out)?, data);
    Ok(())
}

#[test]
fn an_error_names_the_user_s_own_file_line_and_column() {
    let Some(executor) = pocl() else { return };
    let text = "#define TWICE(x) \\\n  (2 * (x))\n#include \"step.h\"\n/* two\nlines */\n\
                __global__ void k(int* out) { out[threadIdx.x] = absent;\n  *out = TWICE(other); }";
    let image = Image::source(text).with_name("mine.cu");
    let header = "#pragma once\n\n__device__ int step() { return step(1); }";
    let words = ["mine.cu:6:50", "'absent'", "mine.cu:7:", "'other'", "step.h:3:"];
    assert_fails(
        load(&executor, image.with_header("step.h", header)),
        ErrorKind::InvalidArgument,
        &words,
    );

    for (text, words) in [
        ("\n#ifdef __SE_OPENCL__\n#error not here\n#endif", ["kernel.cu:3", "not here"]),
        ("\n#include <mma.h>", ["kernel.cu:2", "mma.h was not found"]),
        ("#if 1\nint x;", ["kernel.cu:2", "#endif"]),
    ] {
        assert_fails(load(&executor, Image::source(text)), ErrorKind::InvalidArgument, &words);
    }
}

#[test]
fn a_template_is_refused_with_its_line_and_the_way_out() {
    let Some(executor) = pocl() else { return };
    let image =
        Image::source("\ntemplate <class T> __global__ void k(T*) {}").with_instance("k<int>");
    let words = ["kernel.cu:2", "`template`", "with_define"];
    assert_fails(load(&executor, image), ErrorKind::Unsupported, &words);
}

#[test]
fn source_that_is_cut_anywhere_is_translated_or_refused_without_a_panic() {
    let text = include_str!("kernels/subset.cu");
    let target = se_kernel::opencl::Target { f64: true, f16: false };
    let pieces = (0..text.len()).step_by(37).flat_map(|at| [&text[..at], &text[at..]]);
    let translate = |piece| se_kernel::opencl::Source::from_portable(&Image::source(piece), target);
    assert!(pieces.filter(|piece| translate(*piece).is_ok()).count() > 100);
}
