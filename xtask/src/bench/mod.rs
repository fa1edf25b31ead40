//! Times stream-executor beside its peers.
//!
//! Contenders take turns over several rounds. A program reports the median of its repetitions.
//! Figures are compared only within a round, since a virtual machine's speed drifts from minute to
//! minute, and the round with the median ratio counts.

mod build;
mod cases;
mod program;
mod report;

use std::num::NonZero;
use std::thread;

use anyhow::{Result, ensure};

use cases::Case;
use program::Ready;
use report::{Results, Round};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Cases such as gemm_64x64x64, or families such as gemm. All by default.
    cases: Vec<String>,
    /// How many turns each contender gets.
    #[arg(long, default_value = "7")]
    rounds: NonZero<usize>,
    /// Leave out stream-executor itself.
    #[arg(long)]
    peers_only: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cases = select(&options.cases)?;
    // XLA heeds only the CPU affinity, so that is the one way to give everyone fewer threads.
    let threads = thread::available_parallelism()?.get();
    let mut programs: Vec<Ready> = Vec::new();
    for (program, _) in cases.iter().flat_map(|case| case.requests()) {
        let is_wanted = !(options.peers_only && program.is_ours());
        if is_wanted && programs.iter().all(|ready| ready.program != program) {
            programs.push(program.prepare(threads)?);
        }
    }
    let mut results = Results(Vec::new());
    for round in 1..=options.rounds.get() {
        let mut samples = Round::default();
        for family in cases.chunk_by(|a, b| a.family() == b.family()) {
            eprintln!("round {round} of {}: {}", options.rounds, family[0].family());
            for ready in &programs {
                let mut names = Vec::new();
                for (program, name) in family.iter().flat_map(|case| case.requests()) {
                    if program == ready.program && !names.contains(&name) {
                        names.push(name);
                    }
                }
                if !names.is_empty() {
                    samples.add(ready.program, ready.measure(&names)?);
                }
            }
        }
        results.0.push(samples);
        programs.reverse();
    }
    println!("{}", results.table(&cases));
    println!("{}", results.conditions(threads));
    Ok(())
}

fn select(names: &[String]) -> Result<Vec<&'static Case>> {
    let matches = |case: &Case, name: &str| case.name == name || case.family() == name;
    for name in names {
        ensure!(
            cases::all().any(|case| matches(case, name)),
            "there is no case {name}; the cases are {}",
            cases::all().map(|case| case.name).collect::<Vec<_>>().join(", ")
        );
    }
    let is_selected =
        |case: &&Case| names.is_empty() || names.iter().any(|name| matches(case, name));
    Ok(cases::all().filter(is_selected).collect())
}
