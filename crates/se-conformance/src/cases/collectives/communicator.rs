//! How ranks find each other: groups, runs, channels, threads, streams and command buffers.

use std::sync::Arc;

use se_collective::{Collectives, Communicator, CommunicatorOptions, Reduction};
use se_core::Args;
use se_core::command_buffer::SubmitOptions;

use super::team::{ALL_SIZES, Rank, all_hold, each_team, enqueue, in_run, total};
use crate::cases::prelude::*;
use crate::context::or_skip;

cases![
    ranks_know_their_place_and_their_plugin,
    what_cannot_be_connected_is_refused,
    each_rank_may_have_its_own_thread,
    groups_reduce_apart_in_their_own_order,
    overlapping_groups_can_be_made_in_any_order,
    runs_and_channels_do_not_mix,
    calls_on_several_streams_meet_in_the_order_of_enqueuing,
    other_streams_go_on_while_a_collective_waits,
    a_recorded_collective_runs_at_each_submission,
];

fn ranks_know_their_place_and_their_plugin(cx: &Context) -> Outcome {
    each_team(cx, ALL_SIZES, |team| {
        all_hold(&team, &enqueue(&team, |rank| rank.sum(3))?, |_| total(3, team.len()))?;
        for (number, Rank { comm, stream, .. }) in team.iter().enumerate() {
            equal((comm.rank(), comm.size(), comm.is_local()), (number, team.len(), true))?;
            let taken = stream.last_dispatch().map(|taken| (taken.operation, taken.plugin));
            equal(taken, Some(("all_reduce", comm.plugin())))?;
        }
        Ok(())
    })
}

fn what_cannot_be_connected_is_refused(cx: &Context) -> Outcome {
    let (device, options) = (&cx.executor, CommunicatorOptions::new());
    let comm = or_skip(Communicator::local([device, device]))?.remove(0);
    invalid(comm.split(&[vec![0, 2]]), &["is 2", "2 ranks"])?;
    invalid(comm.split(&[vec![0], vec![1, 0]]), &["rank 0", "twice"])?;
    invalid(comm.split(&[vec![0], vec![]]), &["group 1"])?;
    invalid(Communicator::local([]), &["needs a device"])?;
    invalid(Communicator::local([device, &cx.fresh()?.executor]), &["another platform"])?;
    invalid(Communicator::join(device, &[], 2, 2, &options), &["rank is 2"])?;
    let unknown = Communicator::local_with([device], &options.with_plugin("smoke signals"));
    fails(unknown, ErrorKind::NotFound, &["smoke signals"]).map(drop)
}

fn each_rank_may_have_its_own_thread(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3, 4], |team| {
        let turns = |number: usize| {
            let (rank, size) = (&team[number], team.len());
            (0..8).try_for_each(|i| holds(&rank.stream, &or_skip(rank.sum(i))?, &total(i, size)))
        };
        race(team.len(), turns).map(drop)
    })
}

/// The same rank within its group.
fn within(rank: &Rank, groups: &[Vec<usize>]) -> Outcome<Option<Rank>> {
    Ok(rank.comm.split(groups)?.map(|comm| Rank { comm, ..rank.clone() }))
}

fn groups_reduce_apart_in_their_own_order(cx: &Context) -> Outcome {
    each_team(cx, &[2, 4], |team| {
        let layouts = match team.len() {
            2 => [vec![vec![1, 0]], vec![vec![1], vec![0]], vec![vec![1]]],
            _ => [vec![vec![3, 0], vec![1, 2]], vec![vec![2, 0, 3], vec![1]], vec![vec![1, 3]]],
        };
        for groups in &layouts {
            let mut outputs = Vec::new();
            for rank in &team {
                let group = groups.iter().find(|group| group.contains(&rank.number));
                let inner = within(rank, groups)?;
                equal(inner.as_ref().map(|inner| inner.comm.size()), group.map(Vec::len))?;
                let Some((inner, group)) = inner.zip(group) else { continue };
                equal(group[inner.comm.rank()], rank.number)?;
                let (own, mut all) =
                    (rank.stream.upload(&[rank.number as u32])?, rank.stream.alloc(group.len())?);
                rank.stream.all_gather(&inner.comm, &own, &mut all)?;
                outputs.push((rank, group, all, or_skip(inner.sum(0))?));
            }
            for (rank, group, all, sum) in outputs {
                let members: Vec<_> = group.iter().map(|&member| member as u32).collect();
                holds(&rank.stream, &all, &members)?;
                holds(&rank.stream, &sum, &[members.iter().sum()])?;
            }
        }
        Ok(())
    })
}

fn overlapping_groups_can_be_made_in_any_order(cx: &Context) -> Outcome {
    each_team(cx, &[3], |team| {
        // Each rank starts with the group that it leads, so making them eagerly would deadlock.
        let mut sums = Vec::new();
        for (number, rank) in in_run(&team, 0)?.iter().chain(&team).enumerate() {
            let first = (rank.number + 2 * (number / 3)) % 3;
            let pair = vec![first, (first + 1) % 3];
            let wanted = (pair[0] + pair[1]) as u32;
            let inner = within(rank, &[pair])?.ok_or_else(|| Stop::fail("a rank has no group"))?;
            sums.push((or_skip(inner.sum(0))?, inner.stream, wanted));
        }
        sums.iter().try_for_each(|(sum, stream, wanted)| holds(stream, sum, &[*wanted]))
    })
}

fn runs_and_channels_do_not_mix(cx: &Context) -> Outcome {
    each_team(cx, &[2, 3], |team| {
        let mut ways = [in_run(&team, 0)?, in_run(&team, 1)?, in_run(&team, 0)?];
        ways[2].iter_mut().for_each(|rank| rank.comm = rank.comm.on_channel(9));
        let mut sums = Vec::new();
        for number in team.iter().map(|rank| rank.number) {
            for way in (0..3).map(|turn| (turn + number) % 3) {
                let rank = &ways[way][number];
                sums.push((or_skip(rank.sum(100 * way as u32))?, rank, 100 * way as u32));
            }
        }
        sums.iter()
            .try_for_each(|(sum, rank, base)| holds(&rank.stream, sum, &total(*base, team.len())))
    })
}

fn calls_on_several_streams_meet_in_the_order_of_enqueuing(cx: &Context) -> Outcome {
    each_team(cx, &[2], |team| {
        // The second call of rank 0 is ready before its first.
        let (later, gate) = (in_run(&team, 0)?, Gate::hold(&team[0].stream)?);
        let first = enqueue(&team, |rank| rank.sum(10))?;
        let second = enqueue(&later, |rank| rank.sum(200))?;
        is_stuck(&later[0].stream)?;
        gate.open();
        all_hold(&team, &first, |_| total(10, 2))?;
        all_hold(&later, &second, |_| total(200, 2))
    })
}

fn other_streams_go_on_while_a_collective_waits(cx: &Context) -> Outcome {
    each_team(cx, &[2], |team| {
        let (first, beside) = (or_skip(team[0].sum(1))?, team[0].comm.executor().stream()?);
        let mut copy = beside.alloc::<u32>(64)?;
        beside.copy(&beside.upload(&words(1, 64))?, &mut copy)?;
        holds(&beside, &copy, &words(1, 64))?;
        is_stuck(&team[0].stream)?;

        // Work that needs the result waits for it by itself.
        beside.copy(&first, copy.slice_mut(..1)?)?;
        is_stuck(&beside)?;
        holds(&team[1].stream, &team[1].sum(1)?, &total(1, 2))?;
        holds(&beside, copy.slice(..1)?, &total(1, 2))
    })
}

fn a_recorded_collective_runs_at_each_submission(cx: &Context) -> Outcome {
    each_team(cx, &[1, 2, 3], |team| {
        let (size, mut outputs) = (team.len() as u32, Vec::new());
        let runs = [in_run(&team, 0)?, in_run(&team, 0)?];
        for rank in &team {
            let comm = rank.comm.for_run_of(|step| step.context().copied().unwrap_or(0));
            // Submissions of one command buffer take turns, so concurrent runs have one each.
            for run in [rank.number % 2, 1 - rank.number % 2] {
                let commands = or_skip(comm.executor().record(|recorder| {
                    let buffer = recorder.parameter::<u32>(1)?;
                    recorder
                        .repeat(2, || recorder.all_reduce_in_place(&comm, Reduction::Sum, &buffer))
                }))?;
                let stream = &runs[run][rank.number].stream;
                let options = SubmitOptions::new().with_context(Arc::new(run as u64));
                for start in [1 + run as u32, 10 + run as u32] {
                    let mut buffer = stream.upload(&[start])?;
                    stream.submit_with(&commands, Args::new().write(&mut buffer), &options)?;
                    outputs.push((stream, buffer, start * size * size));
                }
            }
        }
        outputs.iter().try_for_each(|(stream, buffer, wanted)| holds(stream, buffer, &[*wanted]))
    })
}
