//! Reads a model's weights from safetensors files, one tensor at a time, as `f32`.

mod float;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use se_program::safetensors::{Entry, TensorFile};
use stream_executor::thunk::{self, Allocation};
use stream_executor::{DType, Error, ErrorKind};

use crate::hub::Repository;
use crate::text_file;

/// A constant is read in pieces of this many elements, so that it is never on the host twice.
const PIECE: usize = 64 << 10;

/// The tensors of one safetensors file, or of several shards.
///
/// Only the headers are held in memory, and threads may read at the same time.
#[derive(Debug)]
pub struct Checkpoint {
    source: String,
    files: Vec<Arc<TensorFile>>,
    /// Each tensor's index in `files`, and its place there.
    tensors: BTreeMap<String, (usize, Entry)>,
}

/// A tensor whose shape and element type have been checked, ready to be read.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    name: &'a str,
    file: &'a Arc<TensorFile>,
    entry: &'a Entry,
    reader: float::Reader,
}

impl Checkpoint {
    /// Opens `model.safetensors`, or the shards that `model.safetensors.index.json` lists.
    pub fn open(repository: &Repository) -> Result<Self> {
        let names = ["model.safetensors", "model.safetensors.index.json"];
        let Some(path) = repository.try_first_of(&names, &[])? else {
            for pickle in ["pytorch_model.bin", "pytorch_model.bin.index.json"] {
                ensure!(
                    !repository.contains(pickle)?,
                    "{repository} has {pickle} but no model.safetensors; convert it with\n  \
                     python -c \"import transformers as t; \
                     t.AutoModelForCausalLM.from_pretrained('{repository}').save_pretrained('out'); \
                     t.AutoTokenizer.from_pretrained('{repository}').save_pretrained('out')\"\n\
                     (for a language model; others have their own Auto class) and use the folder out"
                );
            }
            bail!("{repository} has no weights: neither {}", names.join(" nor "));
        };
        if path.ends_with(names[0]) {
            return Self::open_file(&path);
        }
        let shards = text_file::with_object(&path, |index| {
            let map = index["weight_map"].as_object().context("it has no weight_map")?;
            let shards = map.iter().map(|(tensor, shard)| {
                shard.as_str().map(str::to_owned).with_context(|| format!("{tensor} has no shard"))
            });
            shards.collect::<Result<BTreeSet<_>>>()
        })?;
        let mut checkpoint = Self::empty(&path);
        for shard in shards {
            checkpoint.add(&repository.file(&shard)?)?;
        }
        Ok(checkpoint)
    }

    /// Opens one safetensors file.
    pub fn open_file(path: &Path) -> Result<Self> {
        let mut checkpoint = Self::empty(path);
        checkpoint.add(path)?;
        Ok(checkpoint)
    }

    fn empty(source: &Path) -> Self {
        Self { source: source.display().to_string(), files: Vec::new(), tensors: BTreeMap::new() }
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let file = TensorFile::open(path).map_err(|error| match error.message() {
            cause if cause.contains("is truncated") => {
                error.with_help("delete it and fetch it again")
            }
            _ => error,
        });
        let file = file.context("cannot read the weights")?;
        for name in file.names() {
            ensure!(!self.contains(name), "{name} is in {} and in another shard", path.display());
            self.tensors.insert(name.to_owned(), (self.files.len(), file.entry(name)?.clone()));
        }
        self.files.push(Arc::new(file));
        Ok(())
    }

    /// The tensors' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Whether there is a tensor called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The shape of the tensor called `name`, if there is one.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(|(_, entry)| entry.shape())
    }

    /// The tensor `name`, which must have `shape` and hold `f32`, `f16`, `bf16` or `f64`.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor<'_>> {
        let (name, (index, entry)) = self.tensors.get_key_value(name).with_context(|| {
            let first: Vec<_> = self.names().take(3).collect();
            format!(
                "{} has no tensor {name} (its {} tensors begin with {first:?}); \
                 do the weights belong to this model?",
                self.source,
                self.tensors.len()
            )
        })?;
        let file = &self.files[*index];
        let path = file.path().display();
        ensure!(
            entry.shape() == shape,
            "{name} in {path} has shape {:?}, but the model's configuration needs {shape:?}",
            entry.shape()
        );
        let reader = entry.dtype().and_then(float::reader).with_context(|| {
            format!(
                "{name} in {path} holds {}; only F32, F16, BF16 and F64 can be read",
                entry.type_name()
            )
        })?;
        Ok(Tensor { name, file, entry, reader })
    }
}

impl Tensor<'_> {
    /// The extent of each dimension; the last is contiguous.
    pub fn shape(&self) -> &[usize] {
        self.entry.shape()
    }

    /// The number of elements, all of which the file is known to hold.
    pub fn element_count(&self) -> usize {
        self.shape().iter().product()
    }

    /// Reads all elements.
    pub fn read(&self) -> Result<Vec<f32>> {
        let mut values =
            bytemuck::try_zeroed_vec(self.element_count()).ok().with_context(|| {
                format!("no memory for the {} elements of {}", self.element_count(), self.name)
            })?;
        self.read_into(&mut values)?;
        Ok(values)
    }

    /// Reads all elements into `values`, which must have exactly that length.
    pub fn read_into(&self, values: &mut [f32]) -> Result<()> {
        let (name, count) = (self.name, self.element_count());
        ensure!(values.len() == count, "{name} has {count} elements, not {}", values.len());
        self.read_part(0, values)
    }

    /// Fills `values` with the elements from index `start` on.
    pub fn read_part(&self, start: usize, values: &mut [f32]) -> Result<()> {
        let (name, count, length) = (self.name, self.element_count(), values.len());
        ensure!(
            start.checked_add(length).is_some_and(|end| end <= count),
            "{length} elements from index {start} exceed the {count} of {name}"
        );
        (self.reader)(self.file, name, start, values).context("cannot read the weights")
    }

    /// A program's constant of the same name and shape, which is read when a device needs it.
    pub fn constant(&self) -> Allocation {
        self.constant_with(|_, _| ())
    }

    /// Like [`constant`](Self::constant), but `change` gets each piece that has been read, after the
    /// index of its first element.
    pub fn constant_with(
        &self,
        change: impl Fn(usize, &mut [f32]) + Send + Sync + 'static,
    ) -> Allocation {
        let (name, file, entry) = (self.name.to_owned(), self.file.clone(), self.entry.clone());
        let (reader, count) = (self.reader, self.element_count());
        let read = move || {
            let tensor = Tensor { name: &name, file: &file, entry: &entry, reader };
            let (mut bytes, mut piece) = (Vec::new(), vec![0.0; PIECE.min(count)]);
            bytes.try_reserve_exact(count.saturating_mul(size_of::<f32>())).map_err(|_| {
                let message = format!("no memory for the {count} elements of {name}");
                Error::new(ErrorKind::OutOfMemory, message)
            })?;
            for start in (0..count).step_by(PIECE) {
                let piece = &mut piece[..PIECE.min(count - start)];
                (tensor.read_part(start, piece))
                    .map_err(|error| Error::new(ErrorKind::Unavailable, format!("{error:#}")))?;
                change(start, piece);
                bytes.extend_from_slice(bytemuck::cast_slice(piece));
            }
            thunk::Tensor::from_bytes(DType::F32, entry.shape(), bytes)
        };
        Allocation::loaded_constant(self.name, DType::F32, self.shape(), read)
    }
}
