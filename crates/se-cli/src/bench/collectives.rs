//! A sum of `f32` in place between two devices of the platform, or two ranks of its only device.

use anyhow::Result;
use stream_executor::collective::{Collectives, Communicator, Reduction};
use stream_executor::{Executor, Stream};

use super::{Measure, timing};

pub(super) const CASES: &[(&str, Measure)] = &[
    ("allreduce_4kb", |stream| all_reduce(stream, 4 << 10)),
    ("allreduce_64mb", |stream| all_reduce(stream, 64 << 20)),
];

/// The stream's device and the next. The host has a second only in a platform of its own.
fn pair(own: &Executor) -> Result<[Executor; 2]> {
    let (name, ordinal) = (own.id().platform(), own.id().ordinal());
    let mut platform = stream_executor::platform(name)?;
    if platform.device_count()? < 2 {
        platform = stream_executor::new_platform(name).unwrap_or(platform);
    }
    let next = (ordinal + 1) % platform.device_count()?;
    Ok([platform.executor(ordinal)?, platform.executor(next)?])
}

fn all_reduce(stream: &Stream, bytes: usize) -> Result<f64> {
    let mut ranks = Vec::new();
    for communicator in Communicator::local(&pair(stream.executor())?)? {
        let stream = communicator.executor().stream()?;
        // Each call doubles them, until they are infinite, which adds as fast as any number.
        let buffer = stream.upload(&vec![1.0f32; bytes / size_of::<f32>()])?;
        ranks.push((communicator, stream, buffer));
    }
    // No rank's call ends before all the work of every rank's has.
    let first = ranks[0].1.clone();
    let seconds = timing::median(&first, 1, || {
        ranks.iter_mut().try_for_each(|(communicator, stream, buffer)| {
            stream.all_reduce_in_place(communicator, Reduction::Sum, buffer)
        })
    })?;
    ranks.iter().try_for_each(|(_, stream, _)| stream.wait())?;
    Ok(seconds)
}
