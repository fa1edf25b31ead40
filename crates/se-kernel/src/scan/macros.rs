//! Macro definitions, and their expansion.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::syntax::group_end;
use crate::lex::{self, Token, at};

/// Bounds on the work that expansion does, which can be exponential in the source's length.
const MAX_TOKENS: usize = 1 << 22;
const MAX_DEPTH: usize = 100;

struct Macro {
    parameters: Option<Vec<Rc<str>>>,
    is_variadic: bool,
    body: Vec<Token>,
}

enum Item {
    Token(Token),
    /// Where the expansion of the innermost macro ends.
    End,
}

#[derive(Default)]
pub(super) struct Macros {
    defined: HashMap<Rc<str>, Rc<Macro>>,
    /// Names whose meaning depends on a condition that is unsure.
    pub(super) doubtful: HashSet<Rc<str>>,
    /// The macros that are being expanded, innermost last.
    active: Vec<Rc<str>>,
    depth: usize,
    produced: usize,
}

impl Macros {
    pub(super) fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub(super) fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    /// Defines the macro that `tokens`, which follow `#define`, describe.
    pub(super) fn define(&mut self, tokens: &[Token]) {
        let Some((name, mut body)) = tokens.split_first() else { return };
        let (mut parameters, mut is_variadic) = (None, false);
        if body.first().is_some_and(|token| token.is("(") && !token.after_space) {
            let list;
            (list, body) = body.split_at(group_end(body, 0));
            let names = list.iter().filter(|token| token.is_name());
            let mut names: Vec<_> = names.map(|token| token.text.clone()).collect();
            if let Some(dots) = list.iter().position(|token| token.is("...")) {
                is_variadic = true;
                names.extend((!list[dots - 1].is_name()).then(|| "__VA_ARGS__".into()));
            }
            parameters = Some(names);
        }
        let definition = Macro { parameters, is_variadic, body: body.to_vec() };
        self.defined.insert(name.text.clone(), Rc::new(definition));
    }

    /// `tokens` with every macro expanded, or nothing if that is beyond the bounds.
    pub(super) fn expand(&mut self, tokens: Vec<Token>) -> Option<Vec<Token>> {
        self.depth += 1;
        self.produced += tokens.len();
        let mut input: Vec<_> = tokens.into_iter().rev().map(Item::Token).collect();
        let mut output = Vec::new();
        // Doubt passes to the next token, since a doubtful macro may expand to nothing.
        let mut doubt = false;
        while let Some(mut token) = self.next(&mut input) {
            if self.depth > MAX_DEPTH || self.produced > MAX_TOKENS {
                return None;
            }
            token.unsure |= std::mem::take(&mut doubt) || self.doubtful.contains(&token.text);
            let is_called = || {
                let next = input.iter().rev().find(|item| matches!(item, Item::Token(_)));
                matches!(next, Some(Item::Token(next)) if next.is("("))
            };
            let definition = self.defined.get(&token.text).filter(|_| !token.spent);
            let Some(definition) = definition.filter(|d| d.parameters.is_none() || is_called())
            else {
                output.push(token);
                continue;
            };
            let definition = definition.clone();
            let arguments = self.arguments(&definition, &mut input);
            let mut body = self.substitute(&definition, &definition.body, &arguments)?;
            doubt = token.unsure;
            for made in &mut body {
                (made.unsure, made.place) = (made.unsure || doubt, token.place);
            }
            if let Some(first) = body.first_mut() {
                first.after_space = token.after_space;
            }
            self.produced += body.len() + self.active.len();
            self.active.push(token.text);
            input.push(Item::End);
            input.extend(body.into_iter().rev().map(Item::Token));
        }
        if doubt {
            output.push(doubt_marker());
        }
        self.depth -= 1;
        Some(output)
    }

    fn next(&mut self, input: &mut Vec<Item>) -> Option<Token> {
        loop {
            match input.pop()? {
                Item::End => _ = self.active.pop(),
                Item::Token(mut token) => {
                    token.spent |= self.active.contains(&token.text);
                    return Some(token);
                }
            }
        }
    }

    fn arguments(&mut self, definition: &Macro, input: &mut Vec<Item>) -> Vec<Vec<Token>> {
        let Some(parameters) = &definition.parameters else { return Vec::new() };
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        self.next(input);
        while let Some(token) = self.next(input) {
            let takes_rest = definition.is_variadic && arguments.len() + 1 >= parameters.len();
            match &*token.text {
                ")" if depth == 0 => break,
                "," if depth == 0 && !takes_rest => arguments.push(std::mem::take(&mut current)),
                text => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    current.push(token);
                }
            }
        }
        arguments.push(current);
        arguments.resize(parameters.len(), Vec::new());
        arguments
    }

    fn substitute(
        &mut self,
        definition: &Macro,
        body: &[Token],
        arguments: &[Vec<Token>],
    ) -> Option<Vec<Token>> {
        let names = definition.parameters.as_deref().unwrap_or_default();
        let argument =
            |index| Some(&arguments[names.iter().position(|n| **n == *at(body, index))?]);
        let mut output: Vec<Token> = Vec::new();
        let (mut index, mut pastes, mut left_is_empty) = (0, false, true);
        while let Some(token) = body.get(index) {
            index += 1;
            let mut piece = if token.is("##") {
                pastes = true;
                continue;
            } else if let Some(argument) = argument(index).filter(|_| token.is("#")) {
                index += 1;
                let unsure = argument.iter().any(|token| token.unsure);
                vec![Token { unsure, ..Token::new(&format!("{:?}", lex::spell(argument))) }]
            } else if token.is("__VA_OPT__") && at(body, index) == "(" {
                let start = index;
                index = group_end(body, start);
                let inner = body.get(start + 1..index - 1).unwrap_or_default();
                if inner.iter().any(|token| token.is("__VA_OPT__")) {
                    return None;
                }
                let is_given = arguments.last().is_some_and(|rest| !rest.is_empty());
                self.substitute(definition, if is_given { inner } else { &[] }, arguments)?
            } else if let Some(argument) = argument(index - 1) {
                let is_raw = pastes || at(body, index) == "##";
                if is_raw { argument.clone() } else { self.expand(argument.clone())? }
            } else {
                vec![token.clone()]
            };
            let is_empty = piece.is_empty();
            if let Some(first) = piece.first_mut() {
                first.after_space = token.after_space;
            }
            if pastes && !left_is_empty {
                let is_rest = definition.is_variadic && names.last() == Some(&token.text);
                match output.last_mut() {
                    // `, ## __VA_ARGS__` drops its comma when there are no arguments.
                    Some(left) if is_rest && left.is(",") => _ = output.pop_if(|_| is_empty),
                    Some(left) if !is_empty => {
                        let right = piece.remove(0);
                        left.text = format!("{}{}", left.text, right.text).into();
                        (left.unsure, left.spent) = (left.unsure || right.unsure, false);
                        self.produced += left.text.len();
                    }
                    _ => {}
                }
            }
            left_is_empty = is_empty && (left_is_empty || !pastes);
            pastes = false;
            self.produced += piece.len();
            if self.produced > MAX_TOKENS {
                return None;
            }
            output.append(&mut piece);
        }
        Some(output)
    }
}

/// Stands where the real compiler may see tokens that we don't. Its text is empty.
pub(super) fn doubt_marker() -> Token {
    Token { unsure: true, ..Token::new("") }
}
