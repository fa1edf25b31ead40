//! Convolutions that are checked and given to a plugin once, and run many times.

use std::fmt;
use std::sync::Arc;

use se_core::{Buffer, Element, Error, Executor, Result, Slice, SliceMut, Stream};

use super::choice::first_allowed;
use super::prepared::Prepared;
use super::{Convolution, ConvolutionAlgorithm, ConvolutionOptions, ConvolutionProblem};
use crate::call::CACHED_PLANS;
use crate::operands::{Input, Output, input, output};
use crate::plugin::registry;

/// The operands that only some convolutions have.
#[derive(Debug, Default)]
pub struct ConvolutionExtras<'a> {
    pub(crate) side: Input<'a>,
    pub(crate) bias: Input<'a>,
    pub(crate) workspace: Option<SliceMut<'a, u8>>,
}

impl<'a> ConvolutionExtras<'a> {
    /// None of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the [side input](Convolution::with_side_input). [`SliceMut::in_place`] makes one range
    /// both this and the result.
    #[must_use]
    pub fn with_side_input<T: Element>(self, side: impl Into<Slice<'a, T>>) -> Self {
        Self { side: input(side), ..self }
    }

    /// Gives the [bias](Convolution::with_bias).
    #[must_use]
    pub fn with_bias<T: Element>(self, bias: impl Into<Slice<'a, T>>) -> Self {
        Self { bias: input(bias), ..self }
    }

    /// Gives the temporary memory, aligned to 256 bytes. Otherwise each run takes it from the
    /// stream's scratch allocator.
    #[must_use]
    pub fn with_workspace(self, workspace: impl Into<SliceMut<'a, u8>>) -> Self {
        Self { workspace: Some(workspace.into()), ..self }
    }

    pub(super) fn check_against(&self, problem: &ConvolutionProblem) -> Result<()> {
        let unasked = match (&self.side, &self.bias) {
            (Some(_), _) if problem.side_scale.is_none() => "side input",
            (_, Some(_)) if !problem.bias => "bias",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("a {unasked} is given, but the convolution has none")))
    }
}

/// A convolution that is ready to run on any stream of one device, from any thread.
///
/// ```
/// use se_core::{Buffer, Result, Stream};
/// use se_dnn::{Convolution, ConvolutionDirection, ConvolutionPlan};
///
/// fn gradient(
///     stream: &Stream,
///     layer: &Convolution,
///     (x, dy): (&Buffer<f32>, &Buffer<f32>),
/// ) -> Result<Buffer<f32>> {
///     let backward = layer.with_direction(ConvolutionDirection::BackwardFilter);
///     let plan = ConvolutionPlan::new(stream.executor(), &backward)?;
///     let mut dw = stream.alloc(plan.result_len())?;
///     plan.run(stream, x, dy, &mut dw)?;
///     Ok(dw)
/// }
/// ```
#[derive(Clone)]
pub struct ConvolutionPlan {
    executor: Executor,
    prepared: Arc<Prepared>,
}

impl ConvolutionPlan {
    /// Checks `convolution`, and takes the first algorithm of the first plugin that has one.
    pub fn new(executor: &Executor, convolution: &Convolution) -> Result<Self> {
        Self::new_with(executor, convolution, &ConvolutionOptions::new())
    }

    /// Takes the first algorithm that `options` allows.
    pub fn new_with(
        executor: &Executor,
        convolution: &Convolution,
        options: &ConvolutionOptions,
    ) -> Result<Self> {
        let plan = || first_allowed(executor, &convolution.problem(false)?, options);
        let prepared = plan().map_err(|error| error.during("convolution", executor.id()))?;
        Ok(Self { executor: executor.clone(), prepared: Arc::new(prepared) })
    }

    /// How it is computed. An empty convolution needs no algorithm.
    pub fn algorithm(&self) -> Option<ConvolutionAlgorithm> {
        self.prepared.algorithm()
    }

    /// The elements that the first and the second input need.
    pub fn input_lens(&self) -> [usize; 2] {
        [0, 1].map(|index| self.prepared.ports.inputs[index].len)
    }

    /// The elements that the result needs, and the side input if there is one.
    pub fn result_len(&self) -> usize {
        self.prepared.ports.outputs[0].len
    }

    /// The elements that the bias needs: 0 if there is none.
    pub fn bias_len(&self) -> usize {
        self.prepared.ports.inputs[3].len
    }

    /// The bytes of temporary memory that a run needs.
    pub fn workspace_bytes(&self) -> usize {
        self.prepared.workspace_bytes()
    }

    /// Enqueues it. By direction, the operands are x, w and y; dy, w and dx; or x, dy and dw. The
    /// result must not overlap either input.
    pub fn run<'a, T: Element>(
        &self,
        stream: &Stream,
        first: impl Into<Slice<'a, T>>,
        second: impl Into<Slice<'a, T>>,
        result: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.run_with(stream, first, second, result, ConvolutionExtras::new())
    }

    /// Like [`run`](Self::run), with a side input, a bias or a workspace.
    pub fn run_with<'a, T: Element>(
        &self,
        stream: &Stream,
        first: impl Into<Slice<'a, T>>,
        second: impl Into<Slice<'a, T>>,
        result: impl Into<SliceMut<'a, T>>,
        extras: ConvolutionExtras<'_>,
    ) -> Result<()> {
        self.enqueue(stream, [input(first), input(second)], output(result), extras)
    }

    fn enqueue(
        &self,
        stream: &Stream,
        inputs: [Input<'_>; 2],
        result: Output<'_>,
        extras: ConvolutionExtras<'_>,
    ) -> Result<()> {
        stream.dispatching(self.prepared.problem.direction.operation(), || {
            if self.executor != *stream.executor() {
                let message = format!("the plan was made for {}", self.executor.id());
                return Err(Error::invalid(message));
            }
            self.prepared.run(stream, inputs, result, extras)
        })
    }
}

impl fmt::Debug for ConvolutionPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("ConvolutionPlan");
        plan.field("algorithm", &self.algorithm()).field("problem", &self.prepared.problem).finish()
    }
}

/// A forward or backward-data convolution that holds its filter, in the form that its algorithm
/// reads fastest. It clones cheaply.
#[derive(Clone, Debug)]
pub struct PackedConvolutionPlan {
    plan: ConvolutionPlan,
    filter: Arc<Buffer<u8>>,
}

impl PackedConvolutionPlan {
    /// Takes the first algorithm that `options` allows, and enqueues the packing of `w`, which may
    /// then be dropped.
    pub fn new<'a, T: Element>(
        stream: &Stream,
        convolution: &Convolution,
        options: &ConvolutionOptions,
        w: impl Into<Slice<'a, T>>,
    ) -> Result<Self> {
        Self::pack(stream, convolution, options, input(w))
            .map_err(|error| error.during("convolution", stream.executor().id()))
    }

    fn pack(
        stream: &Stream,
        convolution: &Convolution,
        options: &ConvolutionOptions,
        w: Input<'_>,
    ) -> Result<Self> {
        let (executor, problem) = (stream.executor().clone(), convolution.problem(true)?);
        problem.ports()?.inputs[1].read(stream, w)?;
        let mut prepared = first_allowed(&executor, &problem, options)?;
        let filter = Arc::new(prepared.pack(stream, w)?);
        Ok(Self { plan: ConvolutionPlan { executor, prepared: Arc::new(prepared) }, filter })
    }

    /// How it is computed. An empty convolution needs no algorithm.
    pub fn algorithm(&self) -> Option<ConvolutionAlgorithm> {
        self.plan.algorithm()
    }

    /// The elements that x, or dy, needs.
    pub fn input_len(&self) -> usize {
        self.plan.input_lens()[0]
    }

    /// The elements that the result needs, and the side input if there is one.
    pub fn result_len(&self) -> usize {
        self.plan.result_len()
    }

    /// The elements that the bias needs: 0 if there is none.
    pub fn bias_len(&self) -> usize {
        self.plan.bias_len()
    }

    /// The bytes of temporary memory that a run needs.
    pub fn workspace_bytes(&self) -> usize {
        self.plan.workspace_bytes()
    }

    /// The device memory that the filter takes.
    pub fn size_in_bytes(&self) -> usize {
        self.filter.len()
    }

    /// Enqueues it: from x to y, or from dy to dx. The two must not overlap.
    pub fn run<'a, T: Element>(
        &self,
        stream: &Stream,
        data: impl Into<Slice<'a, T>>,
        result: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.run_with(stream, data, result, ConvolutionExtras::new())
    }

    /// Like [`run`](Self::run), with a side input, a bias or a workspace.
    pub fn run_with<'a, T: Element>(
        &self,
        stream: &Stream,
        data: impl Into<Slice<'a, T>>,
        result: impl Into<SliceMut<'a, T>>,
        extras: ConvolutionExtras<'_>,
    ) -> Result<()> {
        self.plan.enqueue(stream, [input(data), input(&*self.filter)], output(result), extras)
    }
}

impl Convolution {
    /// Runs it with the default plan, which the executor keeps.
    pub(crate) fn enqueue(
        &self,
        stream: &Stream,
        inputs: [Input<'_>; 2],
        mut result: Output<'_>,
        extras: ConvolutionExtras<'_>,
    ) -> Result<()> {
        stream.dispatching(self.direction.operation(), || {
            let executor = stream.executor();
            let prepared = registry().chain(executor)?.cached_plan(self, CACHED_PLANS, || {
                let problem = self.problem(false)?;
                // A wrong operand is reported before any plugin spends time or memory on the call.
                extras.check_against(&problem)?;
                let all = [inputs[0], inputs[1], extras.side, extras.bias];
                problem.ports()?.check(stream, &all, std::slice::from_mut(&mut result))?;
                first_allowed(executor, &problem, &ConvolutionOptions::new())
            })?;
            prepared.run(stream, inputs, result, extras)
        })
    }
}
