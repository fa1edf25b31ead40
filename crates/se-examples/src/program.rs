//! How each program starts and ends.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use stream_executor::trace::Trace;
use stream_executor::{Executor, Selection};

/// Runs a program's body, with a `trace` if one is asked for, and reports its error.
pub fn main(trace: Option<&Path>, run: impl FnOnce() -> Result<()>) -> ExitCode {
    env_logger::init();
    let traced = || {
        let trace = trace.map(Trace::start).transpose()?;
        run()?;
        anyhow::Ok(trace.map_or(Ok(()), Trace::finish)?)
    };
    let Err(error) = traced() else { return ExitCode::SUCCESS };
    // A reader that has seen enough is no failure.
    if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

/// Opens the device that `selector` names. For `auto` that is the best one that passes `check`,
/// and the user is told of any that is there but was passed over.
pub fn open(
    selector: &str,
    check: fn(&Executor) -> stream_executor::Result<()>,
) -> Result<Executor> {
    let selected = Selection::new(selector.parse()?).requiring(check).open()?;
    for passed in selected.passed_over.iter().filter(|passed| passed.present) {
        eprintln!("not using {}: {}", passed.device, passed.reason);
    }
    Ok(selected.executor)
}
