//! Convolution: forward, fused, and its two gradients.

use se_core::Result;
use se_dnn::{ConvolutionDirection, ConvolutionExtras, ConvolutionOptions, ConvolutionPlan};
use se_dnn::{Operation, PackedConvolutionPlan};

use super::call::{Call, described};
use crate::{Action, Kind, Operand, Region, Setup, Views};

/// `result = activation(scale · conv + side_scale · side + bias)`, in the descriptor's direction. A
/// filter that is a constant is packed once, for the algorithm that reads it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Convolution {
    /// The direction, the layouts, the window and what is fused.
    pub convolution: se_dnn::Convolution,
    /// The algorithms that it may use.
    pub options: ConvolutionOptions,
    /// x, or dy for the gradient of x.
    pub first: Region,
    /// w, or dy for the gradient of w.
    pub second: Region,
    /// The side input, just if the descriptor has one. It may be the result.
    pub side: Option<Region>,
    /// The bias, just if the descriptor has one.
    pub bias: Option<Region>,
    /// y, dx or dw.
    pub result: Region,
}

impl Convolution {
    /// By direction, the operands are x, w and y; dy, w and dx; or x, dy and dw.
    pub fn new(
        convolution: se_dnn::Convolution,
        first: Region,
        second: Region,
        result: Region,
    ) -> Self {
        let options = ConvolutionOptions::new();
        Self { convolution, options, first, second, side: None, bias: None, result }
    }

    /// Adds `side` times `scale`.
    #[must_use]
    pub fn with_side_input(self, scale: impl Into<f64>, side: Region) -> Self {
        Self { convolution: self.convolution.with_side_input(scale), side: Some(side), ..self }
    }

    /// Adds an element of `bias` to each channel.
    #[must_use]
    pub fn with_bias(self, bias: Region) -> Self {
        Self { convolution: self.convolution.with_bias(), bias: Some(bias), ..self }
    }

    /// Narrows the algorithms that it may use.
    #[must_use]
    pub fn with_options(self, options: ConvolutionOptions) -> Self {
        Self { options, ..self }
    }

    fn with_call<T>(&self, visit: impl FnOnce(&Call<'_>) -> T) -> T {
        visit(&Call {
            operation: Operation::Convolution(self.convolution),
            inputs: &[Some(self.first), Some(self.second), self.side, self.bias],
            outputs: &[Some(self.result)],
        })
    }
}

fn extras<'a>(views: &Views<'a>) -> Result<ConvolutionExtras<'a>> {
    let extras = ConvolutionExtras::new();
    let extras = views.input_named("side")?.into_iter().fold(extras, |e, x| e.with_side_input(x));
    Ok(views.input_named("bias")?.into_iter().fold(extras, |e, bias| e.with_bias(bias)))
}

impl Kind for Convolution {
    fn name(&self) -> &str {
        "convolution"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        described("a side input", self.side, self.convolution.side_scale().is_some())?;
        described("a bias", self.bias, self.convolution.has_bias())?;
        self.with_call(|call| call.operands())
    }

    fn details(&self) -> String {
        self.with_call(|call| call.details())
    }

    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action> {
        let (convolution, mut options) = (&self.convolution, self.options.clone());
        let result = 2 + self.side.iter().chain(&self.bias).count();
        let packs =
            convolution.direction() != ConvolutionDirection::BackwardFilter && setup.can_absorb(1);
        if packs {
            options = options.with_constant_filter();
        }
        let key = format!("{convolution:?} {options:?}");
        let options = setup.shared(&key, |setup| match setup.autotuner() {
            Some(tuner) => convolution.autotune(setup.executor(), &options, tuner),
            None => Ok(options),
        })?;
        let pack = |stream: &_, w: se_core::Slice<'_, u8>| {
            PackedConvolutionPlan::new(stream, convolution, &options, w)
        };
        if packs && let Some(plan) = setup.absorb(1, &key, pack)? {
            return Ok(Action::new(move |stream, views| {
                plan.run_with(stream, views.input(0)?, views.output(result)?, extras(views)?)
            }));
        }
        let plan = setup.shared(&key, |setup| {
            ConvolutionPlan::new_with(setup.executor(), convolution, &options)
        })?;
        Ok(Action::new(move |stream, views| {
            let (first, second) = (views.input(0)?, views.input(1)?);
            plan.run_with(stream, first, second, views.output(result)?, extras(views)?)
        }))
    }
}
