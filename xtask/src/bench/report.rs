//! Collects measurements, and reports them as Markdown.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use super::cases::{Case, Peer, Unit};
use super::program::{Program, Sample};

/// The samples of one round.
#[derive(Default)]
pub(super) struct Round(Vec<(Program, Sample)>);

pub(super) struct Results(pub(super) Vec<Round>);

impl Round {
    pub(super) fn add(&mut self, program: Program, samples: Vec<Sample>) {
        self.0.extend(samples.into_iter().map(|sample| (program, sample)));
    }

    fn best(&self, program: Program, case: &str) -> Option<&Sample> {
        let samples =
            self.0.iter().filter(|(from, sample)| *from == program && sample.case == case);
        samples.map(|(_, sample)| sample).min_by(|a, b| a.value.total_cmp(&b.value))
    }

    /// A peer's figure, and its entry in the table.
    fn peer(&self, case: &Case, peer: &Peer) -> (Option<f64>, String) {
        let sample = self.best(peer.program, peer.case.unwrap_or(case.name));
        let factor = peer.times.map_or(Some(1.0), |name| Some(self.best(case.ours, name)?.value));
        let value = sample.zip(factor).map(|(sample, factor)| sample.value * factor);
        let setting = sample.and_then(|sample| sample.setting.as_ref());
        let setting = setting.map(|setting| format!(" ({setting})")).unwrap_or_default();
        (value, format!("{} {}{setting}", peer.label, figure(value, case.unit)))
    }

    fn ours(&self, case: &Case) -> Option<f64> {
        self.best(case.ours, case.name).map(|sample| sample.value)
    }

    /// Our figure over the best peer's.
    fn ratio(&self, case: &Case) -> Option<f64> {
        let rivals = case.peers.iter().filter(|peer| !peer.is_context);
        let best = rivals.filter_map(|peer| self.peer(case, peer).0).reduce(f64::min);
        Some(self.ours(case)? / best?)
    }
}

impl Results {
    /// The figures of the round with the median ratio, and the range of the ratios.
    fn row(&self, case: &Case) -> String {
        let key = |round: &Round| round.ratio(case).or(round.ours(case)).unwrap_or_default();
        let mut rounds = Vec::from_iter(&self.0);
        rounds.sort_by(|a, b| key(a).total_cmp(&key(b)));
        let round = rounds[rounds.len() / 2];
        let (ours, ratio) = (round.ours(case), round.ratio(case));
        let range = rounds[0].ratio(case).zip(rounds[rounds.len() - 1].ratio(case));
        let entries: Vec<_> = case.peers.iter().map(|peer| round.peer(case, peer).1).collect();
        let verdict = match ratio.zip(case.target) {
            Some((ratio, target)) if ratio <= target => "met",
            Some(_) => "**missed**",
            None => "–",
        };
        format!(
            "| `{}` | {} | {} | {} | {} | {} | {verdict} |\n",
            case.name,
            figure(ours, case.unit),
            entries.join("; "),
            ratio.map_or("–".into(), |ratio| format!("{ratio:.3}")),
            range.map_or("–".into(), |(low, high)| format!("{low:.2}–{high:.2}")),
            case.target.map_or("–".into(), |target| format!("≤ {target:.2}")),
        )
    }

    pub(super) fn table(&self, cases: &[&Case]) -> String {
        let head = "| case | ours | peers, each at its best setting | ratio | range | target | result |\n\
                    |---|---:|---|---:|---:|---:|---|\n";
        cases.iter().fold(head.to_owned(), |table, case| table + &self.row(case))
    }

    pub(super) fn conditions(&self, threads: usize) -> String {
        let cpu_info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let cpu = cpu_info.lines().find_map(|line| line.strip_prefix("model name"));
        let cpu = cpu.map_or("An unnamed CPU", |name| name.trim_start_matches(['\t', ' ', ':']));
        let rustc = Command::new("rustc").arg("--version").output().ok();
        let rustc = rustc.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
        let versions: BTreeSet<_> = self
            .0
            .iter()
            .flat_map(|round| &round.0)
            .filter_map(|(_, sample)| sample.version.as_deref())
            .chain(rustc.as_deref())
            .collect();
        format!(
            "{cpu} ({ARCH}, {OS}), {threads} threads each, the median round of {}.\nVersions: {}.",
            self.0.len(),
            Vec::from_iter(versions).join("; ")
        )
    }
}

/// `value` to three significant digits.
fn figure(value: Option<f64>, unit: Unit) -> String {
    let Some(value) = value else { return "–".into() };
    let (value, unit) = match unit {
        Unit::Bytes => (value / 1e6, "MB"),
        Unit::Seconds if value < 1e-6 => (value * 1e9, "ns"),
        Unit::Seconds if value < 1e-3 => (value * 1e6, "µs"),
        Unit::Seconds if value < 1.0 => (value * 1e3, "ms"),
        Unit::Seconds => (value, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The row of `name`, given each round's figures for the requests of that case by their index.
    fn row(name: &str, rounds: &[&[(usize, f64)]], weight_bytes: f64) -> String {
        let case = crate::bench::select(&[name.to_owned()]).unwrap()[0];
        let sample =
            |case: &str, value| vec![Sample { case: case.into(), value, ..Sample::default() }];
        let round = |figures: &&[(usize, f64)]| {
            let mut round = Round::default();
            round.add(Program::Generate, sample("gpt2_weight_bytes", weight_bytes));
            for &(index, value) in *figures {
                let (program, name) = case.requests().nth(index).unwrap();
                round.add(program, sample(name, value));
            }
            round
        };
        Results(rounds.iter().map(round).collect()).row(case)
    }

    #[test]
    fn the_median_round_counts_and_in_it_the_fastest_peer_at_its_best() {
        let median = [(0, 6e-6), (1, 8e-6), (2, 12e-6), (3, 7e-6), (3, 5e-6)];
        let rounds = [&median[..], &[(0, 1e-6), (1, 2e-6)], &[(0, 3e-6), (1, 1e-6)]];
        assert_eq!(
            row("gemm_64x64x64", &rounds, 0.0),
            "| `gemm_64x64x64` | 6.00 µs | OpenBLAS 8.00 µs; PyTorch 12.0 µs; faer 5.00 µs \
             | 1.200 | 0.50–3.00 | ≤ 1.00 | **missed** |\n"
        );
    }

    #[test]
    fn a_token_is_held_against_reading_its_weights_and_not_against_pytorch() {
        assert_eq!(
            row("gpt2_token", &[&[(0, 0.021), (1, 1.0 / 25e9), (2, 0.001)]], 500e6),
            "| `gpt2_token` | 21.0 ms | reading the weights 20.0 ms; PyTorch 1.00 ms \
             | 1.050 | 1.05–1.05 | ≤ 1.11 | met |\n"
        );
    }

    #[test]
    fn a_case_that_we_did_not_run_has_no_verdict() {
        assert!(row("launch", &[&[(1, 3e-7)]], 0.0).ends_with("| – | ≤ 0.50 | – |\n"));
    }
}
