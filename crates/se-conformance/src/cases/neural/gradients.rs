//! Each backward pass against finite differences of its forward pass, in `f64` on the device.

use se_core::{Buffer, DType, Result, Stream};
use se_dnn::plugin::registry;
use se_dnn::{Argument, BatchNorm, Dnn, Elementwise, LayerNorm, Pooling, Softmax, TensorLayout};

use super::elementwise::OPS;
use super::layer::Layer;
use super::pooling::MODES;
use super::reference::ACTIVATIONS;
use super::tensor::{Order, seeded};
use crate::cases::prelude::*;
use crate::context::or_skip;
use crate::library::{Trial, each_plugin};

cases![
    of_a_convolution,
    of_a_pooling,
    of_a_batch_norm,
    of_a_layer_norm,
    of_a_softmax,
    of_an_activation,
    of_a_bias,
    of_arithmetic,
];

type Tensors<const N: usize> = [Buffer<f64>; N];
/// Makes y from the inputs.
type Forward<'a, const N: usize> =
    dyn Fn(&Stream, &Tensors<N>, &mut Buffer<f64>) -> Result<()> + 'a;
/// Makes the inputs' gradients from them, and from y and dy.
type Backward<'a, const N: usize> =
    dyn Fn(&Stream, &Tensors<N>, &Tensors<2>, &mut Tensors<N>) -> Result<()> + 'a;

/// The step. The difference quotient errs by about its square, and by the roundoff divided by it.
const STEP: f64 = 1e-6;

/// Checks the gradient of `Σ dy · y` by each input along random directions.
fn check<const N: usize>(
    trial: &mut Trial,
    (layouts, result): ([TensorLayout; N], TensorLayout),
    forward: &Forward<'_, N>,
    backward: &Backward<'_, N>,
) -> Outcome {
    let Trial { stream, random } = trial;
    // Divisors keep away from 0.
    let mut numbers = |len| -> Vec<f64> {
        (0..len).map(|_| (0.25 + random.f64()) * if random.bool() { 1.0 } else { -1.0 }).collect()
    };
    let upload = |all: &[Vec<f64>]| -> Outcome<Tensors<N>> {
        let buffers = all.iter().map(|it| stream.upload(it)).collect::<Result<Vec<_>>>()?;
        buffers.try_into().map_err(|_| Stop::fail("an input is missing"))
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let lens = layouts.iter().map(TensorLayout::extent).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = lens.iter().map(|&len| numbers(len)).collect();
    let dy = numbers(result.extent()?);
    let run = |inputs: &[Vec<f64>]| -> Outcome<_> {
        let mut y = stream.alloc(dy.len())?;
        or_skip(forward(stream, &upload(inputs)?, &mut y))?;
        Ok(y)
    };
    let mut gradients = upload(&lens.iter().map(|&len| vec![0.0; len]).collect::<Vec<_>>())?;
    let outputs = [run(&inputs)?, stream.upload(&dy)?];
    or_skip(backward(stream, &upload(&inputs)?, &outputs, &mut gradients))?;
    for index in (0..N).chain(0..N) {
        let direction = numbers(lens[index]);
        let loss = |step: f64| -> Outcome<f64> {
            let mut moved = inputs.clone();
            moved[index].iter_mut().zip(&direction).for_each(|(x, by)| *x += step * by);
            Ok(dot(&stream.download(&run(&moved)?)?, &dy))
        };
        let wanted = (loss(STEP)? - loss(-STEP)?) / (2.0 * STEP);
        let got = dot(&stream.download(&gradients[index])?, &direction);
        let is_close = (got - wanted).abs() <= 1e-6 * (1.0 + wanted.abs());
        ensure!(is_close, "input {index} has a slope of {got}, but differences give {wanted}");
    }
    Ok(())
}

fn doubles(sizes: &[usize]) -> TensorLayout {
    Order::First.of(sizes, DType::F64)
}

/// Small images in each layout.
fn images() -> [TensorLayout; 2] {
    [Order::First, Order::Last].map(|order| order.of(&[2, 3, 4, 5], DType::F64))
}

fn of_a_convolution(cx: &Context) -> Outcome {
    let layers =
        seeded(6, |random, _| Layer::random(random, DType::F64, Default::default()).describe());
    each_plugin(cx, registry(), &layers, |trial, layer| {
        check(
            trial,
            ([layer.input(), layer.filter()], layer.output()?),
            &|stream, [x, w], y| stream.convolve(layer, x, w, y),
            &|stream, [x, w], [_, dy], [dx, dw]| {
                stream.convolve_backward_data(layer, dy, w, dx)?;
                stream.convolve_backward_filter(layer, x, dy, dw)
            },
        )
    })
}

fn of_a_pooling(cx: &Context) -> Outcome {
    let pooling = |mode, x| Pooling::new(mode, x, [3, 2]).with_strides([2, 1]).with_padding([1]);
    let all: Vec<_> = MODES.iter().flat_map(|&mode| images().map(|x| pooling(mode, x))).collect();
    each_plugin(cx, registry(), &all, |trial, pooling| {
        check(
            trial,
            ([pooling.input()], pooling.output()?),
            &|stream, [x], y| stream.pool(pooling, x, y),
            &|stream, [x], [_, dy], [dx]| stream.pool_backward(pooling, x, dy, dx),
        )
    })
}

fn of_a_batch_norm(cx: &Context) -> Outcome {
    each_plugin(cx, registry(), &images(), |trial, &layout| {
        let (norm, each) = (BatchNorm::new(layout).with_epsilon(0.1), doubles(&[3]));
        let saved = trial.stream.alloc::<f64>(6)?.into_shared();
        let saved = (&saved.view(..3)?, &saved.view(3..)?);
        check(
            trial,
            ([layout, each, each], layout),
            &|stream, [x, gamma, beta], y| {
                stream.batch_norm_training(&norm, x, (gamma, beta), y, saved)
            },
            &|stream, [x, gamma, _], [_, dy], [dx, dgamma, dbeta]| {
                stream.batch_norm_backward(&norm, x, gamma, saved, dy, dx, (dgamma, dbeta))
            },
        )
    })
}

fn of_a_layer_norm(cx: &Context) -> Outcome {
    let norm = LayerNorm::new(3, 7).with_dtype(DType::F64).with_epsilon(0.1);
    each_plugin(cx, registry(), &[norm], |trial, norm| {
        let (layout, each) = (norm.layout(), doubles(&[7]));
        check(
            trial,
            ([layout], layout),
            &|stream, [x], y| stream.layer_norm(norm, x, y),
            &|stream, [x], [_, dy], [dx]| stream.layer_norm_backward(norm, x, dy, dx),
        )?;
        check(
            trial,
            ([layout, each, each], layout),
            &|stream, [x, gamma, beta], y| stream.layer_norm_affine(norm, x, gamma, beta, y),
            &|stream, [x, gamma, _], [_, dy], [dx, dgamma, dbeta]| {
                stream.layer_norm_affine_backward(norm, x, gamma, dy, dx, (dgamma, dbeta))
            },
        )
    })
}

fn of_a_softmax(cx: &Context) -> Outcome {
    let rows = Softmax::new(3, 7).with_dtype(DType::F64);
    let all = [rows, rows.log(), rows.with_inner(2), rows.with_inner(2).log()];
    each_plugin(cx, registry(), &all, |trial, softmax| {
        check(
            trial,
            ([softmax.layout()], softmax.layout()),
            &|stream, [x], y| stream.softmax(softmax, x, y),
            &|stream, _, [y, dy], [dx]| stream.softmax_backward(softmax, y, dy, dx),
        )
    })
}

fn of_an_activation(cx: &Context) -> Outcome {
    let layout = doubles(&[30]);
    each_plugin(cx, registry(), &ACTIVATIONS, |trial, &mode| {
        check(
            trial,
            ([layout], layout),
            &|stream, [x], y| stream.activation(mode, &layout, x, y),
            &|stream, [x], [_, dy], [dx]| stream.activation_backward(mode, &layout, x, dy, dx),
        )
    })
}

fn of_a_bias(cx: &Context) -> Outcome {
    each_plugin(cx, registry(), &images(), |trial, layout| {
        check(
            trial,
            ([*layout, doubles(&[3])], *layout),
            &|stream, [x, bias], y| stream.add_bias(layout, x, bias, y),
            &|stream, _, [_, dy], [dx, dbias]| {
                stream.copy(dy, dx)?;
                stream.bias_backward(layout, dy, dbias)
            },
        )
    })
}

fn of_arithmetic(cx: &Context) -> Outcome {
    let call =
        |op| Elementwise::new(op, doubles(&[2, 1, 4]), doubles(&[3, 1])).with_scales(0.7, -1.3);
    each_plugin(cx, registry(), &OPS.map(call), |trial, call| {
        check(
            trial,
            (call.inputs(), call.output()?),
            &|stream, [a, b], y| stream.elementwise(call, a, b, y),
            &|stream, [a, b], [_, dy], [da, db]| {
                stream.elementwise_backward(call, Argument::A, a, b, dy, da)?;
                stream.elementwise_backward(call, Argument::B, a, b, dy, db)
            },
        )
    })
}
