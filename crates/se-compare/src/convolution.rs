//! Convolutions. The operands are x, w and y or their gradients, then a side input and a bias, each
//! of which is empty if there is none.

use anyhow::Result;
use serde_json::json;
use stream_executor::dnn::ConvolutionDirection::{BackwardData, BackwardFilter, Forward};
use stream_executor::prelude::*;

use crate::call::Call;
use crate::dnn::{activation, layout};

pub(crate) fn run(stream: &Stream, call: &Call) -> Result<bool> {
    if !matches!(call.name.as_str(), "convolve" | "convolve_packed" | "convolve_algorithms") {
        return Ok(false);
    }
    let ([input, filter, output, ..], [x, w, y, side, bias]) = call.take::<5>()?;
    let direction = call.choice("direction", &[Forward, BackwardData, BackwardFilter])?;
    let [before, after]: [Vec<usize>; 2] = call.get("padding")?;
    let mut layer = Convolution::new(layout(input)?, layout(filter)?)
        .with_output(layout(output)?)
        .with_direction(direction)
        .with_strides(call.get::<Vec<usize>>("strides")?)
        .with_asymmetric_padding(before, after)
        .with_dilation(call.get::<Vec<usize>>("dilation")?)
        .with_groups(call.get("groups")?)
        .with_scale(call.get::<f64>("scale")?)
        .with_activation(activation(call)?);
    let mut extras = ConvolutionExtras::new();
    if call.get("flipped")? {
        layer = layer.flipped();
    }
    if !side.is_empty() {
        layer = layer.with_side_input(call.get::<f64>("side_scale")?);
        extras = extras.with_side_input(side);
    }
    if !bias.is_empty() {
        (layer, extras) = (layer.with_bias(), extras.with_bias(bias));
    }

    if call.name == "convolve_algorithms" {
        let listed = layer.algorithms(stream.executor(), &ConvolutionOptions::new())?;
        let listed = listed.iter().map(|one| json!([one.plugin(), one.name(), one.is_fused()]));
        call.answer.set(listed.collect());
        return Ok(true);
    }
    let [plugin, algorithm]: [String; 2] = call.get("algorithm")?;
    let options = ConvolutionOptions::new().with_plugin(plugin).with_algorithm(algorithm);
    let [first, second, result] = match direction {
        Forward => [x, w, y],
        BackwardData => [y, w, x],
        BackwardFilter => [x, y, w],
    };
    if call.name == "convolve_packed" {
        let plan = PackedConvolutionPlan::new(stream, &layer, &options, second)?;
        plan.run_with(stream, first, result, extras)?;
    } else {
        let plan = ConvolutionPlan::new_with(stream.executor(), &layer, &options)?;
        plan.run_with(stream, first, second, result, extras)?;
    }
    Ok(true)
}
