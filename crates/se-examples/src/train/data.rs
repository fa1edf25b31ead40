//! Labelled images, and the order in which replicas get them.

use stream_executor::Result;
use stream_executor::thunk::Tensor;

use super::Shape;

/// Grey images of one size, each with its class.
#[derive(Clone, Debug)]
pub(super) struct Examples {
    /// Image after image, row after row.
    pub(super) pixels: Vec<u8>,
    pub(super) labels: Vec<u8>,
}

/// Images to learn from, and others that are held out. Neither set is empty.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(super) shape: Shape,
    pub(super) training: Examples,
    pub(super) held_out: Examples,
}

impl Dataset {
    /// The size of the images, and the number of classes.
    pub fn shape(&self) -> Shape {
        self.shape
    }
}

impl Examples {
    pub(super) fn len(&self) -> usize {
        self.labels.len()
    }

    /// The chosen images, from 0 for black to 1 for white.
    pub(super) fn images(&self, shape: Shape, chosen: &[usize]) -> Result<Tensor> {
        let size = shape.height * shape.width;
        let mut values = Vec::with_capacity(chosen.len() * size);
        for &index in chosen {
            let image = &self.pixels[index * size..][..size];
            values.extend(image.iter().map(|&pixel| f32::from(pixel) / 255.0));
        }
        Tensor::new(&[chosen.len(), shape.height, shape.width], &values)
    }

    /// A row for each chosen image, with 1 for its class and 0 for the others.
    pub(super) fn targets(&self, shape: Shape, chosen: &[usize]) -> Result<Tensor> {
        let mut values = vec![0.0f32; chosen.len() * shape.classes];
        for (row, &index) in values.chunks_mut(shape.classes).zip(chosen) {
            row[usize::from(self.labels[index])] = 1.0;
        }
        Tensor::new(&[chosen.len(), shape.classes], &values)
    }
}

/// The indices of `count` examples, epoch after epoch. Every process draws the same ones.
pub(super) fn order(count: usize, shuffle: Option<u64>) -> impl Iterator<Item = usize> {
    let mut random = shuffle.map(fastrand::Rng::with_seed);
    std::iter::repeat(()).flat_map(move |()| {
        let mut epoch = Vec::from_iter(0..count);
        random.iter_mut().for_each(|random| random.shuffle(&mut epoch));
        epoch
    })
}
