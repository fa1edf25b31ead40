//! Whether a shell command names only things that exist. Nothing is run.

use clap::Parser;
use clap::error::ErrorKind;
use serde_json::Value;

use super::page::Page;
use crate::Task;
use crate::process::{self, in_workspace};

const SYSTEM_PROGRAMS: [&str; 3] = [".", "cd", "tar"];
/// A word that starts so is a path of the repository.
const FOLDERS: [&str; 6] = [".ci/", "ci/", "crates/", "docs/", "examples/", "xtask/"];

pub(super) struct Workspace {
    pub(super) packages: Vec<Value>,
    /// It lists the commands of `se`, and a test of `se` compares it with them.
    configuration: Page,
}

impl Workspace {
    pub(super) fn new() -> Self {
        let mut cargo = process::cargo();
        cargo.args(["metadata", "--no-deps", "--format-version", "1"]);
        let output = process::run(cargo.current_dir(in_workspace(""))).unwrap();
        let packages = output.json::<Value>().unwrap()[0]["packages"].as_array().unwrap().clone();
        Self { packages, configuration: Page::read("docs/configuration.md").unwrap() }
    }

    /// Whether one of `packages`, or any if there are none, has such a target.
    fn has_target(&self, packages: &[&str], kind: &str, name: &str) -> bool {
        let is_chosen =
            |it: &&Value| packages.is_empty() || packages.iter().any(|p| it["name"] == *p);
        let chosen = self.packages.iter().filter(is_chosen);
        let mut targets = chosen.flat_map(|package| package["targets"].as_array().unwrap());
        targets.any(|target| target["name"] == name && target["kind"][0] == kind)
    }

    /// Checks a line of a shell block.
    pub(super) fn check_line(&self, line: &str) -> Result<(), String> {
        let words = Vec::from_iter(line.split_whitespace().take_while(|word| *word != "#"));
        words.iter().try_for_each(|word| check_path(word.trim_start_matches("CHECKOUT/")))?;
        words.split(|word| ["&&", "|"].contains(word)).try_for_each(|words| self.check(words))
    }

    /// Checks a span of code, if it begins as a command or a path of ours does.
    pub(super) fn check_span(&self, span: &str) -> Result<(), String> {
        match span.split_whitespace().next() {
            Some("cargo" | "se") => self.check_line(span),
            first => first.map_or(Ok(()), check_path),
        }
    }

    fn check(&self, command: &[&str]) -> Result<(), String> {
        match command {
            [] | ["cargo", "xtask"] | ["se"] => Ok(()),
            [variable, rest @ ..] if variable.contains('=') => self.check(rest),
            ["mpirun", "-n", _, rest @ ..] | ["cargo", "xtask", "sim", "--", rest @ ..] => {
                self.check(rest)
            }
            ["cargo", "xtask", ..] => match Task::try_parse_from(&command[1..]) {
                Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                    Err(error.to_string())
                }
                _ => Ok(()),
            },
            ["cargo", arguments @ ..] => self.check_cargo(arguments),
            ["se", name, ..] => {
                let is_it = |span: &str| span.split(' ').take(2).eq(["se", name]);
                ensure(self.configuration.spans().any(is_it), "command of se", name)
            }
            [program, ..] => {
                let name = program.trim_start_matches("target/release/");
                let is_other = name.contains('/') || SYSTEM_PROGRAMS.contains(&name);
                ensure(is_other || self.has_target(&[], "bin", name), "program", name)
            }
        }
    }

    fn check_cargo(&self, arguments: &[&str]) -> Result<(), String> {
        let pairs = || arguments.windows(2).take_while(|pair| pair[0] != "--");
        let named = pairs().filter(|pair| ["-p", "--package", "add"].contains(&pair[0]));
        let packages = Vec::from_iter(named.map(|pair| pair[1]));
        for name in &packages {
            ensure(self.packages.iter().any(|package| package["name"] == *name), "package", name)?;
        }
        let targets = pairs().filter(|pair| ["--bin", "--example", "--test"].contains(&pair[0]));
        targets
            .map(|pair| (&pair[0][2..], pair[1]))
            .try_for_each(|(kind, name)| ensure(self.has_target(&packages, kind, name), kind, name))
    }
}

fn check_path(word: &str) -> Result<(), String> {
    let is_ours = FOLDERS.iter().any(|folder| word.starts_with(folder));
    ensure(!is_ours || in_workspace(word).exists(), "path", word)
}

fn ensure(exists: bool, kind: &str, name: &str) -> Result<(), String> {
    exists.then_some(()).ok_or_else(|| format!("there is no {kind} {name}"))
}
