//! The network's forward and backward passes as thunks.
//!
//! Each layer is a convolution, a batch norm, a pooling and a ReLU. The last two commute, and in
//! this order the ReLU has a quarter of the work. Activations are channels-last.

use stream_executor::DType::F32;
use stream_executor::Result;
use stream_executor::blas::{Gemm, MatrixLayout};
use stream_executor::dnn::ActivationMode::Relu;
use stream_executor::dnn::ConvolutionDirection::{BackwardData, BackwardFilter};
use stream_executor::dnn::{BatchNorm, Convolution, ConvolutionOptions};
use stream_executor::dnn::{Pooling, PoolingMode, TensorLayout};
use stream_executor::thunk::{ProgramBuilder, Region, kinds};

use super::weights::{CHANNELS, LAYERS, Layout, Slot};

pub(super) const EPSILON: f64 = 1e-5;

/// A network for one size of batch.
pub(super) struct Network<'a> {
    pub(super) layout: &'a Layout,
    pub(super) batch: usize,
    pub(super) weights: Region,
    /// While it learns, an array of the weights' layout. It gets each gradient, and in the places of
    /// the running statistics the batch's means and `1 / √(variance + ε)`.
    pub(super) findings: Option<Region>,
}

/// What a layer's backward pass needs of its forward pass.
pub(super) struct Layer {
    convolution: Convolution,
    norm: BatchNorm,
    pooling: Pooling,
    input: Region,
    convolved: Region,
    normalized: Region,
    output: Region,
}

fn part(array: Region, slot: &Slot) -> Result<Region> {
    array.elements(F32, slot.range.clone())
}

/// The same seed gives the same bits, on a GPU too.
fn convolve(convolution: Convolution, [first, second, result]: [Region; 3]) -> kinds::Convolution {
    kinds::Convolution::new(convolution, first, second, result)
        .with_options(ConvolutionOptions::new().deterministic())
}

impl Network<'_> {
    pub(super) fn forward(
        &self,
        program: &mut ProgramBuilder,
        images: Region,
        logits: Region,
    ) -> Result<Vec<Layer>> {
        let layout = self.layout;
        let (mut layers, mut features) = (Vec::new(), images);
        for index in 0..LAYERS {
            let layer = self.layer(program, index, features)?;
            features = layer.output;
            layers.push(layer);
        }
        let [x, w, y] = self.matrices();
        let (classifier, bias) =
            (part(self.weights, &layout.classifier)?, part(self.weights, &layout.bias)?);
        let product = Gemm::from_layouts(x, w.transposed(), y);
        let thunk = kinds::Gemm::new(product, features, classifier, logits).with_bias(bias);
        program.push_labelled("fc", thunk);
        Ok(layers)
    }

    fn layer(&self, program: &mut ProgramBuilder, index: usize, input: Region) -> Result<Layer> {
        let (layout, shape, number) = (self.layout, self.layout.shape, index + 1);
        let tensor = |channels: usize, halvings: usize| {
            let (height, width) = (shape.height >> halvings, shape.width >> halvings);
            TensorLayout::channels_last([self.batch, CHANNELS[channels], height, width])
        };
        let (wide, narrow) = (tensor(number, index), tensor(number, number));
        let filter = TensorLayout::new([CHANNELS[number], CHANNELS[index], 3, 3]);
        let convolution =
            Convolution::new(tensor(index, index), filter).with_padding([1]).with_output(wide);
        let norm = BatchNorm::new(wide).with_epsilon(EPSILON);
        let pooling = Pooling::new(PoolingMode::Max, wide, [2, 2]).with_output(narrow);
        let [convolved, normalized, output] =
            [wide, wide, narrow].map(|tensor| program.temporary(F32, tensor.sizes()));

        let filter = part(self.weights, &layout.filters[index])?;
        let thunk = convolve(convolution, [input, filter, convolved]);
        program.push_labelled(format!("conv{number}"), thunk);
        let affine = pair(self.weights, [&layout.gammas, &layout.betas], index)?;
        let statistics = self.findings.unwrap_or(self.weights);
        let statistics = pair(statistics, [&layout.means, &layout.variances], index)?;
        let label = format!("bn{number}");
        if self.findings.is_some() {
            let thunk =
                kinds::BatchNormTraining::new(norm, convolved, affine, normalized, statistics);
            program.push_labelled(label, thunk);
        } else {
            let thunk =
                kinds::BatchNormInference::new(norm, convolved, affine, statistics, normalized);
            program.push_labelled(label, thunk);
        }
        let thunk = kinds::Pooling::new(pooling, normalized, output);
        program.push_labelled(format!("pool{number}"), thunk);
        let thunk = kinds::Activation::new(Relu, narrow, output, output);
        program.push_labelled(format!("relu{number}"), thunk);
        Ok(Layer { convolution, norm, pooling, input, convolved, normalized, output })
    }

    /// From the gradient of the logits to those of the weights, in `findings`.
    pub(super) fn backward(
        &self,
        program: &mut ProgramBuilder,
        layers: &[Layer],
        dlogits: Region,
        findings: Region,
    ) -> Result<()> {
        let (layout, [x, w, y]) = (self.layout, self.matrices());
        let features = layers[LAYERS - 1].output;
        let rows = TensorLayout::new([self.batch, layout.shape.classes]);
        let thunk = kinds::BiasBackward::new(rows, dlogits, part(findings, &layout.bias)?);
        program.push_labelled("fc", thunk);
        let (product, dw) =
            (Gemm::from_layouts(y.transposed(), x, w), part(findings, &layout.classifier)?);
        program.push_labelled("fc", kinds::Gemm::new(product, dlogits, features, dw));
        let mut dy = program.temporary(F32, &[self.batch, layout.shape.features()]);
        let (product, classifier) =
            (Gemm::from_layouts(y, w, x), part(self.weights, &layout.classifier)?);
        program.push_labelled("fc", kinds::Gemm::new(product, dlogits, classifier, dy));

        for (index, layer) in layers.iter().enumerate().rev() {
            let Layer { convolution, norm, pooling, input, convolved, normalized, output } = *layer;
            let label = |name: &str| format!("{name}{}", index + 1);
            let thunk = kinds::ActivationBackward::new(Relu, pooling.output()?, output, dy, dy);
            program.push_labelled(label("relu"), thunk);
            let wide = program.temporary(F32, norm.layout().sizes());
            let thunk = kinds::PoolingBackward::new(pooling, Some(normalized), dy, wide);
            program.push_labelled(label("pool"), thunk);
            let thunk = kinds::BatchNormBackward::new(
                norm,
                convolved,
                part(self.weights, &layout.gammas[index])?,
                pair(findings, [&layout.means, &layout.variances], index)?,
                wide,
                wide,
                pair(findings, [&layout.gammas, &layout.betas], index)?,
            );
            program.push_labelled(label("bn"), thunk);
            let slot = &layout.filters[index];
            let operands = [input, wide, part(findings, slot)?];
            let thunk = convolve(convolution.with_direction(BackwardFilter), operands);
            program.push_labelled(label("conv"), thunk);
            if index > 0 {
                dy = program.temporary(F32, convolution.input().sizes());
                let operands = [wide, part(self.weights, slot)?, dy];
                let thunk = convolve(convolution.with_direction(BackwardData), operands);
                program.push_labelled(label("conv"), thunk);
            }
        }
        Ok(())
    }

    /// The features, the classifier and the logits.
    fn matrices(&self) -> [MatrixLayout; 3] {
        let (features, classes) = (self.layout.shape.features(), self.layout.shape.classes);
        [(self.batch, features), (classes, features), (self.batch, classes)]
            .map(|(rows, columns)| MatrixLayout::row_major(rows, columns))
    }
}

/// Two tensors of one layer.
fn pair(array: Region, slots: [&[Slot; LAYERS]; 2], layer: usize) -> Result<(Region, Region)> {
    Ok((part(array, &slots[0][layer])?, part(array, &slots[1][layer])?))
}
