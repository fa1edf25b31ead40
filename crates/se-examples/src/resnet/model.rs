//! A ResNet's program on a device, with its input and its output.

use anyhow::{Result, ensure};
use stream_executor::dnn::{
    ActivationMode, Convolution, ConvolutionPlan, Dnn, Pooling, PoolingMode, TensorLayout,
};
use stream_executor::thunk::Executable;
use stream_executor::{Args, Buffer, Capability, Executor, MemorySpace, Stream};

use super::{Weights, program};

/// A model with everything that a forward pass of one image needs, so that one allocates nothing.
#[derive(Debug)]
pub struct Model {
    stream: Stream,
    executable: Executable,
    input: Buffer<f32>,
    output: Buffer<f32>,
    /// The host's side of the two, where there is pinned memory: each upload or download allocates.
    pinned: Option<[Buffer<f32>; 2]>,
    /// The logits, where there is none.
    downloaded: Vec<f32>,
}

impl Model {
    /// Fails, saying what to install, unless the device can convolve and pool.
    pub fn check_device(executor: &Executor) -> stream_executor::Result<()> {
        let x = TensorLayout::channels_last([1, 8, 4, 4]);
        let layer = Convolution::new(x, TensorLayout::new([8, 8, 3, 3])).with_bias();
        ConvolutionPlan::new(executor, &layer.with_activation(ActivationMode::Relu))?;
        let stream = executor.stream()?;
        let (input, mut output) = (stream.alloc::<f32>(x.extent()?)?, stream.alloc::<f32>(8)?);
        stream.pool(&Pooling::global(PoolingMode::Average, x), &input, &mut output)?;
        stream.wait()
    }

    /// Reads the weights onto the stream's device, for images of this height and width.
    pub fn load(
        stream: &Stream,
        weights: &Weights<'_>,
        [height, width]: [usize; 2],
    ) -> Result<Self> {
        let image = TensorLayout::channels_last([1, 3, height, width]);
        let executable = program::write(weights, image)?.initialize(stream.executor())?;
        let pin = |len| stream.alloc_with(len, MemorySpace::Pinned);
        let pinned = match stream.executor().has(Capability::PinnedMemory) {
            true => Some([pin(image.extent()?)?, pin(weights.classes())?]),
            false => None,
        };
        Ok(Self {
            stream: stream.clone(),
            executable,
            input: stream.alloc(image.extent()?)?,
            output: stream.alloc(weights.classes())?,
            pinned,
            downloaded: Vec::new(),
        })
    }

    /// The logits for one image, given as `[height, width, 3]`.
    pub fn forward(&mut self, input: &[f32]) -> Result<&[f32]> {
        let (stream, given, needed) = (&self.stream, input.len(), self.input.len());
        ensure!(given == needed, "the input has {given} elements, but the model takes {needed}");
        if let Some([image, _]) = &mut self.pinned {
            image.host_slice_mut()?.copy_from_slice(input);
            stream.copy(&*image, &mut self.input)?;
        } else {
            stream.upload_into(input, &mut self.input)?;
        }
        self.executable.run(stream, Args::new().read(&self.input).write(&mut self.output))?;
        let Some([_, logits]) = &mut self.pinned else {
            self.downloaded = stream.download(&self.output)?;
            return Ok(&self.downloaded);
        };
        stream.copy(&self.output, &mut *logits)?;
        stream.wait()?;
        Ok(logits.host_slice()?)
    }
}
