//! Ranks that fail, stay away or disagree. The others get an error that names them, and a new run works.

use std::time::Duration;

use se_collective::{Collective, Collectives, Reduction};
use se_core::command_buffer::SubmitOptions;
use se_core::{Args, CancelToken, DType, Result};

use super::team::{Rank, another_run_works, each_team, enqueue, in_run};
use crate::cases::prelude::*;
use crate::context::or_skip;

cases![
    a_failed_stream_releases_the_others_at_once,
    an_abort_releases_the_others_and_ends_only_its_run,
    a_failure_in_a_command_buffer_releases_the_others,
    a_cancelled_rank_releases_the_others,
    a_dropped_communicator_releases_the_others,
    an_absent_rank_is_named_after_the_timeout,
    a_late_rank_touches_no_memory_of_those_that_gave_up,
    ranks_that_disagree_are_named_with_their_calls,
    sends_that_wait_for_each_other_time_out_and_say_so,
];

const SHORT: Duration = Duration::from_millis(15);

/// The last rank, after the others have enqueued a sum that waits for it.
fn waiting_for_last(team: &[Rank]) -> Outcome<(&Rank, &[Rank])> {
    let (others, last) = team.split_at(team.len() - 1);
    enqueue(others, |rank| rank.sum(1))?;
    Ok((&last[0], others))
}

/// Checks that each of `ranks` fails with an error that names `culprit`, and has `words`.
#[track_caller]
fn all_blame(ranks: &[Rank], culprit: usize, kind: ErrorKind, words: &[&str]) -> Outcome {
    let name = format!("replica {culprit} (");
    for rank in ranks {
        fails(rank.stream.wait(), kind, &[words, &[&name]].concat())?;
    }
    Ok(())
}

fn a_failed_stream_releases_the_others_at_once(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3, 4], |team| {
        let (last, others) = waiting_for_last(&team)?;
        let gate = Gate::hold(&last.stream)?;
        last.sum(1)?;
        gate.fail("out of coal");
        all_blame(others, last.number, ErrorKind::DeviceFault, &["all_reduce", "out of coal"])?;
        reports(last.stream.wait(), "out of coal")?;
        another_run_works(&team, 1)
    })
}

fn an_abort_releases_the_others_and_ends_only_its_run(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3], |team| {
        let beside = in_run(&team, 1)?;
        let ((last, others), (late, _)) = (waiting_for_last(&team)?, waiting_for_last(&beside)?);
        last.comm.abort(&failure("no more data"));
        all_blame(others, last.number, ErrorKind::DeviceFault, &["no more data"])?;
        fails(others[0].comm.status(), ErrorKind::DeviceFault, &["no more data"])?;

        late.comm.status()?;
        late.sum(1)?;
        beside.iter().try_for_each(|rank| rank.stream.wait())?;

        let again = in_run(&team, 0)?;
        enqueue(&again, |rank| rank.sum(1))?;
        all_blame(&again, last.number, ErrorKind::DeviceFault, &["run 0 is over"])
    })
}

fn a_failure_in_a_command_buffer_releases_the_others(cx: &Context) -> Outcome {
    each_team(cx, &[2], |team| {
        let (last, others) = waiting_for_last(&team)?;
        let commands = last.comm.executor().record(|recorder| {
            recorder.host_step(&Args::new(), |_| Err(failure("a bad batch")))?;
            recorder.all_reduce_in_place(&last.comm, Reduction::Sum, &mut recorder.alloc::<u32>(1)?)
        })?;
        last.comm.abort_on_failure(&last.stream)?;
        last.stream.wait().and(last.comm.status())?;
        last.stream.submit(&commands, &Args::new())?;
        last.comm.abort_on_failure(&last.stream)?;
        all_blame(others, 1, ErrorKind::DeviceFault, &["a bad batch"])?;
        another_run_works(&team, 1)
    })
}

fn a_cancelled_rank_releases_the_others(cx: &Context) -> Outcome {
    each_team(cx, &[3], |team| {
        let (Rank { comm, stream, .. }, token) = (&team[1], CancelToken::new());
        or_skip(team[0].sum(1))?;
        let commands = comm.executor().record(|recorder| {
            recorder.all_reduce_in_place(comm, Reduction::Sum, &mut recorder.alloc::<u32>(1)?)
        })?;
        stream.submit_with(&commands, &Args::new(), &SubmitOptions::new().with_cancel(&token))?;
        comm.abort_on_failure(stream)?;
        is_stuck(stream)?;
        token.cancel();
        fails(stream.wait(), ErrorKind::Cancelled, &[])?;
        all_blame(&team[..1], 1, ErrorKind::Cancelled, &[])?;
        another_run_works(&team, 1)
    })
}

fn a_dropped_communicator_releases_the_others(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3], |mut team| {
        waiting_for_last(&team)?;
        team.pop();
        all_blame(&team, team.len(), ErrorKind::FailedPrecondition, &["never arrive"])
    })
}

fn an_absent_rank_is_named_after_the_timeout(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3, 4], |team| {
        // One impatient rank is enough, and the error uses the numbers of all the replicas.
        let mut reversed = in_run(&team, 0)?;
        for rank in &mut reversed {
            let group = rank.comm.split(&[(0..team.len()).rev().collect()])?;
            rank.comm = group.ok_or_else(|| Stop::fail("a rank has no group"))?;
        }
        reversed[0].comm = reversed[0].comm.with_timeout(SHORT);
        let (last, others) = waiting_for_last(&reversed)?;
        all_blame(others, last.number, ErrorKind::Timeout, &["did not arrive within 15ms"])?;
        another_run_works(&team, 1)
    })
}

fn a_late_rank_touches_no_memory_of_those_that_gave_up(cx: &Context) -> Outcome {
    each_team(cx, &[2], |mut team| {
        team[0].comm = team[0].comm.with_timeout(SHORT);
        let start = |Rank { comm, stream, .. }: &Rank| -> Result<_> {
            let mut buffer = stream.upload(&[1u32; 1000])?;
            stream.all_reduce_in_place(comm, Reduction::Sum, &mut buffer).map(|()| buffer)
        };
        let mut early = or_skip(start(&team[0]))?;
        let fresh = team[0].comm.executor().stream()?;
        fails(fresh.download(&early), ErrorKind::Timeout, &["replica 1"])?;
        fresh.copy(&fresh.upload(&[7u32; 1000])?, &mut early)?;
        holds(&fresh, &early, &[7; 1000])?;

        start(&team[1])?;
        all_blame(&team[1..], 1, ErrorKind::Timeout, &[])?;
        holds(&fresh, &early, &[7; 1000])
    })
}

fn ranks_that_disagree_are_named_with_their_calls(cx: &Context) -> Outcome {
    use Collective::{AllReduce, Broadcast, Permute};
    let (sum, max) = (AllReduce(Reduction::Sum), AllReduce(Reduction::Max));
    let usual = (&sum, DType::F32, 4);
    let quarrels = [
        (usual, (&max, DType::F32, 4), ["(sum)", "(max)"]),
        (usual, (&sum, DType::I32, 4), ["f32", "i32"]),
        (usual, (&sum, DType::F32, 5), ["4 f32", "5 f32"]),
        (usual, (&sum, DType::F32, 0), ["4 f32", "0 f32"]),
        (usual, (&Broadcast(0), DType::F32, 4), ["all_reduce", "broadcast"]),
        ((&Broadcast(0), DType::U8, 4), (&Broadcast(1), DType::U8, 4), ["from 0", "from 1"]),
        (
            (&Permute(vec![]), DType::U8, 4),
            (&Permute(vec![(0, 1)]), DType::U8, 4),
            ["[]", "(0, 1)"],
        ),
    ];
    each_team(cx, &[2, 3], |team| {
        for (run, (usual, odd, words)) in quarrels.iter().enumerate() {
            let (team, culprit) = (in_run(&team, run as u64)?, run % team.len());
            enqueue(&team, |Rank { number, comm, stream }| {
                let &(call, dtype, count) = if *number == culprit { odd } else { usual };
                let input = stream.alloc::<u8>(count * dtype.size())?;
                let mut output = stream.alloc::<u8>(input.len())?;
                let (from, to) = (Some((&input).into()), Some((&mut output).into()));
                stream.collective_bytes(comm, call, dtype, from, to).map(|()| output)
            })?;
            all_blame(&team, culprit, ErrorKind::FailedPrecondition, words)?;
        }
        let pair = in_run(&team[..2], 100)?;
        pair[0].stream.send(&pair[0].comm, 1, &pair[0].stream.alloc::<u8>(3)?)?;
        pair[1].stream.receive(&pair[1].comm, 0, &mut pair[1].stream.alloc::<u8>(2)?)?;
        all_blame(&pair, 1, ErrorKind::FailedPrecondition, &["3 u8", "2 u8"])?;
        another_run_works(&team, 101)
    })
}

fn sends_that_wait_for_each_other_time_out_and_say_so(cx: &Context) -> Outcome {
    each_team(cx, &[2], |team| {
        // On a busy machine, the second may not have got to its send when the first gives up.
        for run in 0..12 {
            let ring = in_run(&team, run)?;
            enqueue(&ring, |Rank { number, comm, stream }| {
                let (comm, input) = (comm.with_timeout(SHORT * (1 << run)), stream.alloc::<u8>(1)?);
                stream.send(&comm, 1 - number, &input).map(|()| input)
            })?;
            fails(ring[0].stream.wait(), ErrorKind::Timeout, &["replica"])?;
            let error = fails(ring[1].stream.wait(), ErrorKind::Timeout, &["replica"])?;
            if error.message().contains("which waits in send") {
                fails(team[0].comm.for_run(run).status(), ErrorKind::Timeout, &["`permute`"])?;
                return another_run_works(&team, 100);
            }
        }
        Err(Stop::fail("no error said that the other rank was sending"))
    })
}
