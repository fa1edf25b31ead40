//! Running `se` on a machine that the test describes, whatever the real one has.

use std::process::{Command, Output};

use serde_json::Value;

pub(crate) const SE: &str = env!("CARGO_BIN_EXE_se");

/// Filters for `se check` that reach the core, programs and each library. se-conformance and
/// se-gpu-tests run the whole suite on the same devices, which takes minutes.
pub(crate) const SOME_CASES: &str = "platform:: copy:: fill:: buffer:: stream:: order:: launch:: \
    failure:: checking:: thunk:: communicator:: blas:: solver:: fft::columns philox:: pooling::";

/// Takes away each of the caller's settings that `command` does not set itself.
pub(crate) fn isolate(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        let is_ours = name.to_str().is_some_and(|name| name.starts_with("SE_"));
        // The machine may have no other compiler.
        if is_ours && name != "SE_HOST_CXX" && command.get_envs().all(|(set, _)| set != name) {
            command.env_remove(name);
        }
    }
    // Kernels come from the caches that the other tests fill: compiling them all takes minutes.
    command.env_remove("RUST_LOG")
}

/// `se` with no vendor's library in reach, unless `variables` name a folder of them.
pub(crate) fn se(args: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = Command::new(SE);
    isolate(&mut command).env("SE_LIBRARY_PATH", "").envs(variables.iter().copied());
    command.args(args.split_whitespace());
    command
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

/// The standard output of a command that succeeds with no complaint.
#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success() && stderr.is_empty(), "{}\n{}", text(&stdout), text(&stderr));
    text(&stdout)
}

#[track_caller]
pub(crate) fn succeeds(args: &str, variables: &[(&str, &str)]) -> String {
    output_of(&mut se(args, variables))
}

/// Checks that the error has each of `words`, and gives the standard output.
#[track_caller]
pub(crate) fn fails(args: &str, variables: &[(&str, &str)], words: &[&str]) -> String {
    let Output { status, stdout, stderr } = se(args, variables).output().unwrap();
    let error = text(&stderr);
    assert_eq!(status.code(), Some(1), "se {args}: {error}");
    assert!(error.starts_with("error: "), "{error}");
    assert_has(&error, words);
    text(&stdout)
}

#[track_caller]
pub(crate) fn assert_has(text: &impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "expected {word:?} in:\n{text}");
    }
}

pub(crate) fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The platform with this name in the JSON of `se devices` or `se doctor`.
pub(crate) fn platform<'a>(listing: &'a Value, name: &str) -> &'a Value {
    listing["platforms"].as_array().unwrap().iter().find(|p| p["name"] == name).unwrap()
}

/// One field of each object in an array.
pub(crate) fn column(objects: &Value, field: &str) -> Vec<Value> {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}
