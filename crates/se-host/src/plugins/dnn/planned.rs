//! A routine that is planned for one problem.

use std::sync::Arc;

use se_core::backend::Operation;
use se_core::{Args, Result, Stream};
use se_cpu::nn::Program;
use se_dnn::plugin::{Operands, Planned};

use crate::plugins::routine;

/// The inputs, the outputs and the workspace, in their problem's order, and then nulls.
pub(super) type Addresses = [*mut u8; 9];

struct Step {
    algorithm: &'static str,
    workspace: usize,
    operation: Arc<dyn Operation>,
}

/// The operation `name`, which calls `run` with a run's addresses and scales.
///
/// # Safety
///
/// Given operands that fit its problem, `run` touches only their elements, writes the outputs
/// whole, and reads none of the workspace that it has not written.
pub(super) unsafe fn step(
    [name, algorithm]: [&'static str; 2],
    workspace: usize,
    run: impl Fn(&Addresses, [f64; 2]) + Send + Sync + 'static,
) -> Box<dyn Planned> {
    // SAFETY: promised by the caller.
    let operation = unsafe {
        routine(name, move |args| {
            let (scales, mut addresses) = (args.value()?, [std::ptr::null_mut(); 9]);
            addresses.iter_mut().zip(args.iter()).for_each(|(to, arg)| *to = arg.ptr().as_ptr());
            run(&addresses, scales);
            Ok(())
        })
    };
    Box::new(Step { algorithm, workspace, operation })
}

/// # Safety
///
/// The program computes the problem, and takes the addresses in that one's order.
pub(super) unsafe fn program(name: &'static str, program: Program) -> Box<dyn Planned> {
    let workspace = program.workspace_bytes();
    // SAFETY: promised by the caller.
    unsafe { step([name, "tiled"], workspace, move |at, scales| program.run(at, scales)) }
}

// SAFETY: promised to `step`.
unsafe impl Planned for Step {
    fn algorithm(&self) -> &'static str {
        self.algorithm
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    unsafe fn run(&self, stream: &Stream, operands: Operands<'_>) -> Result<()> {
        let mut args = Args::new();
        args.value(operands.scales);
        // SAFETY: the routine was made for these operands, and writes its outputs whole.
        unsafe {
            operands.declare(&mut args);
            stream.call(&self.operation, &args)
        }
    }
}
