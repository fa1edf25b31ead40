//! Transforms that are checked and given to a plugin once, and run many times.

use std::fmt;
use std::sync::Arc;

use se_core::{DType, Element, Error, Executor, Result, Slice, SliceMut, Stream};

use crate::Fft;
use crate::plugin::{FftOperands, FftProblem, registry};
use crate::steps::Steps;

/// The plans that an executor keeps for calls without one. Each may hold tables on the device.
const CACHED_PLANS: usize = 64;

/// A transform that is ready to run on any stream of one device, from any thread.
#[derive(Clone)]
pub struct FftPlan {
    executor: Executor,
    problem: FftProblem,
    /// `None` for an empty transform.
    steps: Option<Arc<Steps>>,
}

impl FftPlan {
    /// Checks `fft`, and gives it to the first plugin that takes it.
    pub fn new(executor: &Executor, fft: &Fft) -> Result<Self> {
        Self::make(executor, fft, false)
    }

    pub(crate) fn cached(executor: &Executor, fft: &Fft) -> Result<Self> {
        Self::make(executor, fft, true)
    }

    fn make(executor: &Executor, fft: &Fft, is_cached: bool) -> Result<Self> {
        let make = || {
            let (problem, chain) = (FftProblem::new(fft)?, registry().chain(executor)?);
            let choose = || Steps::choose(executor, &chain, &problem);
            let steps = match (problem.is_empty(), is_cached) {
                (true, _) => None,
                (false, true) => Some(chain.cached_plan(&problem.key(), CACHED_PLANS, choose)?),
                (false, false) => Some(Arc::new(choose()?)),
            };
            Ok(Self { executor: executor.clone(), problem, steps })
        };
        make().map_err(|error: Error| error.during("fft", executor.id()))
    }

    /// The plugin that transforms. An empty transform needs none.
    pub fn plugin(&self) -> Option<&'static str> {
        self.steps.as_ref().map(|steps| steps.plugin)
    }

    /// That plugin's name for how it transforms.
    pub fn algorithm(&self) -> Option<&'static str> {
        self.steps.as_ref().map(|steps| steps.transform.algorithm())
    }

    /// The input's element type.
    pub fn input_dtype(&self) -> DType {
        self.problem.input.dtype()
    }

    /// The output's element type.
    pub fn output_dtype(&self) -> DType {
        self.problem.output.dtype()
    }

    /// The elements that the input needs. In place, it is the room for both sides.
    pub fn input_len(&self) -> usize {
        let side =
            if self.problem.in_place { self.problem.spectrum() } else { &self.problem.input };
        side.bytes() / self.input_dtype().size()
    }

    /// The elements that the output needs. In place, it is the room for both sides.
    pub fn output_len(&self) -> usize {
        let side =
            if self.problem.in_place { self.problem.spectrum() } else { &self.problem.output };
        side.bytes() / self.output_dtype().size()
    }

    /// The working memory of one run, in bytes. It may start at any address.
    pub fn workspace_bytes(&self) -> usize {
        self.steps.as_ref().map_or(0, |steps| steps.workspace_bytes())
    }

    /// Enqueues the transform, with a workspace from the stream's pool. The input is kept, and must
    /// not overlap the output.
    pub fn run<'a, I: Element, O: Element>(
        &self,
        stream: &Stream,
        input: impl Into<Slice<'a, I>>,
        output: impl Into<SliceMut<'a, O>>,
    ) -> Result<()> {
        let operands = FftOperands::apart(stream, &self.problem, input.into(), output.into());
        self.enqueue(stream, operands, None)
    }

    /// Like [`run`](Self::run), with the caller's [workspace](Self::workspace_bytes).
    pub fn run_with_workspace<'a, I: Element, O: Element>(
        &self,
        stream: &Stream,
        input: impl Into<Slice<'a, I>>,
        output: impl Into<SliceMut<'a, O>>,
        workspace: impl Into<SliceMut<'a, u8>>,
    ) -> Result<()> {
        let operands = FftOperands::apart(stream, &self.problem, input.into(), output.into());
        self.enqueue(stream, operands, Some(workspace.into()))
    }

    /// Enqueues a transform that was planned [in place](Fft::in_place). The data of a real one may
    /// have either side's type.
    pub fn run_in_place<'a, T: Element>(
        &self,
        stream: &Stream,
        data: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.enqueue(stream, FftOperands::in_place(stream, &self.problem, data.into()), None)
    }

    /// Like [`run_in_place`](Self::run_in_place), with the caller's
    /// [workspace](Self::workspace_bytes).
    pub fn run_in_place_with_workspace<'a, T: Element>(
        &self,
        stream: &Stream,
        data: impl Into<SliceMut<'a, T>>,
        workspace: impl Into<SliceMut<'a, u8>>,
    ) -> Result<()> {
        let operands = FftOperands::in_place(stream, &self.problem, data.into());
        self.enqueue(stream, operands, Some(workspace.into()))
    }

    fn enqueue<'a>(
        &self,
        stream: &Stream,
        operands: Result<FftOperands<'a>>,
        workspace: Option<SliceMut<'a, u8>>,
    ) -> Result<()> {
        stream.dispatching("fft", || {
            if &self.executor != stream.executor() {
                return Err(Error::invalid(format!(
                    "the plan was made for {}",
                    self.executor.id()
                )));
            }
            let mut operands = operands?;
            let check =
                |workspace| operands.check_workspace(stream, workspace, self.workspace_bytes());
            operands.workspace = workspace.map(check).transpose()?;
            let Some(steps) = &self.steps else { return Ok(None) };
            // SAFETY: the operands are checked against the problem that the steps were planned for.
            unsafe { steps.run(stream, &self.problem, operands)? };
            Ok(Some((steps.plugin, steps.transform.algorithm())))
        })
    }
}

impl fmt::Debug for FftPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("FftPlan");
        plan.field("plugin", &self.plugin()).field("problem", &self.problem).finish()
    }
}
