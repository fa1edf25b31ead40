//! Ranks that disagree, fail, die or stay away.

use std::time::Duration;

use se_collective::Collective::{self, AllGather, AllReduce, Receive, Send};
use se_collective::Reduction::{Max, Sum};
use se_core::DType::{self, F32, I32};
use se_core::{Error, ErrorKind, Result};
use se_mpi::World;

use crate::exercise::check;
use crate::support::*;

/// A sum on a new communicator, which rank 1 leaves to `instead`. Rank 0 prints what became of it,
/// and would exit with status 0.
fn without_rank_1(world: &World, timeout: Duration, instead: fn()) -> Result<()> {
    let (stream, communicator) = connect(world)?;
    match world.rank() {
        1 => instead(),
        _ => {
            let hasty = communicator.with_timeout(timeout);
            println!("{:?}", check(&stream, &hasty, AllReduce(Sum), F32, 100_000));
        }
    }
    Ok(())
}

#[test]
fn ranks_that_disagree_or_fail_get_errors_and_can_connect_again() {
    let disagreements: [[(Collective, DType, usize); 2]; 6] = [
        [(AllReduce(Sum), F32, 4), (AllReduce(Sum), F32, 400)],
        [(AllReduce(Sum), F32, 4), (AllReduce(Sum), I32, 4)],
        [(AllReduce(Sum), F32, 4), (AllReduce(Max), F32, 4)],
        [(AllReduce(Sum), F32, 4), (AllGather, F32, 4)],
        [(Send(1), F32, 0), (Receive(0), F32, 4)],
        [(Send(1), F32, 4), (AllReduce(Sum), F32, 4)],
    ];
    passes(2, |world| {
        for calls in disagreements {
            let (stream, communicator) = connect(world)?;
            let (collective, dtype, count) = calls[world.rank()].clone();
            let error = check(&stream, &communicator, collective, dtype, count).unwrap_err();
            let names = ["replica 0 calls", "replica 1 calls"];
            assert!(names.iter().all(|name| error.to_string().contains(name)), "{error}");
        }
        let (stream, communicator) = connect(world)?;
        if world.rank() == 1 {
            communicator.abort(&Error::invalid("its batch is empty"));
        } else {
            let error = check(&stream, &communicator, AllReduce(Sum), F32, 4).unwrap_err();
            assert!(error.to_string().contains("replica 1 failed: its batch is empty"), "{error}");
        }
        let (_, communicator) = connect(world)?;
        let own = [vec![world.rank(), 1 - world.rank()]];
        let error = communicator.split(&own).map(drop).and_then(|()| {
            // To rank 0 that is no split at all, so it goes on.
            check(&stream.executor().stream()?, &communicator, AllReduce(Sum), F32, 4)
        });
        assert!(
            error.as_ref().is_err_and(|error| error.to_string().contains("split")),
            "{error:?}"
        );

        let (stream, communicator) = connect(world)?;
        check(&stream, &communicator, AllReduce(Sum), F32, 4)
    });
}

#[test]
fn a_rank_that_stays_away_is_named_and_ends_the_job() {
    for job in jobs(2, |world| without_rank_1(world, Duration::from_millis(200), stay_away)) {
        job.assert_failed("no answer from rank 1");
    }
}

#[test]
fn a_rank_that_has_exited_is_named_before_the_timeout() {
    for job in jobs(2, |world| without_rank_1(world, Duration::MAX, || ())) {
        assert!(job.output.contains("rank 1 has exited"), "{}", job.output);
    }
}

#[test]
fn a_rank_that_is_killed_ends_the_job() {
    let die = || {
        println!("rank 1 dies");
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    };
    for job in jobs(2, |world| without_rank_1(world, Duration::MAX, die)) {
        job.assert_failed("rank 1 dies");
    }
}

#[test]
fn a_rank_that_fails_does_not_leave_the_others_in_finalize() {
    let body = |world: &World| match world.rank() {
        1 => Err(Error::new(ErrorKind::NotFound, "rank 1 has no data")),
        _ => Ok(()),
    };
    jobs(2, body).iter().for_each(|job| job.assert_failed("rank 1 has no data"));
}
