//! What tracing costs.

use std::sync::Arc;

use anyhow::Result;
use stream_executor::Stream;
use stream_executor::trace::{Listener, Trace};

use super::{Measure, overhead};

pub(super) const CASES: &[(&str, Measure)] =
    &[("launch_listened", listened), ("launch_traced", traced)];

/// The trace is formatted and written, but takes no room.
const NOWHERE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// A launch, with a listener that does nothing.
fn listened(stream: &Stream) -> Result<f64> {
    struct Deaf;
    impl Listener for Deaf {}
    let listener = stream.executor().add_listener(Arc::new(Deaf));
    let seconds = overhead::launches(stream, 1000);
    stream.executor().remove_listener(listener);
    seconds
}

fn traced(stream: &Stream) -> Result<f64> {
    let trace = Trace::start(NOWHERE)?;
    let seconds = overhead::launches(stream, 1000)?;
    trace.finish()?;
    Ok(seconds)
}
