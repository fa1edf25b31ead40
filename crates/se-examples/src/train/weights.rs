//! The network's tensors: where they lie in one array, their first values, and their file.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use se_program::safetensors;
use stream_executor::thunk::Tensor;

use crate::checkpoint::Checkpoint;

/// The channels of the image, and after each convolution.
pub(super) const CHANNELS: [usize; 3] = [1, 16, 32];
pub(super) const LAYERS: usize = CHANNELS.len() - 1;
/// Each tensor starts at a multiple of this many elements, which suits every library.
const ALIGNMENT: usize = 16;

/// What a task decides of the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) classes: usize,
}

/// One tensor, under the name and with the sizes that PyTorch would give it.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    name: String,
    sizes: Vec<usize>,
    pub(super) range: Range<usize>,
}

/// The places of all tensors. Those that gradients change come first, then the means, and then the
/// variances, so that one thunk can update each group.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) shape: Shape,
    pub(super) filters: [Slot; LAYERS],
    pub(super) gammas: [Slot; LAYERS],
    pub(super) betas: [Slot; LAYERS],
    /// In memory, each row has its channels last, as the features do.
    pub(super) classifier: Slot,
    pub(super) bias: Slot,
    pub(super) means: [Slot; LAYERS],
    pub(super) variances: [Slot; LAYERS],
    pub(super) len: usize,
}

/// The values of a network's tensors, with the running statistics of its batch norms.
#[derive(Clone, Debug)]
pub struct Weights {
    pub(super) layout: Layout,
    pub(super) values: Vec<f32>,
}

impl Shape {
    /// The inputs of the classifier.
    pub(super) fn features(self) -> usize {
        CHANNELS[LAYERS] * (self.height >> LAYERS) * (self.width >> LAYERS)
    }
}

impl Layout {
    fn new(shape: Shape) -> Self {
        let mut len = 0;
        let mut slot = |name: String, sizes: &[usize]| {
            let range = len..len + sizes.iter().product::<usize>();
            len = range.end.next_multiple_of(ALIGNMENT);
            Slot { name, sizes: sizes.to_vec(), range }
        };
        let filters = std::array::from_fn(|at| {
            slot(format!("conv{}.weight", at + 1), &[CHANNELS[at + 1], CHANNELS[at], 3, 3])
        });
        let classifier = slot("fc.weight".into(), &[shape.classes, shape.features()]);
        let bias = slot("fc.bias".into(), &[shape.classes]);
        let [gammas, betas, means, variances] = ["weight", "bias", "running_mean", "running_var"]
            .map(|name| {
                std::array::from_fn(|at| slot(format!("bn{}.{name}", at + 1), &[CHANNELS[at + 1]]))
            });
        Self { shape, filters, gammas, betas, classifier, bias, means, variances, len }
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        let layers = [&self.filters, &self.gammas, &self.betas, &self.means, &self.variances];
        layers.into_iter().flatten().chain([&self.classifier, &self.bias])
    }

    /// Where each element of a tensor lies, in the order of the file.
    fn places<'a>(&self, slot: &'a Slot) -> impl Iterator<Item = usize> + use<'a> {
        let (features, channels) = (self.shape.features(), CHANNELS[LAYERS]);
        let (pixels, is_turned) = (features / channels, slot.range == self.classifier.range);
        (0..slot.range.len()).map(move |index| {
            let column = index % features;
            let turned = index - column + column % pixels * channels + column / pixels;
            slot.range.start + if is_turned { turned } else { index }
        })
    }
}

impl Weights {
    /// Untrained weights, drawn as PyTorch draws them: evenly, up to one over the root of the inputs.
    pub fn random(shape: Shape, seed: u64) -> Self {
        let (layout, mut random) = (Layout::new(shape), fastrand::Rng::with_seed(seed));
        let mut values = vec![0.0; layout.len];
        for slot in layout.filters.iter().chain([&layout.classifier]) {
            let bound = ((slot.range.len() / slot.sizes[0]) as f32).sqrt().recip();
            values[slot.range.clone()].fill_with(|| bound * (2.0 * random.f32() - 1.0));
        }
        for slot in layout.gammas.iter().chain(&layout.variances) {
            values[slot.range.clone()].fill(1.0);
        }
        Self { layout, values }
    }

    /// Reads a safetensors file, such as [`save`](Self::save) writes.
    pub fn load(shape: Shape, path: &Path) -> Result<Self> {
        let (layout, file) = (Layout::new(shape), Checkpoint::open_file(path)?);
        let mut values = vec![0.0; layout.len];
        for slot in layout.slots() {
            let elements = file.tensor(&slot.name, &slot.sizes)?.read()?;
            layout.places(slot).zip(elements).for_each(|(place, value)| values[place] = value);
        }
        Ok(Self { layout, values })
    }

    /// Writes a safetensors file, which appears whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = Vec::new();
        for slot in self.layout.slots() {
            let elements: Vec<_> = self.layout.places(slot).map(|at| self.values[at]).collect();
            tensors.push((&*slot.name, Tensor::new(&slot.sizes, &elements)?));
        }
        let named: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
        Ok(safetensors::save(path, &named)?)
    }
}
