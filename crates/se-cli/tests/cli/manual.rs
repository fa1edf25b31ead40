//! The manual's blocks that are not Rust, and its table of commands.

use std::fs;
use std::path::PathBuf;

use crate::support::{output_of, se, succeeds};

fn in_workspace(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

/// The blocks of a page that open with `fence`. There is at least one.
fn blocks<'a>(page: &'a str, fence: &str) -> Vec<&'a str> {
    let starts = page.split(fence).skip(1).filter_map(|rest| rest.strip_prefix('\n'));
    let blocks = Vec::from_iter(starts.map(|rest| rest.split_once("```").unwrap().0));
    assert!(!blocks.is_empty(), "there is no {fence}");
    blocks
}

const PROGRAM_FILES: &str = include_str!("../../../../docs/program-files.md");

#[test]
fn its_program_is_the_example_file() {
    let file = fs::read_to_string(in_workspace("examples/programs/layer.json")).unwrap();
    assert_eq!(blocks(PROGRAM_FILES, "```json"), [file]);
}

#[test]
fn its_sessions_print_what_it_shows() {
    for session in blocks(PROGRAM_FILES, "```console") {
        let (folder, rest) = session.strip_prefix("$ cd ").unwrap().split_once('\n').unwrap();
        let (command, shown) = rest.strip_prefix("$ se ").unwrap().split_once('\n').unwrap();
        let arguments = command.split(" #").next().unwrap();
        assert_eq!(output_of(se(arguments, &[]).current_dir(in_workspace(folder))), shown);
    }
}

#[test]
fn its_table_has_just_the_commands_that_there_are() {
    let help = succeeds("--help", &[]);
    let lines = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    let commands = lines.filter_map(|line| line.split_whitespace().next());
    let rows = include_str!("../../../../docs/configuration.md").split("\n| `se ").skip(1);
    let listed = Vec::from_iter(rows.filter_map(|row| row.split([' ', '`']).next()));
    assert_eq!(listed, Vec::from_iter(commands.filter(|name| *name != "help")));
}

#[cfg(target_os = "linux")]
#[test]
fn its_c_target_computes_and_can_fail_a_run() -> stream_executor::Result<()> {
    use stream_executor::prelude::*;
    use stream_executor::thunk::InitOptions;
    use stream_executor::thunk::custom::{CustomTarget, ForeignTarget};

    let folder = tempfile::tempdir().unwrap();
    let source = blocks(include_str!("../../../../docs/programs.md"), "```c").concat();
    fs::write(folder.path().join("halve.c"), source).unwrap();
    let mut compiler = std::process::Command::new("cc");
    output_of(compiler.args(["-shared", "-fPIC", "halve.c", "-ohalve.so"]).current_dir(&folder));
    // SAFETY: the library has no initializer, its function has that type, and it stays open.
    let halve = unsafe {
        let library = libloading::Library::new(folder.path().join("halve.so")).unwrap();
        *Box::leak(Box::new(library)).get::<ForeignTarget>(b"halve").unwrap()
    };
    CustomTarget::foreign(halve).register("halve", Some("host"))?;

    let mut program = ProgramBuilder::new();
    let (x, y) = (program.parameter("x", DType::I32, &[]), program.result("y", DType::I32, &[]));
    program.push(kinds::CustomCall::new("halve", vec![x], vec![y]));
    let (program, host) = (program.build()?, stream_executor::open("host")?);
    // SAFETY: the target reads one `int`, and writes one.
    let executable = unsafe { program.initialize_unchecked(&host, &InitOptions::new())? };
    let run = |x: i32| {
        let stream = host.stream()?;
        let (x, mut y) = (stream.upload(&[x])?, stream.alloc::<i32>(1)?);
        executable.run(&stream, Args::new().read(&x).write(&mut y))?;
        stream.download(&y)
    };
    assert_eq!(run(42)?, [21]);
    assert!(run(7).unwrap_err().to_string().contains("it is odd"));
    Ok(())
}
