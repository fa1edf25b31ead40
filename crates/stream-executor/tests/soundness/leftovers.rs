//! Reading what memory held before, by making its zeroing fail.

use std::sync::Arc;

use stream_executor::prelude::*;
use stream_executor::thunk::{Access, Action, Kind, Operand, Region, Setup};
use stream_executor::trace::{Call, Listener};

use crate::{Attempt, host, poison, refused};

const BYTES: usize = 4096;

/// A stream of a device whose next blocks of `BYTES` hold no zero.
fn after_another_user() -> Result<Stream> {
    let stream = host()?.stream()?;
    drop((0..4).map(|_| stream.upload(&[7u8; BYTES])).collect::<Result<Vec<_>>>()?);
    stream.wait().map(|()| stream)
}

#[test]
fn a_write_that_may_not_run_does_not_make_memory_readable() -> Result<()> {
    let failed = after_another_user()?;
    let executor = failed.executor();
    poison(&failed)?;
    let (x, never) = (failed.alloc::<u8>(BYTES)?.into_shared(), executor.constant(&[0u8])?);
    let branch = executor.record(|it| it.if_else(&never, || it.zero(&x), || Ok(())))?;
    let no_turn = executor.record(|it| it.repeat(0, || it.zero(&x)))?;
    let gaps = stream_executor::Pitch::new(2, 1).with_dst_pitch(BYTES - 1);
    let attempts: [Attempt<'_>; 4] = [
        &|stream| stream.submit(&branch, &Args::new()),
        &|stream| stream.submit(&no_turn, &Args::new()),
        &|stream| stream.host_step(Args::new().write(&x), |_| Ok(())),
        &|stream| stream.upload_2d(&[0, 0], &x, gaps),
    ];
    for attempt in attempts {
        attempt(&executor.stream()?)?;
        refused(executor.stream()?.download(x.slice(1..2)?), "poison");
    }
    Ok(())
}

#[test]
fn the_stream_that_zeroes_a_recordings_temporaries_cannot_be_made_to_fail() -> Result<()> {
    let stream = after_another_user()?;
    let (executor, out) =
        (stream.executor(), stream.executor().adopt(vec![1u8; BYTES])?.into_shared());
    let commands = executor.record(|recorder| {
        executor.find_stream(recorder.raw_handle()).iter().try_for_each(poison)?;
        recorder.copy(&recorder.temporary::<u8>(BYTES)?, &out)
    })?;
    stream.submit(&commands, &Args::new())?;
    assert!(stream.download(&out)? == [0; BYTES]);
    Ok(())
}

/// Makes each stream fail that is about to allocate.
struct Poisoner;

impl Listener for Poisoner {
    fn begin(&self, call: &Call<'_>) {
        _ = call.stream().filter(|_| call.name() == "alloc").map(poison);
    }
}

/// Says that it writes a region, and does not.
#[derive(Debug)]
struct Idle(Region);

impl Kind for Idle {
    fn name(&self) -> &str {
        "idle"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        Ok(vec![Operand::new("the output", self.0, Access::Overwrite)])
    }

    fn initialize(&self, _: &mut Setup<'_>) -> Result<Action> {
        Ok(Action::new(|_, _| Ok(())))
    }
}

#[test]
fn a_program_does_not_run_on_an_arena_that_was_never_zeroed() -> Result<()> {
    let mut program = ProgramBuilder::new();
    let temporary = program.temporary(DType::U8, &[BYTES]);
    let result = program.result("out", DType::U8, &[BYTES]);
    program.push(Idle(temporary));
    program.push(kinds::Copy::new(temporary, result));

    let stream = after_another_user()?;
    let (executor, mut out) = (stream.executor(), stream.executor().adopt(vec![1u8; BYTES])?);
    let listener = executor.add_listener(Arc::new(Poisoner));
    let executable = program.build()?.initialize(executor)?;
    executor.remove_listener(listener);
    refused(executable.run(&stream, Args::new().write(&mut out)).and(stream.wait()), "poison");
    Ok(())
}
