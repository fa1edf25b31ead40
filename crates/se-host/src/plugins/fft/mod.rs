//! Fourier transforms on the host, as a sweep along each axis in turn.

mod line;
mod sweep;

use std::sync::Arc;

use se_core::backend::{Operation, RawArgs};
use se_core::{Args, Executor, Result, Stream};
use se_fft::plugin::{FftOperands, FftPlugin, FftProblem, Place, PlannedFft};
use se_rustfft::Planned;

use self::sweep::HostSweep;
use super::{pointer, routine};

/// Each part of the workspace starts at a multiple of this, so threads share no cache line.
const ALIGNMENT: usize = 128;

pub(super) fn register() {
    se_fft::plugin::registry().register(super::INFO, |_| Ok(Arc::new(HostFft)));
}

struct HostFft;

struct HostPlan {
    problem: FftProblem,
    algorithm: &'static str,
    workspace_bytes: usize,
    operation: Arc<dyn Operation>,
}

fn plan<T: Planned>(executor: &Executor, problem: &FftProblem) -> Result<HostPlan> {
    let (size, mut sweeps) = (2 * size_of::<T>(), Vec::new());
    for sweep in problem.sweeps() {
        sweep.check_room(executor, size, if sweep.length.is_power_of_two() { 4 } else { 16 })?;
        sweeps.push(HostSweep::<T>::new(sweep));
    }
    let has_columns = sweeps.iter().any(HostSweep::is_by_columns);
    // The workspace is the temporary, and then the threads' working memory.
    let temporary_bytes = (problem.temporary_len() * size).next_multiple_of(ALIGNMENT);
    let work_bytes = sweeps.iter().map(HostSweep::work_bytes).max().unwrap_or(0);
    let run = move |args: &mut RawArgs<'_>| {
        let (input, output, workspace) =
            (pointer::<u8>(args)?, pointer(args)?, pointer::<u8>(args)?);
        let address = |place| match place {
            Place::Input => input,
            Place::Output => output,
            Place::Temporary => workspace,
        };
        for sweep in &sweeps {
            // SAFETY: the operands were checked against the problem, and the workspace has both
            // parts.
            unsafe {
                sweep.run(sweep.places().map(address), workspace.wrapping_add(temporary_bytes))
            };
        }
        Ok(())
    };
    Ok(HostPlan {
        problem: *problem,
        algorithm: if has_columns { "vector-columns" } else { "lines" },
        workspace_bytes: temporary_bytes + work_bytes,
        // SAFETY: it computes the problem, for which `HostPlan::run` declares the operands.
        operation: unsafe { routine("fft", run) },
    })
}

// SAFETY: the sweeps touch only the elements that the checked layouts name, and the workspace.
unsafe impl FftPlugin for HostFft {
    fn plan(&self, executor: &Executor, problem: &FftProblem) -> Result<Box<dyn PlannedFft>> {
        let plan = if problem.is_double() { plan::<f64> } else { plan::<f32> };
        Ok(Box::new(plan(executor, problem)?))
    }
}

// SAFETY: as for the plugin.
unsafe impl PlannedFft for HostPlan {
    fn algorithm(&self) -> &'static str {
        self.algorithm
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    unsafe fn run(&self, stream: &Stream, operands: FftOperands<'_>) -> Result<()> {
        let mut args = Args::new();
        // SAFETY: the operation computes the problem, from the operands in this order.
        unsafe {
            operands.declare(&self.problem, &mut args);
            stream.call(&self.operation, &args)
        }
    }
}
