//! Finding a program's parameters, state and infeed items in the files that are given for them.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use se_program::safetensors::TensorFile;
use se_program::{conform, npy};
use stream_executor::thunk::{Allocation, Program, Role, Tensor};

/// A tensor for each of the program's arguments, but for its results.
pub(super) fn read(program: &Program, inputs: &[PathBuf]) -> Result<Vec<Option<Tensor>>> {
    let is_input = |allocation: &&Allocation| allocation.role() != Role::Result;
    let names: Vec<_> = program.arguments().filter(is_input).map(Allocation::name).collect();
    let (mut named, mut files) = (HashMap::new(), Vec::new());
    for input in inputs {
        let pair = input.to_str().and_then(|text| text.split_once('=')).filter(|_| !input.exists());
        if let Some((name, path)) = pair {
            ensure!(names.contains(&name), "the program has no input {name:?}; it takes {names:?}");
            ensure!(named.insert(name, Path::new(path)).is_none(), "{name:?} is given twice");
        } else if is_npy(input) {
            let (name, path) = (if let [one] = names[..] { one } else { "NAME" }, input.display());
            bail!("a .npy file has no name in it; use --input {name}={path}");
        } else {
            files.push(TensorFile::open(input)?);
        }
    }
    let read = |allocation: &Allocation| {
        let tensor = match named.get(allocation.name()) {
            _ if !is_input(&allocation) => return Ok(None),
            Some(path) => read_named(allocation, path),
            None => read_shared(allocation, &files),
        };
        tensor.map(Some).with_context(|| format!("{allocation:?}"))
    };
    program.arguments().map(read).collect()
}

/// It leaves a pipe unread, and takes it for `.npy`, since safetensors must be a regular file.
fn is_npy(path: &Path) -> bool {
    let mut start = [0; npy::MAGIC.len()];
    match path.metadata() {
        Ok(metadata) if !metadata.is_file() => !metadata.is_dir(),
        _ => {
            File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && start == npy::MAGIC
        }
    }
}

fn read_named(allocation: &Allocation, path: &Path) -> Result<Tensor> {
    let (dtype, shape) = (allocation.dtype(), allocation.shape());
    if is_npy(path) || path.extension().is_some_and(|extension| extension == "npy") {
        return conform(npy::load(path)?, dtype, shape).with_context(|| path.display().to_string());
    }
    let file = TensorFile::open(path)?;
    let only = file.names().next().filter(|_| file.names().len() == 1);
    Ok(file.read_as(only.unwrap_or(allocation.name()), dtype, shape)?)
}

fn read_shared(allocation: &Allocation, files: &[TensorFile]) -> Result<Tensor> {
    let name = allocation.name();
    let holders: Vec<_> = files.iter().filter(|file| file.entry(name).is_ok()).collect();
    match holders[..] {
        [file] => Ok(file.read_as(name, allocation.dtype(), allocation.shape())?),
        [one, other, ..] => {
            let (one, other) = (one.path().display(), other.path().display());
            bail!("it is in both {one} and {other}; choose with --input {name}=FILE")
        }
        [] if files.is_empty() => bail!("no input has it; give it with --input {name}=FILE"),
        [] => {
            let count: usize = files.iter().map(|file| file.names().len()).sum();
            let found: Vec<_> = files.iter().flat_map(TensorFile::names).take(8).collect();
            let more = if count > found.len() { " and more" } else { "" };
            bail!("no input has it, only {found:?}{more}; give it with --input {name}=FILE")
        }
    }
}

/// The infeed's items. A file has the tensors of an item in the order of their names, each with a
/// first dimension that counts the items.
pub(super) fn read_items(paths: &[PathBuf]) -> Result<Vec<Vec<Tensor>>> {
    let mut items = Vec::new();
    for path in paths {
        let stacks = if is_npy(path) {
            vec![npy::load(path)?]
        } else {
            let file = TensorFile::open(path)?;
            file.names().map(|name| file.read(name)).collect::<Result<_, _>>()?
        };
        let count = stacks.first().and_then(|stack| stack.shape().first());
        let is_shared = |count: &&usize| stacks.iter().all(|it| it.shape().first() == Some(count));
        let Some(&count) = count.filter(is_shared) else {
            let path = path.display();
            bail!("{path} has {stacks:?}, but needs one first dimension that counts the items");
        };
        let bytes: usize = stacks.iter().map(|stack| stack.bytes().len()).sum();
        ensure!(count <= bytes, "the {count} items of {} are empty", path.display());
        for index in 0..count {
            let cut = |stack: &Tensor| {
                let size = stack.bytes().len() / count;
                let bytes = stack.bytes()[index * size..][..size].to_vec();
                Tensor::from_bytes(stack.dtype(), &stack.shape()[1..], bytes)
            };
            items.push(stacks.iter().map(cut).collect::<Result<_, _>>()?);
        }
    }
    Ok(items)
}
