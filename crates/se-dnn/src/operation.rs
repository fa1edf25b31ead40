//! Any call of [`Dnn`](crate::Dnn) as a value, for code that learns what to do at run time.

use se_core::{Error, Result, Slice, SliceMut, Stream};

use crate::batch_norm::BatchNormPass::{Backward, Inference, Training};
use crate::call::Call;
use crate::layer_norm::LayerNormCall;
use crate::operands::{Input, Output, Ports, input, output};
use crate::pointwise::{ActivationCall, BiasCall};
use crate::pooling::PoolingCall;
use crate::softmax::SoftmaxCall;
use crate::{
    ActivationMode, Argument, Attention, AttentionExtras, BatchNorm, Convolution,
    ConvolutionExtras, Elementwise, LayerNorm, Pooling, Softmax, TensorLayout, Transform,
};

/// A call of [`Dnn`](crate::Dnn) without its operands. Each variant lists its inputs, and then its
/// outputs.
///
/// ```
/// use se_dnn::{Operation, Softmax};
///
/// let ports = Operation::Softmax(Softmax::new(4, 10)).ports()?;
/// let y = ports.outputs()[0];
/// assert_eq!((y.name(), y.extent(), y.may_replace(0)), ("y", 40, true));
/// # Ok::<(), se_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)]
pub enum Operation {
    /// The first and the second input, side, bias; the result.
    Convolution(Convolution),
    /// x; y.
    Pooling(Pooling),
    /// x, dy; dx.
    PoolingBackward(Pooling),
    /// x, γ, β, mean, variance; y.
    BatchNormInference(BatchNorm),
    /// x, γ, β; y, mean, inv_std.
    BatchNormTraining(BatchNorm),
    /// x, γ, mean, inv_std, dy; dx, dγ, dβ.
    BatchNormBackward(BatchNorm),
    /// With whether it is affine. x, γ, β; y.
    LayerNorm(LayerNorm, bool),
    /// With whether it is affine. x, γ, dy; dx, dγ, dβ.
    LayerNormBackward(LayerNorm, bool),
    /// x; y.
    Softmax(Softmax),
    /// y, dy; dx.
    SoftmaxBackward(Softmax),
    /// x; y.
    Activation(ActivationMode, TensorLayout),
    /// x, dy; dx.
    ActivationBackward(ActivationMode, TensorLayout),
    /// x, bias; y.
    AddBias(TensorLayout),
    /// dy; dbias.
    BiasBackward(TensorLayout),
    /// a, b; y.
    Elementwise(Elementwise),
    /// a, b, dy; the gradient.
    ElementwiseBackward(Elementwise, Argument),
    /// x; y.
    Transform(Transform),
    /// x; y.
    Sum(Transform),
    /// With whether it has key lengths. q, k, v, mask, key lengths; the output.
    Attention(Attention, bool),
}

impl Operation {
    /// Checks it, with no device, and tells what its operands must be.
    pub fn ports(&self) -> Result<Ports> {
        match *self {
            Self::Convolution(convolution) => convolution.ports(),
            Self::Pooling(pooling) => PoolingCall { pooling, backward: false }.ports(),
            Self::PoolingBackward(pooling) => PoolingCall { pooling, backward: true }.ports(),
            Self::BatchNormInference(norm) => (norm, Inference).ports(),
            Self::BatchNormTraining(norm) => (norm, Training).ports(),
            Self::BatchNormBackward(norm) => (norm, Backward).ports(),
            Self::LayerNorm(norm, affine) => {
                LayerNormCall { norm, backward: false, affine }.ports()
            }
            Self::LayerNormBackward(norm, affine) => {
                LayerNormCall { norm, backward: true, affine }.ports()
            }
            Self::Softmax(softmax) => SoftmaxCall { softmax, backward: false }.ports(),
            Self::SoftmaxBackward(softmax) => SoftmaxCall { softmax, backward: true }.ports(),
            Self::Activation(mode, layout) => {
                ActivationCall { mode, layout, backward: false }.ports()
            }
            Self::ActivationBackward(mode, layout) => {
                ActivationCall { mode, layout, backward: true }.ports()
            }
            Self::AddBias(layout) => BiasCall { layout, backward: false }.ports(),
            Self::BiasBackward(layout) => BiasCall { layout, backward: true }.ports(),
            Self::Elementwise(it) => (it, None).ports(),
            Self::ElementwiseBackward(it, argument) => it.backward_ports(argument),
            Self::Transform(transform) => transform.ports(false),
            Self::Sum(transform) => transform.ports(true),
            Self::Attention(attention, has_lengths) => attention.ports(has_lengths),
        }
    }

    /// Enqueues it on the bytes of its operands, in the order of its [ports](Self::ports). One that
    /// spans nothing may be `None`, or be left off the end.
    pub fn enqueue<'a>(
        &self,
        stream: &Stream,
        inputs: impl IntoIterator<Item = Option<Slice<'a, u8>>>,
        outputs: impl IntoIterator<Item = Option<SliceMut<'a, u8>>>,
    ) -> Result<()> {
        let (mut more_inputs, mut more_outputs) = (inputs.into_iter(), outputs.into_iter());
        let inputs = std::array::from_fn(|_| more_inputs.next().flatten().and_then(input));
        let outputs = std::array::from_fn(|_| more_outputs.next().flatten().and_then(output));
        if more_inputs.next().is_some() || more_outputs.next().is_some() {
            return Err(Error::invalid("no operation has more than 5 inputs or 3 outputs"));
        }
        self.run(stream, inputs, outputs)
    }

    fn run(
        &self,
        stream: &Stream,
        inputs: [Input<'_>; 5],
        mut outputs: [Output<'_>; 3],
    ) -> Result<()> {
        let ([a, b, c, d, e], out) = (inputs, &mut outputs);
        match *self {
            Self::Convolution(convolution) => {
                let extras = ConvolutionExtras { side: c, bias: d, workspace: None };
                convolution.enqueue(stream, [a, b], out[0].take(), extras)
            }
            Self::Pooling(pooling) => {
                PoolingCall { pooling, backward: false }.enqueue(stream, "pool", &inputs, out)
            }
            Self::PoolingBackward(pooling) => PoolingCall { pooling, backward: true }.enqueue(
                stream,
                "pool_backward",
                &inputs,
                out,
            ),
            Self::BatchNormInference(norm) => {
                (norm, Inference).enqueue(stream, "batch_norm_inference", &inputs, out)
            }
            Self::BatchNormTraining(norm) => {
                (norm, Training).enqueue(stream, "batch_norm_training", &inputs, out)
            }
            Self::BatchNormBackward(norm) => {
                (norm, Backward).enqueue(stream, "batch_norm_backward", &inputs, out)
            }
            Self::LayerNorm(norm, affine) => LayerNormCall { norm, backward: false, affine }
                .enqueue(stream, "layer_norm", &inputs, out),
            Self::LayerNormBackward(norm, affine) => LayerNormCall { norm, backward: true, affine }
                .enqueue(stream, "layer_norm_backward", &inputs, out),
            Self::Softmax(softmax) => {
                SoftmaxCall { softmax, backward: false }.enqueue(stream, "softmax", &inputs, out)
            }
            Self::SoftmaxBackward(softmax) => SoftmaxCall { softmax, backward: true }.enqueue(
                stream,
                "softmax_backward",
                &inputs,
                out,
            ),
            Self::Activation(mode, layout) => ActivationCall { mode, layout, backward: false }
                .enqueue(stream, "activation", &inputs, out),
            Self::ActivationBackward(mode, layout) => {
                ActivationCall { mode, layout, backward: true }.enqueue(
                    stream,
                    "activation_backward",
                    &inputs,
                    out,
                )
            }
            Self::AddBias(layout) => {
                BiasCall { layout, backward: false }.enqueue(stream, "add_bias", &inputs, out)
            }
            Self::BiasBackward(layout) => {
                BiasCall { layout, backward: true }.enqueue(stream, "bias_backward", &inputs, out)
            }
            Self::Elementwise(it) => it.enqueue(stream, [a, b], out[0].take()),
            Self::ElementwiseBackward(it, argument) => {
                it.enqueue_backward(stream, argument, [a, b, c], out[0].take())
            }
            Self::Transform(transform) => transform.enqueue(stream, false, a, out[0].take()),
            Self::Sum(transform) => transform.enqueue(stream, true, a, out[0].take()),
            Self::Attention(attention, has_lengths) => {
                if has_lengths != e.is_some() {
                    return Err(Error::invalid(
                        "key lengths must be given just if the operation has them",
                    ));
                }
                let extras = AttentionExtras { mask: d, key_lengths: e };
                attention.enqueue(stream, [a, b, c], out[0].take(), extras)
            }
        }
    }
}
