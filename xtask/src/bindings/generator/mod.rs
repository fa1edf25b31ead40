//! Generates each library's bindings, then checks what is on disk against every release.

mod emit;
mod libraries;
mod model;
mod parse;
mod probe;
mod published;
mod releases;
mod verify;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::Options;
use crate::process::in_workspace;
use libraries::{LIBRARIES, Library};
use model::Declarations;
use releases::Installed;

pub(crate) fn run(options: &Options) -> Result<()> {
    let libclang = releases::in_vendor("libclang/clang/native");
    if env::var_os("LIBCLANG_PATH").is_none() && libclang.is_dir() {
        // SAFETY: this program has no other thread.
        unsafe { env::set_var("LIBCLANG_PATH", libclang) };
    }
    let mut problems = Vec::new();
    let mut checked = 0;
    for module in &options.modules {
        ensure!(Library::named(module).is_some(), "no library's module is called {module}");
    }
    let named = |library: &Library| options.modules.iter().any(|it| it == library.module());
    for library in LIBRARIES.iter().filter(|it| options.modules.is_empty() || named(it)) {
        let releases = releases::select(library, options)?;
        let mut facts = None;
        for release in &releases {
            let theirs = parse::header(library, &release.includes)?;
            // Another toolkit declares more or less, which doesn't make ours stale.
            if release.is_source && !(options.check && options.toolkit.is_some()) {
                problems.extend(generate(library, release, &theirs, options.check)?);
            }
            let ours = on_disk(library)?;
            let facts = match &facts {
                Some(facts) => facts,
                None => facts.insert(probe::measure(library, &ours)?),
            };
            problems.extend(verify::release(library, release, &ours, facts, &theirs)?);
            checked += 1;
        }
        if options.toolkit.is_none() && !releases.iter().any(|release| release.is_source) {
            let source = library.releases[0].name;
            println!("{}: NOT generated again, since {source} needs --moving", library.name);
        }
    }
    ensure!(checked > 0, "the toolkit's `include` folder has none of the headers that we bind");
    for (path, text) in published::lists()? {
        problems.extend(store(&path, &text, options.check)?);
    }
    ensure!(problems.is_empty(), "the bindings are wrong:\n  {}", problems.join("\n  "));
    Ok(())
}

/// Writes `library`'s files or, with `check`, names those that are stale.
fn generate(
    library: &Library,
    release: &Installed,
    declared: &Declarations,
    check: bool,
) -> Result<Vec<String>> {
    for name in library.functions.split_whitespace() {
        let (header, release) = (library.header, &release.name);
        ensure!(declared.function(name).is_some(), "{header} of {release} has no {name}");
    }
    let bases = bases_on_disk(library)?;
    let folder = in_workspace(library.folder);
    let types = emit::types(library, &release.name, declared, &bases);
    let functions = emit::functions(library, &release.name, declared);
    let types = store(&folder.join("types.rs"), &types, check)?;
    let functions = store(&folder.join("functions.rs"), &functions, check)?;
    Ok(types.into_iter().chain(functions).collect())
}

fn store(path: &Path, text: &str, check: bool) -> Result<Option<String>> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(None);
    }
    if check {
        return Ok(Some(format!("{} is stale: run `cargo xtask bindings`", path.display())));
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(None)
}

/// The module and the declarations of each of `library`'s bases.
fn bases_on_disk(library: &Library) -> Result<Vec<(&'static str, Declarations)>> {
    library.bases().map(|base| Ok((base.module(), on_disk(base)?))).collect()
}

/// What `library`'s generated files declare.
fn on_disk(library: &Library) -> Result<Declarations> {
    let read = |file| {
        let path = in_workspace(library.folder).join(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let mut ours = parse::rust(&read("types.rs")?)?;
    let functions = read("functions.rs")?.replace(emit::FUNCTIONS, "extern \"C\"");
    ours.functions = parse::rust(&functions)?.functions;
    Ok(ours)
}
