//! A recurrent network's parameters, plans and refusals.

use se_core::DType;
use se_dnn::rnn::{
    Backward, Cell, Direction, Forward, Gate, Parameter, Part, Rnn, RnnPlan, Sequences,
};

use super::reference::evaluate;
use super::rnn::CELLS;
use super::trial::{Problem, each_algorithm};
use crate::cases::prelude::*;
use crate::context::or_skip;

cases![
    parameters_are_set_and_got_by_layer_direction_and_gate,
    the_weights_lie_in_the_order_of_pytorchs_parameters,
    states_carry_a_sequence_on_in_place,
    each_listed_algorithm_can_be_named_and_is_reported,
    a_wrong_network_is_refused,
    a_parameter_that_the_network_lacks_is_refused,
    wrong_operands_are_refused,
];

fn parameters_are_set_and_got_by_layer_direction_and_gate(cx: &Context) -> Outcome {
    let networks = CELLS.map(|cell| Rnn::new(cell, 2, 3).with_layers(2).bidirectional());
    let odd =
        Rnn::new(Cell::Lstm, 3, 3).with_layers(3).skip_input().with_projection(2).without_bias();
    for rnn in networks.into_iter().chain([odd]) {
        let (mut weights, mut all) = (cx.stream.alloc::<f32>(rnn.weights_len()?)?, Vec::new());
        for parameter in rnn.parameters() {
            let range = rnn.locate(parameter)?.range();
            equal(range.start, all.len())?;
            all.extend(range.clone().map(|index| index as f32));
            rnn.set(&cx.stream, &mut weights, parameter, &all[range])?;
        }
        holds(&cx.stream, &weights, &all)?;
        let whole = Parameter::new(1, Direction::Forward, Part::RecurrentWeights);
        let gates = rnn
            .cell()
            .gates()
            .iter()
            .map(|&gate| rnn.get(&cx.stream, &weights, whole.with_gate(gate)));
        let (joined, bytes) =
            (gates.collect::<Result<Vec<_>, _>>()?.concat(), weights.into_bytes());
        same(&rnn.get(&cx.stream, &bytes, whole)?, bytemuck::cast_slice(&joined))?;
    }
    Ok(())
}

/// The shapes are those of `torch.nn.LSTM(7, 5, 2, bidirectional=True, proj_size=3)`.
fn the_weights_lie_in_the_order_of_pytorchs_parameters(_: &Context) -> Outcome {
    let (rnn, mut start) =
        (Rnn::new(Cell::Lstm, 7, 5).with_layers(2).bidirectional().with_projection(3), 0);
    for (layer, input) in [(0, 7), (1, 6)] {
        for direction in [Direction::Forward, Direction::Reverse] {
            for (part, rows, columns) in [
                (Part::InputWeights, 20, input),
                (Part::RecurrentWeights, 20, 3),
                (Part::InputBias, 20, 1),
                (Part::RecurrentBias, 20, 1),
                (Part::Projection, 3, 5),
            ] {
                let placed = rnn.locate(Parameter::new(layer, direction, part))?;
                equal((placed.start, placed.rows, placed.columns), (start, rows, columns))?;
                start += rows * columns;
            }
        }
    }
    equal(rnn.weights_len()?, start)
}

fn states_carry_a_sequence_on_in_place(cx: &Context) -> Outcome {
    let problem = Problem::new(Rnn::new(Cell::Lstm, 2, 3).with_layers(2), Sequences::new(3, 2));
    each_algorithm(cx, &[problem], |trial, run| {
        let (stream, rnn) = (&trial.stream, run.plan.rnn());
        let (wanted, _) = evaluate(rnn, run.plan.sequences(), &run.inputs, &run.above);
        let upload = |index: usize| {
            stream.upload(&Vec::from_iter(run.inputs[index].iter().map(|&x| x as f32)))
        };
        let (weights, x, mut h, mut c) = (upload(0)?, upload(1)?, upload(2)?, upload(3)?);
        let mut y = stream.alloc::<f32>(run.plan.lens().y)?;
        for (first, steps) in [(0, 1), (1, 0), (1, 2)] {
            let plan = RnnPlan::new(stream.executor(), rnn, &Sequences::new(steps, 2))?;
            let operands = Forward::new(x.slice(4 * first..)?, y.slice_mut(6 * first..)?);
            plan.forward(stream, &weights, operands.updating_h(&mut h).updating_c(&mut c))?;
        }
        for (got, wanted) in [y, h, c].iter().zip(wanted) {
            for (got, wanted) in stream.download(got)?.into_iter().zip(wanted) {
                ensure!((f64::from(got) - wanted).abs() < 1e-5, "got {got}, not {wanted}");
            }
        }
        Ok(())
    })
}

fn each_listed_algorithm_can_be_named_and_is_reported(cx: &Context) -> Outcome {
    let (rnn, sequences, stream) = (Rnn::new(Cell::Gru, 2, 3), Sequences::new(2, 2), &cx.stream);
    let default = or_skip(RnnPlan::new(&cx.executor, &rnn, &sequences))?;
    let all = RnnPlan::algorithms(&cx.executor, &rnn, &sequences)?;
    ensure!(
        default.algorithm().is_some_and(|chosen| all.contains(&chosen)),
        "{default:?} is not in {all:?}"
    );
    let (weights, x) = (stream.alloc::<f32>(default.lens().weights)?, stream.alloc::<f32>(8)?);
    for algorithm in all {
        let named = |plugin, name| RnnPlan::named(&cx.executor, &rnn, &sequences, plugin, name);
        let plan = named(algorithm.plugin, algorithm.name)?;
        equal(
            (plan.algorithm(), plan.reserve_bytes()),
            (Some(algorithm), algorithm.reserve_bytes),
        )?;
        plan.forward(stream, &weights, Forward::new(&x, &mut stream.alloc(12)?))?;
        let last = stream.last_dispatch().map(|last| (last.operation, last.plugin, last.algorithm));
        equal(last, Some(("rnn_forward", algorithm.plugin, algorithm.name)))?;
        fails(named(algorithm.plugin, "guess"), ErrorKind::NotFound, &["guess", algorithm.name])?;
        fails(named("nobody", algorithm.name), ErrorKind::NotFound, &["nobody"])?;
    }
    Ok(())
}

fn a_wrong_network_is_refused(cx: &Context) -> Outcome {
    let (lstm, fine) = (Rnn::new(Cell::Lstm, 3, 4), Sequences::new(2, 2));
    for (rnn, words) in [
        (Rnn::new(Cell::Gru, 0, 4), &["input size is 0"][..]),
        (Rnn::new(Cell::Gru, 3, 0), &["hidden size is 0"]),
        (lstm.with_layers(0), &["layers is 0"]),
        (lstm.with_projection(0), &["projection", "is 0"]),
        (lstm.with_projection(5), &["projection", "5", "4"]),
        (Rnn::new(Cell::Gru, 3, 4).with_projection(2), &["projection", "Gru"]),
        (lstm.skip_input(), &["skipped input", "4", "3"]),
        (lstm.with_dropout(1.0), &["dropout is 1"]),
        (lstm.with_dropout(-0.5), &["dropout is -0.5"]),
        (lstm.with_dropout(f64::NAN), &["dropout is NaN"]),
        (lstm.with_dtype(DType::I32), &["i32"]),
        (lstm.with_layers(usize::MAX).bidirectional(), &["too large"]),
        (Rnn::new(Cell::Lstm, usize::MAX, usize::MAX / 3), &["too large"]),
    ] {
        invalid(rnn.weights_len(), words)?;
        invalid(RnnPlan::new(&cx.executor, &rnn, &fine), words)?;
        invalid(RnnPlan::algorithms(&cx.executor, &rnn, &fine), words)?;
    }
    invalid(
        RnnPlan::new(&cx.executor, &lstm, &Sequences::with_lengths(4, [4, 7])),
        &["sequence 1", "7", "4"],
    )?;
    invalid(
        RnnPlan::new(&cx.executor, &lstm, &Sequences::new(usize::MAX / 2, 3)),
        &["x", "too large"],
    )
}

fn a_parameter_that_the_network_lacks_is_refused(cx: &Context) -> Outcome {
    let rnn = Rnn::new(Cell::Gru, 3, 3).skip_input().without_bias();
    let first = |part| Parameter::new(0, Direction::Forward, part);
    let (recurrent, mut weights) = (first(Part::RecurrentWeights), cx.stream.alloc::<f32>(27)?);
    for (parameter, words) in [
        (Parameter::new(1, Direction::Forward, Part::RecurrentWeights), &["layer 1"][..]),
        (Parameter::new(0, Direction::Reverse, Part::RecurrentWeights), &["Reverse"]),
        (first(Part::InputWeights), &["InputWeights"]),
        (first(Part::InputBias), &["InputBias"]),
        (first(Part::Projection), &["Projection"]),
        (recurrent.with_gate(Gate::Forget), &["Forget", "Gru"]),
    ] {
        invalid(rnn.get(&cx.stream, &weights, parameter), words)?;
    }
    invalid(rnn.set(&cx.stream, &mut weights, recurrent, &[1.0; 9]), &["27", "9"])?;
    invalid(rnn.get(&cx.stream, weights.slice(1..)?, recurrent), &["weights has 26", "27"])?;
    invalid(rnn.with_dtype(DType::F16).get(&cx.stream, &weights, recurrent), &["f32", "f16"])?;
    holds(&cx.stream, &weights, &[0.0; 27])
}

fn wrong_operands_are_refused(cx: &Context) -> Outcome {
    let (stream, other) = (&cx.stream, cx.fresh()?);
    let plan =
        or_skip(RnnPlan::new(&cx.executor, &Rnn::new(Cell::Gru, 2, 3), &Sequences::new(2, 2)))?;
    let (w, out) = (stream.alloc::<f32>(63)?, stream.upload(&[1.0f32; 80])?.into_shared());
    let (y, rest, foreign) = (out.view(..12)?, out.view(12..)?, other.stream.alloc::<f32>(8)?);
    let (short, shifted) = (rest.view(..5)?, rest.view(1..)?);
    for (operands, words) in [
        (Forward::new(w.slice(..7)?, &y), &["x has 7", "8"][..]),
        (Forward::new(&w, &short), &["y has 5", "12"]),
        (Forward::new(&w, &y).with_h0(&short), &["h0 has 5", "6"]),
        (Forward::new(&w, &y).with_hn(&short), &["hn has 5", "6"]),
        (Forward::new(&w, &y).with_c0(&w), &["c0", "Gru"]),
        (Forward::new(&y, &y), &["y overlaps x"]),
        (Forward::new(&w, &y).with_hn(&y), &["hn overlaps y"]),
        (Forward::new(&w, &y).with_h0(&rest).with_hn(&shifted), &["hn overlaps h0"]),
        (Forward::new(&foreign, &y), &["x", "belongs to"]),
    ] {
        invalid(plan.forward(stream, &w, operands), words)?;
    }
    invalid(plan.forward(stream, w.slice(1..)?, Forward::new(&w, &y)), &["weights has 62", "63"])?;
    invalid(plan.forward(&other.stream, &w, Forward::new(&w, &y)), &["the plan was made for"])?;
    invalid(plan.pack_weights(stream, &short), &["weights has 5", "63"])?;
    let wide = stream.alloc::<f64>(63)?.into_shared();
    invalid(plan.forward(stream, &wide, Forward::new(&wide, &wide)), &["f64", "f32"])?;

    let mut reserve = stream.alloc::<u8>(plan.reserve_bytes() + 4)?;
    let mut train = |range| {
        plan.forward_training(stream, &w, Forward::new(&w, &y), reserve.slice_mut(range)?, 0)
    };
    invalid(train(0..plan.reserve_bytes() - 1), &["reserve has"])?;
    invalid(train(4..plan.reserve_bytes() + 4), &["reserve", "256"])?;
    for (operands, words) in [
        (Backward::new(&w, &w, &short), &["dy has 5", "12"][..]),
        (Backward::new(&w, &w, &w).with_dweights(&y), &["dweights has 12", "63"]),
        (Backward::new(&w, &w, &w).with_dcn(&w), &["dcn", "Gru"]),
        (Backward::new(&w, &w, &y).with_dx(&y), &["dx overlaps dy"]),
        (Backward::new(&w, &w, &w).with_dx(&y).with_dh0(&y), &["dh0 overlaps dx"]),
    ] {
        invalid(plan.backward(stream, &w, operands, &mut reserve), words)?;
    }
    holds(stream, &out, &[1.0; 80])
}
