//! What the tests share.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use se_core::{Args, Buffer, Executor, Result};
use se_thunk::{Executable, Program, RunOptions, Tensor};

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub(crate) fn host() -> Executor {
    se_host::platform().executor(0).unwrap()
}

/// Runs on `inputs`, and on zeros for other arguments. It gives every argument afterwards.
pub(crate) fn run(
    executable: &Executable,
    inputs: &[(&str, Tensor)],
    options: &RunOptions,
) -> Result<Vec<(String, Tensor)>> {
    let (program, stream) = (executable.program(), executable.executor().stream()?);
    let buffers = program.arguments().map(|it| match inputs.iter().find(|x| x.0 == it.name()) {
        Some((_, input)) => stream.upload(input.bytes()),
        None => stream.alloc(it.size_in_bytes()),
    });
    let (mut buffers, mut args) = (buffers.collect::<Result<Vec<Buffer<u8>>>>()?, Args::new());
    buffers.iter_mut().for_each(|buffer| _ = args.write(buffer));
    executable.run_with(&stream, &args, options)?;
    stream.wait()?;
    let tensors = program.arguments().zip(&buffers).map(|(it, buffer)| {
        Ok((
            it.name().into(),
            Tensor::from_bytes(it.dtype(), it.shape(), stream.download(buffer)?)?,
        ))
    });
    tensors.collect()
}

/// Every field of every thunk and allocation, and every byte of every constant, is the same.
#[track_caller]
pub(crate) fn assert_same(one: &Program, other: &Program) {
    let describe = |program: &Program| -> Vec<_> {
        let allocations = program
            .allocations()
            .iter()
            .map(|it| format!("{it:?} {:?}", it.contents().map(|it| it.bytes().to_vec()).ok()));
        allocations.chain(program.thunks().iter().map(|it| format!("{it:?}"))).collect()
    };
    let (one, other) = (describe(one), describe(other));
    assert_eq!(one.len(), other.len());
    one.iter().zip(&other).for_each(|(one, other)| assert_eq!(one, other));
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err().to_string();
    words.iter().for_each(|word| assert!(error.contains(word), "expected {word:?} in: {error}"));
}
