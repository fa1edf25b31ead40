//! Brackets, lists and attributes in C++ tokens.

use super::types::is_keyword;
use crate::lex::{Token, at};

/// Words that take a parenthesized operand and say nothing about a type's size or constness.
const ATTRIBUTES: &[&str] = &[
    "_Pragma",
    "__align__",
    "__attribute__",
    "__block_size__",
    "__cluster_dims__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
    "alignas",
];

/// The index after the bracket that closes the one at `start`, or after `start` if it is none.
pub(crate) fn group_end(tokens: &[Token], start: usize) -> usize {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(start) {
        match &*token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            return index + 1;
        }
    }
    tokens.len().max(start + 1)
}

/// The index after the `>` that closes the `<` at `start`.
pub(crate) fn angle_end(tokens: &[Token], start: usize) -> Option<usize> {
    let (mut index, mut depth) = (start, 0);
    loop {
        match &*tokens.get(index)?.text {
            // After a number or a parenthesis, `<` compares.
            "<" if index == start || tokens[index - 1].is_name() => depth += 1,
            ">" if depth == 1 => return Some(index + 1),
            ">" => depth -= 1,
            ";" | "{" => return None,
            _ => {}
        }
        index = group_end(tokens, index);
    }
}

/// The indices of the tokens that are in no bracket and no list of template arguments.
pub(crate) fn top_level(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let next = |&index: &usize| {
        let opens = index > 0 && at(tokens, index) == "<" && tokens[index - 1].is_name();
        let end = opens.then(|| angle_end(tokens, index)).flatten();
        Some(end.unwrap_or_else(|| group_end(tokens, index)))
    };
    std::iter::successors(Some(0), next).take_while(|&index| index < tokens.len())
}

/// The first of `texts` at the top level.
pub(crate) fn find(tokens: &[Token], texts: &[&str]) -> Option<usize> {
    top_level(tokens).find(|&index| texts.contains(&at(tokens, index)))
}

/// The items of a list.
pub(crate) fn split(tokens: &[Token]) -> Vec<&[Token]> {
    let commas = top_level(tokens).filter(|&index| tokens[index].is(","));
    let ends = commas.chain((!tokens.is_empty()).then_some(tokens.len()));
    ends.scan(0, |start, end| Some(&tokens[std::mem::replace(start, end + 1)..end])).collect()
}

/// A declaration without its initializer or default value.
pub(crate) fn before_value(tokens: &[Token]) -> &[Token] {
    &tokens[..find(tokens, &["="]).unwrap_or(tokens.len())]
}

/// `tokens` without attributes. One that can change a type makes the next token unsure.
pub(crate) fn without_attributes(tokens: &[Token]) -> Vec<Token> {
    let (mut kept, mut index, mut doubt) = (Vec::new(), 0, false);
    while let Some(token) = tokens.get(index) {
        let start = index;
        if ATTRIBUTES.contains(&&*token.text) && at(tokens, index + 1) == "(" {
            index = group_end(tokens, index + 1);
        } else if token.is("[") && at(tokens, index + 1) == "[" {
            index = group_end(tokens, index);
        } else {
            let unsure = std::mem::take(&mut doubt) || token.unsure;
            kept.push(Token { unsure, ..token.clone() });
            index += 1;
            continue;
        }
        let changes_type = |token: &Token| token.text.contains("vector") || token.is("mode");
        doubt |= tokens[start..index].iter().any(changes_type);
    }
    kept
}

/// The length of the first declaration, and whether it ends in a function's body.
pub(crate) fn extent(tokens: &[Token]) -> (usize, bool) {
    let (mut is_function, mut has_value) = (false, false);
    for index in top_level(tokens) {
        match at(tokens, index) {
            ";" => return (index + 1, false),
            "}" => return (index.max(1), false),
            "{" if is_function => return (group_end(tokens, index), true),
            "(" | "operator" => is_function |= !has_value,
            "=" => has_value = true,
            _ => {}
        }
    }
    (tokens.len(), false)
}

/// The last name before the brackets or the value of a declarator.
pub(crate) fn declared_name(tokens: &[Token]) -> Option<&str> {
    let end = find(tokens, &["[", "=", ";", "("]).unwrap_or(tokens.len());
    if at(tokens, end) == "(" {
        return Some(at(tokens, end + 2)).filter(|_| at(tokens, end + 1) == "*");
    }
    let last = top_level(&tokens[..end]).filter(|&index| tokens[index].is_name()).last()?;
    Some(at(tokens, last)).filter(|name| !is_keyword(name))
}
