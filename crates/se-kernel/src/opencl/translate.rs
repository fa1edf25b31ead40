//! Portable source as OpenCL C: the order of the steps, and the calls between functions.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use se_core::{Error, Result};

use super::entry::{Entries, stars};
use super::outline::{self, Function, Item, has, name_index, own_name};
use super::print::{self, code, respelled};
use super::variables::{EXCHANGE, Variables};
use super::{PREFIX, Source, Target, words};
use crate::lex::{Token, at};
use crate::scan::preprocess::{self, Notes};
use crate::scan::syntax::{find, split};
use crate::scan::{Dialect, declarations};
use crate::{Unit, includes};

const PRELUDE: [&str; 4] = [
    include_str!("prelude/types.h"),
    include_str!("prelude/math.h"),
    include_str!("prelude/half.h"),
    include_str!("prelude/threads.h"),
];

/// Functions that OpenCL C has too, but for arguments of one type only. The prelude has CUDA's.
const MIXED: &[&str] =
    &["abs", "atan2", "copysign", "fmax", "fmin", "fmod", "hypot", "max", "min", "pow", "sincos"];

/// The prelude's functions that take `__se`, for its place [`EXCHANGE`].
const EXCHANGING: &[&str] = &[
    "__all_sync",
    "__any_sync",
    "__ballot_sync",
    "__shfl_down_sync",
    "__shfl_sync",
    "__shfl_up_sync",
    "__shfl_xor_sync",
    "__syncthreads_and",
    "__syncthreads_count",
    "__syncthreads_or",
];

/// For each of the user's functions, the places in `__se` that it and its callees use.
type Needs = HashMap<Rc<str>, BTreeSet<usize>>;

pub(super) fn run(unit: &Unit, target: Target) -> Result<Source> {
    let no_f64 = if target.f64 { "" } else { "#define __SE_NO_F64__ 1\n" };
    let program = preprocess::run(unit, Dialect::OpenCl, no_f64).ok_or_else(|| {
        let causes = "a directive is malformed, or macros or headers nest too deeply";
        Error::invalid(format!("can't preprocess {}: {causes}", unit.name()))
    })?;
    let files = &program.notes.files;
    check_directives(&program.notes)?;
    let mut items = outline::read(&words::respell(&program.tokens, target, files)?);

    let (mut variables, mut with_pointers) = (Variables::default(), HashSet::new());
    let (mut needs, mut definitions) = (Needs::new(), Vec::new());
    for item in &mut items {
        match item {
            Item::Variables(tokens) => *tokens = variables.declare(tokens, 0, false),
            Item::Other(tokens) => {
                note_types(tokens, &mut variables.type_names, &mut with_pointers)
            }
            Item::Function(function) => {
                let mut uses = variables.rewrite(function);
                let exchanges = calls(&function.body).any(|name| EXCHANGING.contains(&&**name));
                uses.extend(exchanges.then_some(EXCHANGE));
                needs.entry(function.name.text.clone()).or_default().extend(uses);
                definitions.extend((!function.body.is_empty()).then(|| function.name.text.clone()));
            }
        }
    }
    spread(&mut needs, &items);

    let declared = declarations::read(&program);
    let (entries, measured) = Default::default();
    let mut kernels =
        Entries { variables: &variables, with_pointers: &with_pointers, entries, measured };
    let mut tokens = Vec::new();
    for item in items {
        match item {
            Item::Variables(own) | Item::Other(own) => tokens.extend(own),
            Item::Function(mut function) => {
                function.body = with_calls_renamed(&function.body, &needs);
                let needs = &needs[&function.name.text];
                if !function.is_kernel {
                    let namesakes = definitions.iter().filter(|name| **name == function.name.text);
                    let is_overloaded = namesakes.count() > 1;
                    tokens.extend(helper(function, !needs.is_empty(), is_overloaded));
                } else if !function.body.is_empty() {
                    let known = declared.kernel(function.own_name()).and_then(|k| k.parameters());
                    tokens.extend(kernels.write(function, known.unwrap_or_default(), needs));
                }
            }
        }
    }
    let (measure, measures) = kernels.measure();
    tokens.extend(measure);

    let f16 = if target.f16 { "#define __SE_F16__ 1\n" } else { "" };
    let mut text = [super::preamble(unit), no_f64, f16, "#line 1 \"<prelude>\"\n"].concat();
    text.extend(PRELUDE);
    print::append(&mut text, &tokens, files);
    Ok(Source {
        text,
        options: super::options(unit, |option| option.starts_with("-cl-")),
        entries: kernels.entries,
        symbols: variables.symbols.iter().map(|symbol| symbol.name.clone()).collect(),
        measures,
    })
}

/// Reports an `#error`, or a header that is neither the user's nor one that the prelude stands for.
fn check_directives(notes: &Notes) -> Result<()> {
    let is_usual = |name: &str| includes::FILES.iter().any(|file| file.2.contains(&name));
    let missing = notes.missing.iter().filter(|(_, name)| !is_usual(name));
    let mut missing = missing.map(|(place, name)| (*place, format!("{name} was not found")));
    let Some((place, text)) = missing.next().or(notes.errors.first().cloned()) else {
        return Ok(());
    };
    Err(Error::invalid(format!("{}: error: {text}", print::place(place, &notes.files))))
}

/// Notes the types that a declaration names, and which of them are or hold pointers.
fn note_types(tokens: &[Token], all: &mut HashSet<Rc<str>>, with_pointers: &mut HashSet<Rc<str>>) {
    let tag = find(tokens, &["struct", "union"]).and_then(|key| {
        tokens[key + 1..].iter().take_while(|token| !token.is("{")).find(|token| token.is_name())
    });
    let aliases = if has(tokens, &["typedef"]) { split(tokens) } else { Vec::new() };
    let aliases = aliases.into_iter().filter_map(|alias| alias.get(name_index(alias)?));
    let holds = stars(tokens) > 0 || tokens.iter().any(|token| with_pointers.contains(&token.text));
    for name in aliases.chain(tag) {
        all.insert(name.text.clone());
        with_pointers.extend(holds.then(|| name.text.clone()));
    }
}

fn calls(body: &[Token]) -> impl Iterator<Item = &Rc<str>> {
    body.windows(2).filter(|pair| pair[1].is("(")).map(|pair| &pair[0].text)
}

/// Adds to each function's needs those of the functions that it calls.
fn spread(needs: &mut Needs, items: &[Item]) {
    let count = |needs: &Needs| needs.values().map(BTreeSet::len).sum::<usize>();
    let mut before = 0;
    while count(needs) > before {
        before = count(needs);
        for item in items {
            let Item::Function(function) = item else { continue };
            let theirs = calls(&function.body).filter_map(|name| needs.get(name));
            let theirs: Vec<_> = theirs.flatten().copied().collect();
            needs.entry(function.name.text.clone()).or_default().extend(theirs);
        }
    }
}

fn with_calls_renamed(body: &[Token], needs: &Needs) -> Vec<Token> {
    let (mut output, mut index) = (Vec::with_capacity(body.len()), 0);
    while let Some(token) = body.get(index) {
        let (name, is_call) = (&*token.text, at(body, index + 1) == "(");
        let (name, takes_places) = match needs.get(name) {
            Some(needs) if is_call => (format!("{PREFIX}{}", own_name(name)), !needs.is_empty()),
            _ if is_call && MIXED.contains(&name) => (format!("__se_{name}"), false),
            _ if is_call && EXCHANGING.contains(&name) => (name.to_owned(), true),
            _ => {
                output.push(token.clone());
                index += 1;
                continue;
            }
        };
        let first = match (takes_places, at(body, index + 2)) {
            (false, _) => "",
            (true, ")") => "__se",
            (true, _) => "__se,",
        };
        output.push(respelled(token, format!("{name}({first}")));
        index += 2;
    }
    output
}

/// The text of a function that is not a kernel.
fn helper(function: Function, takes_places: bool, is_overloaded: bool) -> Vec<Token> {
    let attribute = if is_overloaded { "__attribute__((overloadable))" } else { "" };
    let first = function.result.first().unwrap_or(&function.name);
    let mut output = vec![respelled(first, format!("static inline {attribute}"))];
    let name = respelled(&function.name, format!("{PREFIX}{}(", function.own_name()));
    output.extend(function.result.into_iter().chain([name]));
    let mut list = function.parameters;
    if takes_places || list.is_empty() {
        list.insert(0, vec![code(if takes_places { "__se_places __se" } else { "void" })]);
    }
    output.extend(list.join(&code(",")));
    output.push(code(if function.body.is_empty() { ");" } else { ")" }));
    output.extend(function.body);
    output
}
