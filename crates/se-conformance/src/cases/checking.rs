//! Checked mode names each planted bug, and allocation records name each holder.

use std::sync::LazyLock;

use se_core::check::CheckLevel;
use se_core::kernel::Image;
use se_core::{Args, Block, Buffer, DType, DeviceOptions, Kernel, KernelSpec, Result, Stream};
use se_thunk::{InitOptions, ProgramBuilder, Schedule, kinds};

use super::prelude::*;

cases![
    a_write_past_either_end_is_named,
    a_write_to_a_read_only_argument_is_named,
    an_argument_that_is_also_writable_may_be_written,
    a_write_after_a_drop_is_named,
    a_write_that_nothing_can_be_blamed_for_is_reported_once,
    new_memory_holds_poison,
    the_first_nan_is_named,
    a_bug_in_a_command_buffer_is_named_with_its_label,
    a_bug_in_a_program_is_named,
    memory_in_quarantine_counts_as_free,
    records_list_what_is_live_and_name_the_largest_holders,
];

/// `out[index] += in[0] - in[1]`, for any index.
static POKE: LazyLock<KernelSpec> = LazyLock::new(|| {
    const SOURCE: &str = r#"extern "C" __global__
        void poke(float* out, const float* in, long long index) { out[index] += in[0] - in[1]; }"#;
    let poke = |_: &Block, out: *mut f32, input: *const f32, index: i64| {
        let at = out.expose_provenance().wrapping_add_signed(4 * index as isize);
        // SAFETY: each case aims at memory that a checked device keeps allocated.
        unsafe { *std::ptr::with_exposed_provenance_mut::<f32>(at) += *input - *input.add(1) };
    };
    KernelSpec::rust("poke", poke).with_image(Image::source(SOURCE))
});

/// A checked device, with 10 zeros to write and two numbers to read.
struct Scene {
    cx: Context,
    kernel: Kernel,
    out: Buffer<f32>,
    input: Buffer<f32>,
}

impl Scene {
    fn new(cx: &Context, level: CheckLevel) -> Outcome<Self> {
        let cx = cx.fresh_with(DeviceOptions::new().with_checks(level))?;
        let (out, input) =
            (cx.stream.alloc(10)?.with_label("sums"), cx.stream.upload(&[5.0, 3.0])?);
        Ok(Self { kernel: cx.kernel(&POKE)?, cx, out, input })
    }

    /// The index in `out` at which `other` begins.
    fn index_of(&self, other: &Buffer<f32>) -> i64 {
        other.device_ptr().address().wrapping_sub(self.out.device_ptr().address()) as i64 / 4
    }

    /// Launches on a stream of its own, and waits.
    fn poke(&mut self, index: i64) -> Result<()> {
        let stream = self.cx.executor.stream()?;
        // A failed launch has left it unwritten.
        stream.zero(&mut self.out)?;
        launch(
            &stream,
            &self.kernel,
            Args::new().write(&mut self.out).read(&self.input).value(index),
        )?;
        stream.wait()
    }
}

fn launch(stream: &Stream, kernel: &Kernel, args: &Args<'_>) -> Result<()> {
    // SAFETY: what it writes beyond its arguments is a guard, or another buffer of the case's.
    unsafe { stream.launch(kernel, 1, args) }
}

#[track_caller]
fn names<T>(result: Result<T>, words: &[&str]) -> Outcome {
    fails(result, ErrorKind::DeviceFault, &[&["launch of \"poke\""], words].concat()).map(drop)
}

fn a_write_past_either_end_is_named(cx: &Context) -> Outcome {
    let mut scene = Scene::new(cx, CheckLevel::On)?;
    for (index, place) in
        [(10, "40 (element 10)"), (-1, "-4 (element -1)"), (265, "1060 (element 265)")]
    {
        let place = format!("at offset {place} of argument 0 (\"sums\", 40 bytes)");
        names(scene.poke(index), &["wrote out of bounds", &place])?;
        // The next launch is not blamed for it.
        scene.poke(9)?;
        holds(&scene.cx.stream, scene.out.slice(8..)?, &[0.0, 2.0])?;
    }
    Ok(())
}

fn a_write_to_a_read_only_argument_is_named(cx: &Context) -> Outcome {
    let mut scene = Scene::new(cx, CheckLevel::On)?;
    let result = scene.poke(scene.index_of(&scene.input) + 1);
    names(result, &["wrote to read-only memory", "offset 4 (element 1) of argument 1 (8 bytes)"])
}

fn an_argument_that_is_also_writable_may_be_written(cx: &Context) -> Outcome {
    let Scene { cx, kernel, .. } = Scene::new(cx, CheckLevel::On)?;
    let x = cx.stream.upload(&[5.0f32, 3.0, 0.0])?.into_shared();
    launch(&cx.stream, &kernel, Args::new().write(x.slice_mut(..1)?).read(&x).value(0i64))?;
    let mut args = Args::new();
    args.write(x.slice_mut(..1)?).read(&x).value(2i64).also_write(x.slice_mut(2..)?);
    launch(&cx.stream, &kernel, &args)?;
    holds(&cx.stream, &x, &[7.0, 3.0, 4.0])?;
    launch(&cx.stream, &kernel, Args::new().write(x.slice_mut(..1)?).read(&x).value(2i64))?;
    names(cx.stream.wait(), &["read-only", "offset 8 (element 2) of argument 1"])
}

fn a_write_after_a_drop_is_named(cx: &Context) -> Outcome {
    let mut scene = Scene::new(cx, CheckLevel::On)?;
    let stale = scene.cx.stream.alloc::<f32>(10)?.with_label("stale");
    let index = scene.index_of(&stale) + 3;
    scene.cx.stream.wait()?;
    drop(stale);
    // This would take its place, were that not in quarantine.
    let _next = scene.cx.stream.alloc::<f32>(10)?;
    let result = scene.poke(index);
    // Only the word's high bytes change, so the offset is within the element.
    let error = fails(result, ErrorKind::DeviceFault, &["\"poke\"", "wrote to freed memory"])?;
    let is_at = |offset| {
        error
            .message()
            .contains(&format!("offset {offset} of a dropped buffer (\"stale\", 40 bytes)"))
    };
    ensure!((12..16).any(is_at), "{error}");
    Ok(())
}

fn a_write_that_nothing_can_be_blamed_for_is_reported_once(cx: &Context) -> Outcome {
    let mut scene = Scene::new(cx, CheckLevel::On)?;
    let bystander = scene.cx.stream.alloc::<f32>(4)?.with_label("bystander");
    scene.poke(scene.index_of(&bystander) + 4)?;
    drop(bystander);
    let words = ["something wrote to a guard zone", "(\"bystander\", 16 bytes)"];
    fails(scene.cx.executor.synchronize(), ErrorKind::DeviceFault, &words)?;
    Ok(scene.cx.executor.synchronize()?)
}

fn new_memory_holds_poison(cx: &Context) -> Outcome {
    let cx = cx.fresh_with(DeviceOptions::new().with_checks(CheckLevel::On))?;
    for space in cx.spaces() {
        // Enough rounds that blocks come back from quarantine.
        for _ in 0..20 {
            // SAFETY: in checked mode it has been written.
            let mut bytes = unsafe { cx.stream.alloc_uninit_with::<u8>(7, space)? };
            holds(&cx.stream, &bytes, &[0xff; 7])?;
            cx.stream.zero(&mut bytes)?;
        }
    }
    Ok(cx.executor.synchronize()?)
}

fn the_first_nan_is_named(cx: &Context) -> Outcome {
    let mut scene = Scene::new(cx, CheckLevel::Nan)?;
    scene.poke(3)?;
    scene.input = scene.cx.stream.upload(&[f32::INFINITY; 2])?;
    let error = scene.poke(3);
    ensure!(!format!("{error:?}").contains("given"), "{error:?}");
    names(error, &["wrote a NaN, at offset 12 (element 3) of argument 0"])?;
    // SAFETY: in checked mode it has been written.
    scene.input = unsafe { scene.cx.stream.alloc_uninit(2)? };
    names(
        scene.poke(4),
        &["NaN, at offset 16", "given one at offset 0 (element 0) of argument 1"],
    )?;

    // A NaN that was there before is not the launch's, and without the option none is an error.
    let (stream, input) = (&scene.cx.stream, scene.cx.stream.upload(&[5.0f32, 3.0])?);
    let mut out = stream.upload(&[f32::NAN, 1.0])?;
    launch(stream, &scene.kernel, Args::new().write(&mut out).read(&input).value(1i64))?;
    holds(stream, out.slice(1..)?, &[3.0])?;
    let mut scene = Scene::new(cx, CheckLevel::On)?;
    scene.input = scene.cx.stream.upload(&[f32::INFINITY; 2])?;
    Ok(scene.poke(3)?)
}

fn a_bug_in_a_command_buffer_is_named_with_its_label(cx: &Context) -> Outcome {
    let Scene { cx, kernel, mut out, input } = Scene::new(cx, CheckLevel::On)?;
    let commands = cx.executor.record(|r| {
        let out = r.parameter::<f32>(10)?;
        let poke =
            |index: i64| launch(r, &kernel, Args::new().write(&out).read(&input).value(index));
        r.repeat(2, || {
            r.labelled("right", || poke(9))?;
            r.labelled("wrong", || poke(11))
        })
    })?;
    cx.stream.submit(&commands, Args::new().write(&mut out))?;
    names(cx.stream.wait(), &["wrong", "offset 44 (element 11) of argument 0 (\"sums\""])
}

fn a_bug_in_a_program_is_named(cx: &Context) -> Outcome {
    let Scene { cx, input, .. } = Scene::new(cx, CheckLevel::On)?;
    let mut program = ProgramBuilder::new();
    let (state, given) =
        (program.state("out", DType::F32, &[10]), program.parameter("in", DType::F32, &[2]));
    let poke = |index: i64| kinds::Kernel::new(&POKE, 1).write(state).read(given).value(index);
    program.push_labelled("right", poke(9));
    program.push_labelled("wrong", poke(12));
    let program = program.build()?;
    for schedule in [Schedule::InOrder, Schedule::CommandBuffer] {
        let options = InitOptions::new().with_schedule(schedule);
        // SAFETY: what it writes beyond its argument is a guard.
        let executable = unsafe { program.initialize_unchecked(&cx.executor, &options)? };
        let stream = cx.executor.stream()?;
        let mut out = stream.alloc::<f32>(10)?;
        executable.run(&stream, Args::new().write(&mut out).read(&input))?;
        names(stream.wait(), &["offset 48 (element 12) of argument 0"])?;
    }
    Ok(())
}

fn memory_in_quarantine_counts_as_free(cx: &Context) -> Outcome {
    let options = DeviceOptions::new().with_checks(CheckLevel::On).with_memory_limit(1 << 20);
    let cx = cx.fresh_with(options)?;
    for kibibytes in [700, 700, 600, 900] {
        let buffer = cx.stream.alloc::<u8>(kibibytes << 10)?;
        equal(cx.executor.memory_stats(buffer.space()).in_use, kibibytes << 10)?;
        equal(
            cx.executor.pointer_info(buffer.device_ptr()).map(|it| it.bytes),
            Some(buffer.len()),
        )?;
    }
    Ok(cx.executor.synchronize()?)
}

fn records_list_what_is_live_and_name_the_largest_holders(cx: &Context) -> Outcome {
    let options = DeviceOptions::new().with_memory_limit(1 << 20);
    let plain = cx.fresh_with(options.clone().with_allocation_records(false))?;
    fails(plain.executor.live_allocations(), ErrorKind::FailedPrecondition, &["SE_ALLOCATIONS"])?;

    let cx = cx.fresh_with(options.with_allocation_records(true))?;
    let layer = || cx.stream.alloc::<u8>(200_000).map(|buffer| buffer.with_label("weights"));
    let (small, _layers) = (cx.stream.alloc::<u32>(25)?, [layer()?, layer()?]);
    let cache = cx.stream.alloc::<u8>(300_000)?.with_label("cache");
    let live = || -> Result<Vec<_>> {
        Ok(cx
            .executor
            .live_allocations()?
            .iter()
            .map(|it| (it.size_in_bytes(), it.label()))
            .collect())
    };
    let named = |bytes, label: &str| (bytes, Some(label.to_owned()));
    let weights = named(200_000, "weights");
    equal(live()?, [named(300_000, "cache"), weights.clone(), weights.clone(), (100, None)])?;

    let holders =
        "the largest holders are 400000 bytes in 2 buffers \"weights\", 300000 bytes \"cache\"";
    fails(cx.stream.alloc::<u8>(500_000), ErrorKind::OutOfMemory, &[holders, ", 100 bytes"])?;
    drop((small, cache));
    equal(live()?, [weights.clone(), weights])
}
