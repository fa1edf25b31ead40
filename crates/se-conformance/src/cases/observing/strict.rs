//! Strict order: a wait that would be inserted is an error, and each way to order by hand will do.

use se_core::{Args, DType, DeviceOptions, Result, Stream, StreamOptions};
use se_thunk::kinds::{Copy, Memset32};
use se_thunk::{InitOptions, ProgramBuilder, Schedule};

use crate::cases::prelude::*;
use crate::kernels::{ADD, add};

cases![
    a_missing_wait_is_named_and_nothing_is_enqueued,
    work_that_only_happens_to_be_complete_is_still_unordered,
    each_way_to_order_by_hand_satisfies_it,
    a_wait_covers_only_what_came_before_it,
    the_librarys_own_streams_and_memory_need_no_ordering,
    a_program_may_use_several_streams,
];

/// A strict device, with the streams "first" and "second".
fn strict(cx: &Context) -> Outcome<(Context, Stream, Stream)> {
    let cx = cx.fresh_with(DeviceOptions::new().with_strict_order(true))?;
    let named = |name| cx.executor.stream_with(&StreamOptions::new().with_name(name));
    let (first, second) = (named("first")?, named("second")?);
    Ok((cx, first, second))
}

#[track_caller]
fn refused<T>(result: Result<T>, words: &[&str]) -> Outcome {
    let words = [words, &["strict order", "\"first\"", "\"second\""]].concat();
    fails(result, ErrorKind::FailedPrecondition, &words).map(drop)
}

fn a_missing_wait_is_named_and_nothing_is_enqueued(cx: &Context) -> Outcome {
    let (cx, first, second) = strict(cx)?;
    let (kernel, mut y) = (cx.kernel(&ADD)?, second.upload(&[5u32; 2])?);
    let zero = cx.executor.record(|recorder| recorder.zero(&recorder.parameter::<u32>(8)?))?;
    // The gate comes first, since a callback that starts shows the host that earlier work has ended.
    let (gate, mut x) = (Gate::hold(&first)?, first.upload(&[1u32; 8])?);
    let address = format!("{:?}", x.as_slice().device_ptr());
    refused(second.copy(x.slice(2..4)?, &mut y), &["reads bytes 8..16", &address])?;
    refused(add(&second, &kernel, &mut y, &x, &x), &["launch of \"add\"", "reads bytes 0..32"])?;
    refused(second.fill32(&mut x, 9), &["writes bytes 0..32"])?;
    refused(second.upload_into(&[9; 8], &mut x), &["writes"])?;
    refused(second.download(&x), &["reads"])?;
    refused(second.submit(&zero, Args::new().write(&mut x)), &["writes"])?;
    holds(&second, &y, &[5; 2])?;
    gate.open();
    holds(&first, &x, &[1; 8])
}

fn work_that_only_happens_to_be_complete_is_still_unordered(cx: &Context) -> Outcome {
    let (cx, first, second) = strict(cx)?;
    let x = first.upload(&[1u32; 8])?;
    let mut y = second.alloc::<u32>(8)?;
    // A retired value is dropped once the library knows that all work so far is complete.
    let (sender, receiver) = std::sync::mpsc::channel::<()>();
    cx.executor.retire(sender);
    let _ = receiver.recv();
    refused(second.copy(&x, &mut y), &[])
}

fn each_way_to_order_by_hand_satisfies_it(cx: &Context) -> Outcome {
    let (cx, first, second) = strict(cx)?;
    let (between, mut y) = (cx.executor.stream()?, second.alloc::<u32>(1)?);
    let ways: [&dyn Fn() -> Outcome; 9] = [
        &|| Ok(second.wait_for_stream(&first)?),
        &|| Ok(second.wait_for_event(&first.event()?)?),
        &|| Ok(between.wait_for_stream(&first).and_then(|()| second.wait_for_stream(&between))?),
        &|| Ok(first.wait()?),
        &|| Ok(between.wait_for_stream(&first).and_then(|()| between.wait())?),
        &|| Ok(first.download(&first.alloc::<u8>(1)?).map(drop)?),
        &|| Ok(cx.executor.synchronize()?),
        &|| Reply::of(&first, || ())?.get(),
        &|| {
            let event = first.event()?;
            while !event.poll()? {
                std::thread::yield_now();
            }
            Ok(())
        },
    ];
    for (value, order) in (1u32..).zip(ways) {
        let x = first.upload(&[value])?;
        refused(second.copy(&x, &mut y), &[])?;
        order()?;
        second.copy(&x, &mut y)?;
        holds(&second, &y, &[value])?;
    }
    Ok(())
}

fn a_wait_covers_only_what_came_before_it(cx: &Context) -> Outcome {
    let (_cx, first, second) = strict(cx)?;
    let (mut x, mut y) = (first.alloc::<u32>(2)?, second.alloc::<u32>(1)?);
    let zeroed = first.event()?;
    first.fill32(x.slice_mut(1..)?, 3)?;
    second.wait_for_event(&zeroed)?;
    refused(second.copy(x.slice(1..)?, &mut y), &["bytes 4..8"])?;
    second.copy(x.slice(..1)?, &mut y)?;
    refused(first.fill32(&mut x, 4), &["writes bytes 0..8", "that uses them"])
}

fn the_librarys_own_streams_and_memory_need_no_ordering(cx: &Context) -> Outcome {
    let (cx, first, second) = strict(cx)?;
    let commands = cx.executor.record(|recorder| {
        let (out, mut between) = (recorder.parameter::<u32>(2)?, recorder.alloc::<u32>(2)?);
        recorder.copy(&recorder.upload(&[1u32, 2])?, &mut between)?;
        recorder.copy(&between, &out)
    })?;
    let (mut x, mut y) = (first.alloc::<u32>(2)?, second.alloc::<u32>(2)?);
    first.submit(&commands, Args::new().write(&mut x))?;
    second.submit(&commands, Args::new().write(&mut y))?;
    // Each stream's next buffer may be one that the other has just dropped.
    for stream in [&first, &second].repeat(8) {
        stream.copy(&cx.executor.constant(&[3u32])?, &mut stream.alloc::<u32>(1)?)?;
    }
    let helper = cx.executor.stream_with(&StreamOptions::new().with_automatic_waits())?;
    helper.copy(x.slice(..1)?, y.slice_mut(1..)?)?;
    holds(&second, &y, &[1, 1])?;
    let mut back = [0; 2];
    cx.executor.download_blocking(&x, &mut back)?;
    same(&back, &[1, 2])
}

fn a_program_may_use_several_streams(cx: &Context) -> Outcome {
    let (cx, first, second) = strict(cx)?;
    let mut program = ProgramBuilder::new();
    let [x, both] = [program.state("x", DType::U32, &[2]), program.temporary(DType::U32, &[2])];
    program.push(Memset32::new(both.elements(DType::U32, ..1)?, 1));
    program.push(Memset32::new(both.elements(DType::U32, 1..)?, 2));
    program.push(Copy::new(both, x));
    let options = InitOptions::new().with_schedule(Schedule::Streams(2));
    let executable = program.build()?.initialize_with(&cx.executor, &options)?;
    equal(executable.streams(), 2)?;
    for stream in [&first, &second, &first] {
        let mut x = stream.alloc::<u32>(2)?;
        executable.run(stream, Args::new().write(&mut x))?;
        holds(stream, &x, &[1, 2])?;
    }
    Ok(())
}
