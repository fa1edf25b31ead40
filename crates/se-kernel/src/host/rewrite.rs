//! Rewriting the two parts of CUDA C that no macro can turn into C++: declarations of shared
//! memory, and launch bounds. Every token stays on its line.

use std::ops::Range;

use crate::lex::{self, Token, at};

/// Replacements of ranges of the text, which don't overlap.
type Edits = Vec<(Range<usize>, String)>;

/// `source`, which has been preprocessed, in terms of the prelude.
pub(super) fn for_host(source: &str, checks: bool) -> String {
    let code = lex::lines(source).into_iter().filter(|line| !line[0].is("#"));
    let tokens: Vec<_> = code.flatten().collect();
    let mut edits = Edits::new();
    // The open braces, other than those of namespaces and linkage blocks.
    let mut depth = 0usize;
    for (index, token) in tokens.iter().enumerate() {
        match &*token.text {
            "{" if depth > 0 || !opens_namespace(&tokens[..index]) => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            "__shared__" => _ = shared(&tokens, index, depth > 0, checks, &mut edits),
            "__launch_bounds__" => _ = launch_bounds(&tokens[index + 1..], &mut edits),
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut text, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        // Only a malformed declaration overlaps another, and the compiler will report it.
        if let Some(between) = source.get(copied..range.start) {
            text.extend([between, &replacement]);
            copied = range.end;
        }
    }
    text + &source[copied..]
}

/// The statement or declaration that `tokens` end within starts at this index.
fn statement_start(tokens: &[Token]) -> usize {
    let boundary = |token: &Token| matches!(&*token.text, ";" | "{" | "}");
    tokens.iter().rposition(boundary).map_or(0, |index| index + 1)
}

fn opens_namespace(before: &[Token]) -> bool {
    let head = &before[statement_start(before)..];
    head.iter().any(|token| token.is("namespace")) || head.len() == 2 && head[0].is("extern")
}

/// The indices of the tokens that are in no brackets, opening ones included. With `angles`, `<` and
/// `>` are brackets too wherever they are in no others.
fn outermost(tokens: &[Token], angles: bool) -> impl Iterator<Item = usize> {
    let (mut depth, mut angle) = (0, 0);
    (0..tokens.len()).filter(move |&index| {
        let outside = depth == 0 && angle == 0;
        match at(tokens, index) {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "<" if angles && depth == 0 => angle += 1,
            ">" if angle > 0 && depth == 0 => angle -= 1,
            _ => {}
        }
        outside
    })
}

fn before(token: &Token) -> Range<usize> {
    token.span.start..token.span.start
}

fn after(token: &Token) -> Range<usize> {
    token.span.end..token.span.end
}

/// Makes static shared memory thread-local and notes its size, and makes each `extern` array a
/// reference to the dynamic shared memory.
///
/// `checks` watch every access to thread-local storage, so the reference is kept out of that, or else
/// made known to them.
fn shared(
    tokens: &[Token],
    keyword: usize,
    is_local: bool,
    checks: bool,
    edits: &mut Edits,
) -> Option<()> {
    let start = statement_start(&tokens[..keyword]);
    let (tokens, keyword) = (&tokens[start..], keyword - start);
    let end = outermost(tokens, false).find(|&index| tokens[index].is(";"))?;
    let outer: Vec<_> = outermost(&tokens[..=end], true).collect();
    let find = |word| outer.iter().copied().find(|&index| tokens[index].is(word));

    let external = find("extern");
    let storage = if find("static").is_some() { "thread_local" } else { "static thread_local" };
    let storage = if checks && is_local && external.is_some() { "" } else { storage };
    edits.push((tokens[keyword].span.clone(), storage.to_owned()));
    edits.extend(external.map(|index| (tokens[index].span.clone(), String::new())));

    // C++ ignores an `alignas` among the specifiers, but honours one after the name.
    let mut alignment = String::new();
    if let Some(first) = find("alignas") {
        let next = outer.iter().copied().find(|&index| index > first + 1)?;
        alignment = lex::spell(&tokens[first..next]);
        edits.extend(tokens[first..next].iter().map(|token| (token.span.clone(), String::new())));
    }

    let mut name = None;
    for &index in outer.iter().filter(|&&index| index > keyword) {
        let token = &tokens[index];
        if token.is_name() && !matches!(at(tokens, index + 1), "(" | "{") {
            name = Some(token);
        } else if let ("," | ";", Some(name)) = (&*token.text, name) {
            let text = &name.text;
            if external.is_some() {
                edits.push((name.span.clone(), format!("(&{text})")));
                edits.push((before(token), format!(" = SE_DYNAMIC_SHARED({text})")));
                let note = format!(" SE_NOTE_OUTER_DYNAMIC({text}, {})", start + index);
                edits.extend((checks && !is_local).then(|| (after(&tokens[end]), note)));
            } else {
                let note = if is_local { "SE_NOTE_SHARED" } else { "SE_NOTE_OUTER_SHARED" };
                let number = start + index;
                edits.push((after(name), format!(" {alignment}")));
                edits.push((after(&tokens[end]), format!(" {note}({text}, {number})")));
            }
        }
    }
    Some(())
}

/// Notes the bounds that `tokens` begin with in the body of their function, if it has one.
fn launch_bounds(tokens: &[Token], edits: &mut Edits) -> Option<()> {
    let arguments = tokens.get(1..outermost(tokens, false).nth(1)? - 1)?;
    let end = outermost(tokens, false).find(|&index| matches!(at(tokens, index), "{" | ";"))?;
    let note = format!(" SE_NOTE_BOUNDS({})", lex::spell(arguments));
    edits.extend(tokens[end].is("{").then(|| (after(&tokens[end]), note)));
    Some(())
}
