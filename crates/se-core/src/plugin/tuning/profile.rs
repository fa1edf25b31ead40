//! Timing the candidates, and rejecting those that disagree with the rest.

use std::fmt;
use std::time::Duration;

use super::numbers::{agree, random_operand};
use super::{Candidate, Contest};
use crate::{Buffer, Error, ErrorKind, Executor, Result, Stream, StreamOptions};

/// The timed samples of a candidate, unless it is slow.
const SAMPLES: usize = 5;
/// No further sample is taken once a candidate has run for this long.
const ENOUGH: Duration = Duration::from_millis(50);
/// A sample repeats a short candidate to about this length, which a timer can resolve.
const SAMPLE: Duration = Duration::from_micros(100);
const MOST_RUNS: u32 = 32;

/// How one algorithm did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The algorithm.
    pub candidate: Candidate,
    /// The device's least time for a run, or why it is rejected: it failed, or its result
    /// disagrees with the rest.
    pub time: Result<Duration>,
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): ", self.candidate.plugin, self.candidate.algorithm)?;
        match &self.time {
            Ok(time) => write!(f, "{time:.2?}"),
            Err(error) => error.fmt(f),
        }
    }
}

/// A result, and the candidates that gave it.
struct Answer {
    output: Vec<u8>,
    given_by: Vec<usize>,
}

/// Runs each candidate on a stream of its own, and waits for it. The result that most of them give
/// counts as right; where two results tie, none does.
pub fn profile(executor: &Executor, contest: &mut dyn Contest) -> Result<Vec<Timing>> {
    let (dtype, len) = contest.output();
    let initial = random_operand(&own_stream(executor)?, dtype, len, 0)?;
    let (mut timings, mut answers) = (Vec::new(), Vec::<Answer>::new());
    for (index, candidate) in contest.candidates().into_iter().enumerate() {
        let time = match measure(executor, contest, index, &initial) {
            Err(fault) if fault.kind() == ErrorKind::DeviceFault => return Err(fault),
            measured => measured.map(|(time, output)| {
                let tolerance = contest.tolerance();
                match answers.iter_mut().find(|a| agree(dtype, &a.output, &output, tolerance)) {
                    Some(answer) => answer.given_by.push(index),
                    None => answers.push(Answer { output, given_by: vec![index] }),
                }
                time
            }),
        };
        timings.push(Timing { candidate, time });
    }
    let votes = |answer: &Answer| answer.given_by.len();
    for answer in &answers {
        if answers.iter().filter(|other| votes(other) >= votes(answer)).count() > 1 {
            for &index in &answer.given_by {
                let message = "its result disagrees with the other algorithms'";
                timings[index].time = Err(Error::new(ErrorKind::Internal, message));
                log::warn!("tuning {}: {}", contest.problem(), timings[index]);
            }
        }
    }
    Ok(timings)
}

fn own_stream(executor: &Executor) -> Result<Stream> {
    executor.stream_with(&StreamOptions::new().with_name("tuning").with_automatic_waits())
}

/// The least time for a run, and the result of the first.
fn measure(
    executor: &Executor,
    contest: &mut dyn Contest,
    index: usize,
    initial: &Buffer<u8>,
) -> Result<(Duration, Vec<u8>)> {
    let stream = own_stream(executor)?;
    let mut output = stream.alloc::<u8>(initial.len())?;
    stream.copy(initial, &mut output)?;
    contest.run(index, &stream, output.as_slice_mut())?;
    let result = stream.download(&output)?;
    let (mut least, mut total, mut runs) = (Duration::MAX, Duration::ZERO, 1);
    for _ in 0..SAMPLES {
        // A candidate that adds to its output would otherwise drift to values that are slower.
        stream.copy(initial, &mut output)?;
        let mut timer = stream.start_timer()?;
        (0..runs).try_for_each(|_| contest.run(index, &stream, output.as_slice_mut()))?;
        let time = timer.elapsed()?;
        (least, total) = (least.min(time / runs), total + time);
        runs = (SAMPLE.div_duration_f64(least) as u32).clamp(1, MOST_RUNS);
        if total >= ENOUGH {
            break;
        }
    }
    Ok((least, result))
}
