//! How the runs of two replicas meet, overlap and fail.

use std::time::Duration;

use se_collective::Reduction::{Max, Sum};
use se_core::DType::U32;
use se_core::{Args, Buffer, ErrorKind, Result, Stream};
use se_thunk::kinds::{AllReduce, Copy, FeedTensor, Infeed, Memset32};
use se_thunk::{DeviceAssignment, Executable, Feed, Program, ProgramBuilder, Replicas};
use se_thunk::{RunOptions, Tensor};

use super::assignment;
use crate::cases::prelude::*;
use crate::context::or_skip;

cases![
    runs_meet_by_their_ids_in_any_order,
    independent_work_goes_on_while_a_collective_waits,
    a_replica_that_fails_is_named_and_a_new_run_works,
    a_replica_that_never_arrives_is_named_and_a_new_run_works,
    replicas_that_disagree_are_named,
];

/// Longer than any case takes, and shorter than the default timeout.
const PATIENCE: Duration = Duration::from_secs(30);

/// Two replicas, whose devices are known to be able to add.
fn pair(cx: &Context) -> Outcome<DeviceAssignment> {
    cx.peer()?;
    let all = assignment(cx, 2)?;
    let inputs = vec![vec![Tensor::new(&[], &[0u32])?]; 2];
    or_skip(Replicas::new(&summing(false)?, &all)?.run(&inputs))?;
    Ok(all)
}

/// Sums its one word over the replicas, perhaps after taking that from its infeed.
fn summing(is_fed: bool) -> Result<Program> {
    let mut program = ProgramBuilder::new();
    let x = program.state("x", U32, &[]);
    if is_fed {
        program.push(Infeed::new(vec![FeedTensor::new(x, U32, &[])]));
    }
    program.push(AllReduce::new(Sum, U32, x, x));
    program.build()
}

fn initialize(program: &Program, all: &DeviceAssignment) -> Result<Vec<Executable>> {
    all.local().map(|(_, device)| program.initialize(device)).collect()
}

/// A run on a stream of its own.
struct Run(Stream, Buffer<u32>);

impl Run {
    fn start(executable: &Executable, words: &[u32], options: &RunOptions) -> Result<Self> {
        let stream = executable.executor().stream()?;
        let mut x = stream.upload(words)?;
        executable.run_with(&stream, Args::new().write(&mut x), options)?;
        Ok(Self(stream, x))
    }

    fn end(self) -> Result<u32> {
        self.0.wait_timeout(PATIENCE)?;
        Ok(self.0.download(&self.1)?[0])
    }
}

fn runs_meet_by_their_ids_in_any_order(cx: &Context) -> Outcome {
    let all = pair(cx)?;
    let (executables, mut runs) = (initialize(&summing(false)?, &all)?, Vec::new());
    for (replica, id) in [(0, 1), (0, 2), (0, 3), (1, 3), (1, 1), (1, 2)] {
        // Equal assignments meet, though they are made apart.
        let own = DeviceAssignment::new(all.local().map(|(_, device)| device))?;
        let options = RunOptions::new().with_assignment(&own).with_run_id(id.into());
        runs.push((id, Run::start(&executables[replica], &[id << (8 * replica)], &options)?));
    }
    runs.into_iter().try_for_each(|(id, run)| equal(run.end()?, id * 0x101))
}

fn independent_work_goes_on_while_a_collective_waits(cx: &Context) -> Outcome {
    const WORDS: usize = 1 << 17;
    let (all, mut program) = (pair(cx)?, ProgramBuilder::new());
    let x = program.state("x", U32, &[1 + WORDS]);
    // The second temporary would take the memory of the first, if that were not kept for the sum.
    let [term, scratch] = [1, WORDS].map(|len| program.temporary(U32, &[len]));
    program.push(Memset32::new(term, 2));
    program.push(AllReduce::new(Sum, U32, term, x.elements(U32, ..1)?));
    program.push(Memset32::new(scratch, 7));
    program.push(Copy::new(scratch, x.elements(U32, 1..)?));
    let executables = initialize(&program.build()?, &all)?;

    let (options, zeros) = (RunOptions::new().with_assignment(&all), vec![0; 1 + WORDS]);
    let early = Run::start(&executables[0], &zeros, &options)?;
    let (reader, mut seen) = (executables[0].executor().stream()?, cx.stream.alloc(1)?);
    reader.copy(early.1.slice(WORDS..)?, &mut seen)?;
    let (read, was_waiting) = (reader.wait_timeout(PATIENCE), !early.0.is_idle());
    let late = Run::start(&executables[1], &zeros, &options)?;
    ensure!(read.is_ok() && was_waiting, "the copy did not end before the collective: {read:?}");
    holds(&reader, &seen, &[7])?;
    equal([early.end()?, late.end()?], [4, 4])
}

fn a_replica_that_fails_is_named_and_a_new_run_works(cx: &Context) -> Outcome {
    let (all, program) = (pair(cx)?, summing(true)?);
    let executables = initialize(&program, &all)?;
    let fed = |word: Option<u32>, is_closed: bool| -> Result<_> {
        let feed = Feed::new(1);
        word.iter().try_for_each(|&word| feed.push(vec![Tensor::new(&[], &[word])?]))?;
        is_closed.then(|| feed.close());
        Ok(RunOptions::new().with_assignment(&all).with_infeed(&feed))
    };
    let start =
        |replica: usize, options: RunOptions| Run::start(&executables[replica], &[0], &options);
    // The other waits in the collective, or at its feed.
    for word in [Some(1), None] {
        let (other, failing) = (start(0, fed(word, false)?)?, start(1, fed(None, true)?)?);
        fails(other.end(), ErrorKind::DeviceFault, &["replica 1", "closed and empty"])?;
        fails(failing.end(), ErrorKind::FailedPrecondition, &["closed and empty"])?;
    }
    // Or it comes afterwards.
    fails(start(1, fed(None, true)?)?.end(), ErrorKind::FailedPrecondition, &["closed"])?;
    fails(start(0, fed(Some(1), true)?)?.end(), ErrorKind::DeviceFault, &["replica 1"])?;
    let runs = [start(0, fed(Some(1), true)?)?, start(1, fed(Some(2), true)?)?];
    runs.into_iter().try_for_each(|run| equal(run.end()?, 3))?;

    // Run together, they give the error that caused the other.
    let (mut x, mut y) =
        (cx.stream.alloc::<u32>(1)?, executables[1].executor().stream()?.alloc::<u32>(1)?);
    let mut arguments = [Args::new(), Args::new()];
    arguments[0].write(&mut x);
    arguments[1].write(&mut y);
    let ran =
        Replicas::new(&program, &all)?.run_with(&arguments, &[fed(None, false)?, fed(None, true)?]);
    fails(ran, ErrorKind::FailedPrecondition, &["replica 1: thunks[0] (infeed)"]).map(drop)
}

fn a_replica_that_never_arrives_is_named_and_a_new_run_works(cx: &Context) -> Outcome {
    let all = pair(cx)?;
    let executables = initialize(&summing(false)?, &all)?;
    let brief =
        RunOptions::new().with_assignment(&all.clone().with_timeout(Duration::from_millis(20)));
    fails(Run::start(&executables[0], &[1], &brief)?.end(), ErrorKind::Timeout, &["replica 1"])?;
    let options = RunOptions::new().with_assignment(&all);
    let runs = [
        Run::start(&executables[1], &[2], &options)?,
        Run::start(&executables[0], &[3], &options)?,
    ];
    runs.into_iter().try_for_each(|run| equal(run.end()?, 5))
}

fn replicas_that_disagree_are_named(cx: &Context) -> Outcome {
    let all = pair(cx)?;
    let replicas = Replicas::from_fn(&all, |device| {
        let mut program = ProgramBuilder::new();
        let x = program.result("x", U32, &[1]);
        program.push(AllReduce::new(
            if all.replica(device) == Some(0) { Sum } else { Max },
            U32,
            x,
            x,
        ));
        program.build()?.initialize(device)
    })?;
    let error = replicas.run(&[Vec::new(), Vec::new()]).err().map(|error| error.to_string());
    let words = ["replica 0", "replica 1", "sum", "max"];
    let names_both = error.as_ref().is_some_and(|it| words.iter().all(|word| it.contains(word)));
    ensure!(names_both, "the error is {error:?}");
    Ok(())
}
