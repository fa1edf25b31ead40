//! Starting a test as a job, and what most ranks need.

use std::process::Command;
use std::time::{Duration, Instant};

use se_collective::{Communicator, CommunicatorOptions};
use se_core::{Result, Stream};
use se_mpi::World;
use se_mpi::testing::{Launcher, launchers};

const IS_RANK: &str = "SE_TEST_IS_RANK";
/// Far longer than a job takes, and shorter than the launcher's limit and than [`stay_away`].
const PROMPT: Duration = Duration::from_secs(120);

/// What became of a job.
pub(crate) struct Outcome {
    pub(crate) succeeded: bool,
    pub(crate) output: String,
}

impl Outcome {
    /// All ranks came to the end of their test.
    #[track_caller]
    pub(crate) fn assert_passed(&self, ranks: usize) {
        let done = self.output.matches("a rank is done").count();
        assert!(self.succeeded && done == ranks, "{}", self.output);
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, words: &str) {
        assert!(!self.succeeded && self.output.contains(words), "{words:?} in:\n{}", self.output);
    }
}

/// In a rank, runs `body`. True means that this process is one.
pub(crate) fn as_rank(body: impl FnOnce() -> Result<()>) -> bool {
    let is_rank = std::env::var_os(IS_RANK).is_some();
    if is_rank {
        body().unwrap();
        println!("a rank is done");
    }
    is_rank
}

/// Runs the calling test again, by a command that starts this program.
pub(crate) fn run(mut command: Command) -> Outcome {
    let (thread, start) = (std::thread::current(), Instant::now());
    command.args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    let ended = command.env(IS_RANK, "1").output().unwrap();
    let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    assert!(start.elapsed() < PROMPT, "{command:?} hung:\n{output}");
    Outcome { succeeded: ended.status.success(), output: format!("{command:?}\n{output}") }
}

pub(crate) fn command(launcher: &Launcher, ranks: usize) -> Command {
    launcher.command(ranks, std::env::current_exe().unwrap())
}

/// Runs `body` as each rank of a job, under each launcher. A rank gets no outcomes.
pub(crate) fn jobs(ranks: usize, body: impl FnOnce(&World) -> Result<()>) -> Vec<Outcome> {
    if as_rank(|| body(&World::join()?.unwrap())) {
        return Vec::new();
    }
    launchers().iter().map(|launcher| run(command(launcher, ranks))).collect()
}

pub(crate) fn passes(ranks: usize, body: impl FnOnce(&World) -> Result<()>) {
    jobs(ranks, body).iter().for_each(|job| job.assert_passed(ranks));
}

/// A new stream and a new communicator, on the host.
pub(crate) fn connect(world: &World) -> Result<(Stream, Communicator)> {
    let device = se_host::platform().executor(0)?;
    Ok((device.stream()?, world.communicator(&device, &CommunicatorOptions::new())?))
}

pub(crate) fn stay_away() {
    std::thread::sleep(2 * PROMPT);
}
