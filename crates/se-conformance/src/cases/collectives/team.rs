//! Ranks with their streams, for each plugin and each number of ranks.

use std::time::Duration;

use se_collective::plugin::registry;
use se_collective::{Collectives, Communicator, CommunicatorOptions, Reduction};
use se_core::{Buffer, DeviceOptions, Executor, Pod, Result, Stream};

use crate::check::{Outcome, Stop, holds};
use crate::context::{Context, or_skip};
use crate::library::usable_plugins;

pub(super) const ALL_SIZES: &[usize] = &[1, 2, 3, 4];
/// Longer than a case may take, so a rank that is released only by the timeout fails its case.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct Rank {
    pub(super) number: usize,
    pub(super) comm: Communicator,
    pub(super) stream: Stream,
}

/// Runs `check` with each plugin first in line, on each of `sizes` ranks. Ranks share devices if the
/// platform has too few, which a plugin may decline.
pub(super) fn each_team(
    cx: &Context,
    sizes: &[usize],
    check: impl Fn(Vec<Rank>) -> Outcome,
) -> Outcome {
    let names = usable_plugins(cx, registry())?;
    let mut outcome = Ok(());
    for (index, &name) in names.iter().enumerate() {
        let (order, platform) = ([&names[index..], &names[..index]].concat(), cx.new_platform()?);
        let (options, count) = (
            DeviceOptions::new().with_plugins(registry().library(), order),
            platform.device_count()?,
        );
        let open = |turn| platform.executor_with((cx.target.ordinal + turn) % count, &options);
        let most = sizes.iter().copied().max().unwrap_or(1).min(count);
        let devices = (0..most).map(open).collect::<Result<Vec<_>>>()?;
        for &size in sizes {
            let team = connect(devices.iter().cycle().take(size))?;
            let checked = match team[0].comm.plugin() {
                plugin if plugin == name => check(team),
                _ if size > count => continue,
                _ => Err(Stop::Skip(format!("{name} does not connect {size} devices"))),
            };
            if let Err(Stop::Fail(reason)) = checked {
                return Err(Stop::Fail(format!("{reason}, with {name} first, on {size} ranks")));
            }
            outcome = outcome.and(checked);
        }
    }
    outcome
}

fn connect<'a>(devices: impl Iterator<Item = &'a Executor>) -> Outcome<Vec<Rank>> {
    let options = CommunicatorOptions::new().with_timeout(TIMEOUT);
    let rank = |comm: Communicator| {
        Ok(Rank { number: comm.rank(), stream: comm.executor().stream()?, comm })
    };
    or_skip(Communicator::local_with(devices, &options))?.into_iter().map(rank).collect()
}

/// The same ranks in another run, on new streams.
pub(super) fn in_run(team: &[Rank], run: u64) -> Outcome<Vec<Rank>> {
    let rank = |rank: &Rank| {
        Ok(Rank { comm: rank.comm.for_run(run), stream: rank.comm.executor().stream()?, ..*rank })
    };
    team.iter().map(rank).collect()
}

/// Has each rank in turn enqueue something, and returns the outputs. A call that no plugin takes
/// skips the case.
pub(super) fn enqueue<T: Pod>(
    team: &[Rank],
    call: impl Fn(&Rank) -> Result<Buffer<T>>,
) -> Outcome<Vec<Buffer<T>>> {
    team.iter().map(|rank| or_skip(call(rank))).collect()
}

/// Checks each rank's output.
#[track_caller]
pub(super) fn all_hold<T: Pod + PartialEq + std::fmt::Debug>(
    team: &[Rank],
    outputs: &[Buffer<T>],
    wanted: impl Fn(usize) -> Vec<T>,
) -> Outcome {
    for (rank, output) in team.iter().zip(outputs) {
        holds(&rank.stream, output, &wanted(rank.number))?;
    }
    Ok(())
}

impl Rank {
    /// Enqueues the sum over all ranks of `base` and the rank's number.
    pub(super) fn sum(&self, base: u32) -> Result<Buffer<u32>> {
        let mut buffer = self.stream.upload(&[base + self.number as u32])?;
        self.stream.all_reduce_in_place(&self.comm, Reduction::Sum, &mut buffer).map(|()| buffer)
    }
}

/// What [`Rank::sum`] gives on `size` ranks.
pub(super) fn total(base: u32, size: usize) -> Vec<u32> {
    vec![(0..size as u32).map(|rank| base + rank).sum()]
}

/// Checks that a new run of these ranks works.
#[track_caller]
pub(super) fn another_run_works(team: &[Rank], run: u64) -> Outcome {
    let team = in_run(team, run)?;
    all_hold(&team, &enqueue(&team, |rank| rank.sum(5))?, |_| total(5, team.len()))
}
