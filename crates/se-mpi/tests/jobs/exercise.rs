//! One rank's part in every collective, checked against plain loops.

use se_collective::Reduction::{Max, Min, Product, Sum};
use se_collective::{Collective, Collectives, Communicator, Reduction};
use se_core::DType::{self, *};
use se_core::{Result, Stream, bf16, f16};

/// Small whole numbers with no short period, so that all results are exact in every type.
fn value(dtype: DType, rank: usize, index: usize) -> i64 {
    let mixed = ((index * 5 + rank) as u32).wrapping_mul(0x9e37_79b9);
    match mixed.wrapping_mul(mixed >> 7) >> 30 {
        0 if !matches!(dtype, U8 | U16 | U32 | U64) => -1,
        value => value.into(),
    }
}

fn encode(dtype: DType, values: impl Iterator<Item = i64>) -> Vec<u8> {
    values.fold(Vec::new(), |mut bytes, value| {
        match dtype {
            F16 => bytes.extend(f16::from_f32(value as f32).to_le_bytes()),
            BF16 => bytes.extend(bf16::from_f32(value as f32).to_le_bytes()),
            F32 => bytes.extend((value as f32).to_le_bytes()),
            F64 => bytes.extend((value as f64).to_le_bytes()),
            _ => bytes.extend_from_slice(&value.to_le_bytes()[..dtype.size()]),
        }
        bytes
    })
}

/// Does `collective` with `count` elements for each rank.
pub(crate) fn check(
    stream: &Stream,
    communicator: &Communicator,
    collective: Collective,
    dtype: DType,
    count: usize,
) -> Result<()> {
    let (rank, size) = (communicator.rank(), communicator.size());
    let of = |rank, index| value(dtype, rank, index);
    let reduced = |by: Reduction, index| {
        let all = (0..size).map(|rank| of(rank, index));
        match by {
            Sum => all.sum(),
            Product => all.product(),
            Min => all.min().unwrap(),
            _ => all.max().unwrap(),
        }
    };
    let (inputs, outputs) = match collective {
        Collective::ReduceScatter(_) => (count * size, count),
        Collective::AllGather => (count, count * size),
        Collective::AllToAll => (count * size, count * size),
        _ => (count, count),
    };
    let expected = |at: usize| match &collective {
        Collective::AllReduce(by) => reduced(*by, at),
        Collective::ReduceScatter(by) => reduced(*by, rank * count + at),
        Collective::AllGather => of(at / count, at % count),
        Collective::AllToAll => of(at / count, rank * count + at % count),
        Collective::Broadcast(source) | Collective::Receive(source) => of(*source, at),
        Collective::Permute(pairs) => {
            pairs.iter().find(|pair| pair.1 == rank).map_or(0, |pair| of(pair.0, at))
        }
        _ => unreachable!(),
    };
    let input = stream.upload(&encode(dtype, (0..inputs).map(|at| of(rank, at))))?;
    let mut output = stream.upload(&vec![0x55u8; outputs * dtype.size()])?;
    let (gives, takes) =
        (!matches!(collective, Collective::Receive(_)), !matches!(collective, Collective::Send(_)));
    let (from, to) = (gives.then(|| (&input).into()), takes.then(|| (&mut output).into()));
    stream.collective_bytes(communicator, &collective, dtype, from, to)?;
    stream.wait()?;
    assert!(
        !takes || stream.download(&output)? == encode(dtype, (0..outputs).map(expected)),
        "{collective} of {count} {dtype} is wrong on {communicator:?}"
    );
    Ok(())
}

/// Each operation once. The last rank is no target of the second permute.
pub(crate) fn operations(stream: &Stream, communicator: &Communicator, count: usize) -> Result<()> {
    let (rank, last) = (communicator.rank(), communicator.size() - 1);
    let mut all = vec![
        Collective::AllReduce(Sum),
        Collective::ReduceScatter(Sum),
        Collective::AllGather,
        Collective::AllToAll,
        Collective::Broadcast(last),
        Collective::Permute((0..=last).map(|rank| (rank, (rank + 1) % (last + 1))).collect()),
        Collective::Permute((0..last).map(|rank| (rank, rank)).collect()),
    ];
    all.extend((rank > 0).then(|| Collective::Receive(rank - 1)));
    all.extend((rank < last).then_some(Collective::Send(rank + 1)));
    all.into_iter().try_for_each(|collective| check(stream, communicator, collective, I64, count))
}

/// Each reduction of each type, and NaN, which a minimum and a maximum keep.
pub(crate) fn reductions(stream: &Stream, communicator: &Communicator) -> Result<()> {
    for dtype in [U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64] {
        for by in [Sum, Product, Min, Max] {
            check(stream, communicator, Collective::AllReduce(by), dtype, 37)?;
        }
        check(stream, communicator, Collective::ReduceScatter(Max), dtype, 11)?;
    }
    let (rank, size) = (communicator.rank(), communicator.size());
    for by in [Min, Max] {
        let own = (0..size).map(|at| if at == rank { f32::NAN } else { 1.0 });
        let mut values = stream.upload(&Vec::from_iter(own))?;
        stream.all_reduce_in_place(communicator, by, &mut values)?;
        assert!(stream.download(&values)?.iter().all(|value| value.is_nan()), "{by} loses NaN");
    }
    Ok(())
}

/// The last rank and the first form a group, in that order. Any others are in none.
pub(crate) fn group(stream: &Stream, communicator: &Communicator) -> Result<()> {
    let ends = vec![communicator.size() - 1, 0];
    let group = communicator.split(std::slice::from_ref(&ends))?;
    let place = ends.iter().position(|&rank| rank == communicator.rank());
    assert_eq!(group.as_ref().map(Communicator::rank), place);
    group.map_or(Ok(()), |group| operations(stream, &group, 3))
}
