//! Recurrent networks.
//!
//! The operands are the weights, which are written; x, h0 and c0; y, hn and cn; dy, dhn and dcn; dx,
//! dh0 and dc0; and the values of each of the setting `parameters`, which training replaces with
//! their gradients. A state that is empty is left out.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stream_executor::dnn::rnn::*;
use stream_executor::prelude::*;

use crate::call::{Call, named};

fn network(call: &Call, dtype: DType) -> Result<Rnn> {
    let cell = call.choice("cell", &[Cell::Relu, Cell::Tanh, Cell::Lstm, Cell::Gru])?;
    let rnn = Rnn::new(cell, call.get("input_size")?, call.get("hidden_size")?)
        .with_dtype(dtype)
        .with_layers(call.get("layers")?)
        .with_dropout(call.get::<f64>("dropout")?);
    let rnn = if call.get("bidirectional")? { rnn.bidirectional() } else { rnn };
    let rnn = if call.get("skip_input")? { rnn.skip_input() } else { rnn };
    let rnn = if call.get("bias")? { rnn } else { rnn.without_bias() };
    Ok(match call.get("projection")? {
        0 => rnn,
        size => rnn.with_projection(size),
    })
}

fn sequences(call: &Call) -> Result<Sequences> {
    let sequences = Sequences::with_lengths(call.get("steps")?, call.get::<Vec<usize>>("lengths")?);
    Ok(if call.get("batch_major")? { sequences.batch_major() } else { sequences })
}

fn parameters(call: &Call, rnn: &Rnn) -> Result<Vec<Parameter>> {
    use Part::{InputBias, InputWeights, Projection, RecurrentBias, RecurrentWeights};
    let parts = [InputWeights, RecurrentWeights, InputBias, RecurrentBias, Projection];
    let names: Vec<(usize, String, String, Option<String>)> = call.get("parameters")?;
    let parameters = names.into_iter().map(|(layer, direction, part, gate)| {
        let all =
            Parameter::new(layer, named(&direction, rnn.directions())?, named(&part, &parts)?);
        gate.map_or(Ok(all), |gate| Ok(all.with_gate(named(&gate, rnn.cell().gates())?)))
    });
    parameters.collect()
}

/// Adds each state to the operands of a pass, unless it is empty.
macro_rules! with_states {
    ($operands:expr, $($method:ident($state:ident)),*) => {{
        let mut operands = $operands;
        $(if !$state.is_empty() {
            operands = operands.$method($state);
        })*
        operands
    }};
}

pub(crate) fn run(stream: &Stream, call: &Call) -> Result<bool> {
    if !matches!(call.name.as_str(), "rnn" | "rnn_packed" | "rnn_training" | "rnn_algorithms") {
        return Ok(false);
    }
    let ([weights, x, h0, c0, y, hn, cn, dy, dhn, dcn, dx, dh0, dc0], values) =
        call.memory.split_first_chunk().context("a network takes at least 13 operands")?;
    let (rnn, sequences) = (network(call, call.operands[0].dtype()?)?, sequences(call)?);
    if call.name == "rnn_algorithms" {
        let listed = RnnPlan::algorithms(stream.executor(), &rnn, &sequences)?;
        call.answer.set(listed.iter().map(|one| json!([one.plugin, one.name])).collect());
        return Ok(true);
    }
    let [plugin, algorithm]: [String; 2] = call.get("algorithm")?;
    let plan = RnnPlan::named(stream.executor(), &rnn, &sequences, &plugin, &algorithm)?;
    let parameters = parameters(call, &rnn)?;
    let (wanted, given) = (parameters.len(), values.len());
    ensure!(wanted == given, "{wanted} parameters are named, and {given} are given");
    for (&parameter, values) in parameters.iter().zip(values) {
        rnn.set(stream, weights, parameter, &stream.download(values)?)?;
    }

    let forward =
        with_states!(Forward::new(x, y), with_h0(h0), with_c0(c0), with_hn(hn), with_cn(cn));
    match call.name.as_str() {
        "rnn" => plan.forward(stream, weights, forward)?,
        "rnn_packed" => plan.pack_weights(stream, weights)?.forward(stream, forward)?,
        _ => {
            let mut reserve = stream.alloc::<u8>(plan.reserve_bytes())?;
            plan.forward_training(stream, weights, forward, &mut reserve, 0)?;
            // All ones are NaN, which shows a gradient that is not overwritten.
            let mut gradients = stream.upload(&vec![u8::MAX; weights.len()])?;
            let backward = Backward::new(x, y, dy).with_dx(dx).with_dweights(&mut gradients);
            let backward = with_states!(backward, with_h0(h0), with_c0(c0), with_dhn(dhn));
            let backward = with_states!(backward, with_dcn(dcn), with_dh0(dh0), with_dc0(dc0));
            plan.backward(stream, weights, backward, &mut reserve)?;
            for (&parameter, values) in parameters.iter().zip(values) {
                stream.upload_into(&rnn.get(stream, &gradients, parameter)?, values)?;
            }
        }
    }
    Ok(true)
}
