//! A kernel's body as statements, opened up only where there is a barrier inside.

use crate::lex::{Token, at};
use crate::scan::syntax::group_end;

/// Deeper nesting is left to fibers, so that no source can overflow the stack here.
const MAX_DEPTH: usize = 64;
const BARRIER: [&str; 4] = ["__syncthreads", "(", ")", ";"];

/// A statement, with all of its tokens.
pub(super) struct Statement<'a> {
    pub(super) tokens: &'a [Token],
    pub(super) form: Form<'a>,
}

pub(super) enum Form<'a> {
    /// It holds no barrier, and leaves only by its end or by `return`.
    Plain,
    Barrier,
    Block(Vec<Statement<'a>>),
    /// The condition within its parentheses, and one or two branches.
    If(&'a [Token], Vec<Statement<'a>>),
    /// The head within its parentheses, and the body.
    For(&'a [Token], Box<Statement<'a>>),
}

impl<'a> Statement<'a> {
    /// The statement that `tokens` begin with, unless a barrier is where no loop can replace it.
    pub(super) fn read(tokens: &'a [Token], depth: usize) -> Option<Self> {
        let tokens = tokens.get(..length(tokens, depth)?)?;
        let inner = |start: usize| Self::read(tokens.get(start..)?, depth + 1);
        let head = || {
            let open = 1 + usize::from(at(tokens, 1) == "constexpr");
            let end = group_end(tokens, open);
            tokens.get(open + 1..end - 1).map(|head| (head, end))
        };
        let form = match at(tokens, 0) {
            _ if !tokens.iter().any(|token| token.is(BARRIER[0])) => {
                (!jumps_out(tokens, depth)?).then_some(Form::Plain)?
            }
            _ if tokens.iter().map(|token| &*token.text).eq(BARRIER) => Form::Barrier,
            "{" => {
                let (mut statements, mut start) = (Vec::new(), 1);
                while start + 1 < tokens.len() {
                    let statement = inner(start)?;
                    start += statement.tokens.len();
                    statements.push(statement);
                }
                Form::Block(statements)
            }
            "if" => {
                let (condition, end) = head()?;
                let mut branches = vec![inner(end)?];
                let end = end + branches[0].tokens.len();
                if end < tokens.len() {
                    branches.push(inner(end + 1)?);
                }
                Form::If(condition, branches)
            }
            "for" => {
                let (head, end) = head()?;
                Form::For(head, Box::new(inner(end)?))
            }
            _ => return None,
        };
        Some(Self { tokens, form })
    }

    pub(super) fn has_barrier(&self) -> bool {
        !matches!(self.form, Form::Plain)
    }
}

/// How many tokens the first statement has.
fn length(tokens: &[Token], depth: usize) -> Option<usize> {
    let after = |start: usize| Some(start + length(tokens.get(start..)?, depth + 1)?);
    let through_semicolon = |mut index: usize| {
        while !tokens.get(index)?.is(";") {
            index = group_end(tokens, index);
        }
        Some(index + 1)
    };
    match at(tokens, 0) {
        _ if depth > MAX_DEPTH => None,
        // An attribute or a label would hide the kind of its statement.
        "[" | "_Pragma" => None,
        _ if at(tokens, 1) == ":" => None,
        "{" => Some(group_end(tokens, 0)),
        "if" => {
            let end = after(group_end(tokens, 1 + usize::from(at(tokens, 1) == "constexpr")))?;
            if at(tokens, end) == "else" { after(end + 1) } else { Some(end) }
        }
        "for" | "while" | "switch" => after(group_end(tokens, 1)),
        "do" => through_semicolon(after(1)?),
        _ => through_semicolon(0),
    }
}

/// Whether a `break`, `continue` or `goto` may leave the statement.
fn jumps_out(tokens: &[Token], depth: usize) -> Option<bool> {
    let (mut loop_end, mut switch_end) = (0, 0);
    for (index, token) in tokens.iter().enumerate() {
        let end = || Some(index + length(&tokens[index..], depth)?);
        match &*token.text {
            "goto" => return Some(true),
            _ if index < loop_end => {}
            "for" | "while" | "do" => loop_end = end()?,
            "switch" => switch_end = switch_end.max(end()?),
            "break" if index < switch_end => {}
            "break" | "continue" => return Some(true),
            _ => {}
        }
    }
    Some(false)
}
