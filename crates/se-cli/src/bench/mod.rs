//! `se bench`: the cases by name, and their report.

mod collectives;
mod convolution;
mod gemm;
mod linalg;
mod overhead;
mod portable;
mod programs;
mod recurrent;
mod spectral;
mod timing;
mod tracing;

use anyhow::{Context, Result, bail};
use serde_json::json;
use stream_executor::{Executor, Stream};

use crate::{output, units};

const DEFAULT_GEMMS: [&str; 5] = [
    "gemm_64x64x64",
    "gemm_256x256x256",
    "gemm_1024x1024x1024",
    "gemm_2048x2048x2048",
    "gemm_128x3072x768",
];

/// Gives the seconds for one call.
type Measure = fn(&Stream) -> Result<f64>;

const NAMED: &[(&str, Measure)] = &[
    ("launch", overhead::launch),
    ("launch_wait", overhead::launch_wait),
    ("alloc", |stream| overhead::alloc(stream, 0)),
    ("alloc_100000_live", |stream| overhead::alloc(stream, 100_000)),
    ("portable_saxpy", portable::saxpy),
    ("portable_reduction", portable::reduction),
];

pub(crate) struct Case {
    name: String,
    work: Work,
}

enum Work {
    Gemm(gemm::Shape),
    Named(Measure),
}

fn named() -> impl Iterator<Item = &'static (&'static str, Measure)> {
    [
        NAMED,
        linalg::CASES,
        spectral::CASES,
        convolution::CASES,
        recurrent::CASES,
        programs::CASES,
        collectives::CASES,
        tracing::CASES,
    ]
    .into_iter()
    .flatten()
}

fn defaults() -> Vec<&'static str> {
    DEFAULT_GEMMS.into_iter().chain(named().map(|(name, _)| *name)).collect()
}

impl Case {
    fn new(name: &str) -> Result<Self> {
        let named = named().find(|known| known.0 == name);
        let work = match (named, name.strip_prefix("gemm_").and_then(gemm::Shape::parse)) {
            (Some(&(_, measure)), _) => Work::Named(measure),
            (_, Some(shape)) => Work::Gemm(shape),
            _ => bail!(
                "there is no case {name:?}; there are {}, and gemm_MxNxK for any positive sizes",
                defaults().join(", ")
            ),
        };
        Ok(Self { name: name.to_owned(), work })
    }

    fn seconds(&self, executor: &Executor) -> Result<f64> {
        let stream = executor.stream()?;
        let seconds = match self.work {
            Work::Gemm(shape) => gemm::measure(&stream, shape)?,
            Work::Named(measure) => measure(&stream)?,
        };
        // The next case starts with an empty pool, and with nothing being freed beside it.
        executor.release_memory();
        executor.synchronize()?;
        Ok(seconds)
    }

    fn line(&self, seconds: f64) -> String {
        let (number, unit) = units::scaled_time(seconds);
        let time = format!("{:22}{number:8.2} {unit}", self.name);
        match self.work {
            Work::Gemm(shape) => format!("{time:34}{:9.1} GFLOP/s", shape.flops() / seconds / 1e9),
            Work::Named(_) => time,
        }
    }
}

/// The cases with these names, or all for none.
pub(crate) fn parse(names: &[String]) -> Result<Vec<Case>> {
    match names {
        [] => defaults().into_iter().map(Case::new).collect(),
        names => names.iter().map(|name| Case::new(name)).collect(),
    }
}

pub(crate) fn run(executor: &Executor, cases: &[Case], json: bool) -> Result<()> {
    if !json {
        output::heading(executor)?;
    }
    for case in cases {
        let seconds = case.seconds(executor).with_context(|| case.name.clone())?;
        match json {
            true => output::line(json!({ "case": case.name, "seconds": seconds }))?,
            false => output::line(case.line(seconds))?,
        }
    }
    Ok(())
}
