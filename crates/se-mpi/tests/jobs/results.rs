//! What the collectives give.

use se_collective::{Collective, Collectives, Communicator, Reduction};
use se_core::{DType, Element, Result, Stream, bf16, f16};
use se_mpi::World;

use crate::exercise::{check, group, operations, reductions};
use crate::support::*;

/// Sums that round, whose bits are those of the same ranks in one process.
fn equals_one_process<T: Element>(
    stream: &Stream,
    communicator: &Communicator,
    convert: fn(f32) -> T,
) -> Result<()> {
    let values = |rank: usize| {
        Vec::from_iter((0..20_001).map(|at| convert((at as f32 * 0.37 + rank as f32).sin())))
    };
    let mut own = stream.upload(&values(communicator.rank()))?;
    stream.all_reduce_in_place(communicator, Reduction::Sum, &mut own)?;

    se_portable::register();
    let (device, mut replicas) = (stream.executor(), Vec::new());
    for local in Communicator::local(vec![device; communicator.size()])? {
        let stream = device.stream()?;
        let mut sum = stream.upload(&values(local.rank()))?;
        stream.all_reduce_in_place(&local, Reduction::Sum, &mut sum)?;
        replicas.push((stream, sum));
    }
    let (local, sum) = &replicas[0];
    let expected = local.download(sum.as_slice().bytes())?;
    assert!(stream.download(own.as_slice().bytes())? == expected, "{}", T::DTYPE);
    Ok(())
}

fn all_are_right(world: &World, size: usize) -> Result<()> {
    assert_eq!((world.size(), world.local_size(), world.local_rank()), (size, size, world.rank()));
    let (stream, communicator) = connect(world)?;
    assert_eq!(communicator.plugin(), "mpi");
    // The last takes two rounds, of which the second is short.
    for count in [0, 1, 33_001] {
        operations(&stream, &communicator, count)?;
    }
    // The second window has fewer elements than there are ranks.
    check(&stream, &communicator, Collective::AllReduce(Reduction::Max), DType::F64, 73_729)?;
    reductions(&stream, &communicator)?;
    group(&stream, &communicator)?;
    equals_one_process(&stream, &communicator, |value| value)?;
    equals_one_process(&stream, &communicator, f16::from_f32)?;
    equals_one_process(&stream, &communicator, bf16::from_f32)
}

#[test]
fn two_processes_get_what_loops_and_one_process_give() {
    passes(2, |world| all_are_right(world, 2));
}

#[test]
fn three_processes_get_what_loops_and_one_process_give() {
    passes(3, |world| all_are_right(world, 3));
}

#[test]
#[ignore = "needs 9 GiB: `cargo test -p se-mpi --test jobs -- --ignored`"]
fn more_elements_than_mpi_can_count_arrive() {
    const LEN: usize = (1 << 32) + 5;
    passes(2, |world| {
        let (stream, communicator) = connect(world)?;
        let mut bytes = stream.alloc::<u8>(LEN)?;
        let marks = [0, 1 << 31, LEN - 1];
        if world.rank() == 1 {
            for (mark, at) in (1..).zip(marks) {
                stream.copy(&stream.upload(&[mark])?, bytes.slice_mut(at..=at)?)?;
            }
        }
        stream.broadcast(&communicator.with_timeout(std::time::Duration::MAX), 1, &mut bytes)?;
        for (mark, at) in (1..).zip(marks) {
            assert_eq!(stream.download(bytes.slice(at..=at)?)?, [mark]);
        }
        Ok(())
    });
}
