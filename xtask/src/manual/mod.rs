//! Tests that the README and the pages under `docs` agree with each other, and with the code.

mod commands;
mod page;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use clap::CommandFactory;

use crate::Task;
use crate::process::in_workspace;
use commands::Workspace;
use page::Page;

static WORKSPACE: LazyLock<Workspace> = LazyLock::new(Workspace::new);
/// The text of every Rust file under `crates`.
static SOURCES: LazyLock<Vec<String>> = LazyLock::new(|| sources(&in_workspace("crates")));

fn sources(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => {
            vec![fs::read_to_string(path).unwrap()]
        }
        Err(_) => Vec::new(),
    }
}

fn dead_links(page: &Page) -> Vec<String> {
    let is_alive = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = Path::new(&page.path).with_file_name(file).display().to_string();
        match (file, anchor) {
            ("", _) => page.has_anchor(anchor),
            (_, "") => in_workspace(&path).exists(),
            _ => Page::read(&path).is_some_and(|other| other.has_anchor(anchor)),
        }
    };
    let dead = page.links().filter(|link| !link.contains("://") && !is_alive(link));
    dead.map(|link| format!("the link to {link} is dead")).collect()
}

fn untested_blocks(page: &Page) -> Vec<String> {
    let is_read_with = |mark: &str| {
        let ending = format!("/{}\")", page.path);
        SOURCES.iter().any(|source| source.contains(&ending) && source.contains(mark))
    };
    let untested = page.blocks.iter().filter(|block| match block.language() {
        "sh" | "text" => false,
        "rust" => {
            let doctest = format!("#[doc = include_str!(\"../../../{}\")]", page.path);
            block.info.contains("ignore") || !is_read_with(&doctest)
        }
        language => language.is_empty() || !is_read_with(&format!("\"```{language}\"")),
    });
    untested.map(|block| format!("no test covers its block ```{}", block.info)).collect()
}

fn unknown_names(page: &Page) -> Vec<String> {
    let lines = page.blocks.iter().flat_map(|block| {
        block.text.lines().filter_map(|line| match block.language() {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        })
    });
    let spans = page.spans().map(|span| WORKSPACE.check_span(span));
    lines.map(|line| WORKSPACE.check_line(line)).chain(spans).filter_map(Result::err).collect()
}

fn faults(page: &Page) -> Vec<String> {
    [dead_links(page), untested_blocks(page), unknown_names(page)].concat()
}

#[test]
fn links_lead_somewhere_blocks_are_tested_and_commands_exist() {
    let mut all = Vec::new();
    for page in Page::all() {
        all.extend(faults(&page).iter().map(|fault| format!("{}: {fault}", page.path)));
    }
    assert!(all.is_empty(), "\n{}", all.join("\n"));
}

#[test]
fn each_kind_of_fault_is_found() {
    for (text, fault) in [
        ("[a](nowhere.md)", "nowhere.md is dead"),
        ("[a](../README.md#nowhere)", "#nowhere is dead"),
        ("# `se run`, again\n[a](#se-run-again) [b](#se-run)", "#se-run is dead"),
        ("```rust\n```", "```rust"),
        ("```json\n```", "```json"),
        ("```\n```", "no test covers"),
        ("```sh\nci/vendor && ci/nothing\n```", "no path ci/nothing"),
        ("```sh\nA=1 mpirun -n 2 nothing\n```", "no program nothing"),
        ("```sh\ncargo xtask bench --nothing\n```", "--nothing"),
        ("```sh\ncargo xtask sim -- se nothing\n```", "no command of se nothing"),
        ("`cargo test -p nothing`", "no package nothing"),
        ("`cargo run -p se-core\n--bin se`", "no bin se"),
    ] {
        let found = faults(&Page::new("docs/unknown.md", text));
        assert!(found.len() == 1 && found[0].contains(fault), "{text}: {found:?}");
    }
    assert_eq!(faults(&Page::new("README.md", "```rust\n```\n```rust,ignore\n```")).len(), 1);
}

#[test]
fn the_readme_has_every_page_in_its_table() {
    let pages = Page::all();
    let table = Page::new("README.md", pages[0].prose.split_once("## Documentation").unwrap().1);
    for page in &pages[1..] {
        assert!(table.links().any(|link| link == page.path), "it lacks {}", page.path);
    }
}

/// Each name begins a span of code on one of the pages.
#[track_caller]
fn assert_lists(pages: &[&str], names: impl IntoIterator<Item = impl AsRef<str>>) {
    let read = Vec::from_iter(pages.iter().map(|it| Page::read(&format!("docs/{it}.md")).unwrap()));
    let spans = || read.iter().flat_map(Page::spans).filter_map(|it| it.split([' ', '=']).next());
    let names = Vec::from_iter(names.into_iter().map(|name| name.as_ref().to_owned()));
    let missing = Vec::from_iter(names.iter().filter(|name| spans().all(|span| span != *name)));
    assert!(!names.is_empty() && missing.is_empty(), "{missing:?} should be in {pages:?}");
}

/// The names in `text` that follow `before` and begin with `prefix`.
fn names<'a>(text: &'a str, before: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_end = |c: char| !c.is_alphanumeric() && c != '_';
    let names = text.split(before).skip(1).filter_map(move |rest| rest.split(is_end).next());
    names.filter(move |name| name.starts_with(prefix))
}

#[test]
fn the_tables_have_every_crate_feature_option_script_and_task() {
    let crates = WORKSPACE.packages.iter().filter_map(|package| package["name"].as_str());
    assert_lists(&["architecture"], crates.filter(|name| *name != "xtask"));

    let umbrella = WORKSPACE.packages.iter().find(|package| package["name"] == "stream-executor");
    let features = umbrella.unwrap()["features"].as_object().unwrap().keys();
    assert_lists(&["configuration"], features.filter(|name| *name != "default"));
    let options = sources(&in_workspace("crates/se-core/src/device/options.rs")).concat();
    assert_lists(&["configuration"], names(&options, "pub fn ", "with_"));

    let scripts = fs::read_dir(in_workspace("ci")).unwrap().map(|file| file.unwrap().file_name());
    let scripts = scripts.filter(|name| name != "common" && name != "gpu-run");
    assert_lists(&["contributing"], scripts.map(|name| format!("ci/{}", name.display())));
    assert_lists(&["contributing"], Task::command().get_subcommands().map(|it| it.get_name()));
}

#[test]
fn the_tables_have_every_variable_of_a_published_crate() {
    let published = WORKSPACE.packages.iter().filter(|package| package["publish"].is_null());
    let manifests = published.filter_map(|package| package["manifest_path"].as_str());
    let code =
        String::from_iter(manifests.flat_map(|it| sources(&Path::new(it).with_file_name("src"))));
    // Other strings that begin so are macros of the kernels' prelude.
    let reads = ["&str = \"", "var(\"", "var_os(\"", "path(\""];
    let variables = reads.into_iter().flat_map(|before| names(&code, before, "SE_"));
    assert_lists(&["configuration", "bindings"], variables);
}
