//! C++ text as lines of preprocessing tokens.

use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) text: Rc<str>,
    /// Where it is in the text that it was read from.
    pub(crate) span: Range<usize>,
    pub(crate) after_space: bool,
    /// The real compiler may see something else here.
    pub(crate) unsure: bool,
    /// It names a macro that must not be expanded again.
    pub(crate) spent: bool,
    pub(crate) place: Place,
}

/// Where a user would look for a token. Only a preprocessor that feeds a compiler fills it in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// An index into the program's file names.
    pub(crate) file: usize,
    /// From 1, or 0 if it is unknown.
    pub(crate) line: usize,
    /// The bytes before it on its line.
    pub(crate) column: usize,
}

impl Token {
    pub(crate) fn new(text: &str) -> Self {
        let (text, place) = (text.into(), Place::default());
        Self { text, span: 0..0, after_space: true, unsure: false, spent: false, place }
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub(crate) fn is_name(&self) -> bool {
        let starts = self.text.bytes().next().is_some_and(|b| is_word(b) && !b.is_ascii_digit());
        starts && !self.text.ends_with('"')
    }
}

/// The text of the token at `index`, or nothing past the end.
pub(crate) fn at(tokens: &[Token], index: usize) -> &str {
    tokens.get(index).map_or("", |token| &token.text)
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// The tokens as text, with a blank wherever the source had one.
pub(crate) fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        let would_join = text.bytes().last().is_some_and(is_word) && token.is_name();
        if would_join || token.after_space && !text.is_empty() {
            text.push(' ');
        }
        text.push_str(&token.text);
    }
    text
}

pub(crate) fn tokens(text: &str) -> Vec<Token> {
    lines(text).concat()
}

/// The logical lines that are not empty, without comments.
pub(crate) fn lines(text: &str) -> Vec<Vec<Token>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    let (mut start, mut after_space) = (0, true);
    while let Some(rest) = text.get(start..).filter(|rest| !rest.is_empty()) {
        if rest.starts_with('\n') && !line.is_empty() {
            lines.push(std::mem::take(&mut line));
        }
        let blank = blank_length(rest);
        let end = start + blank.unwrap_or_else(|| token_length(rest));
        if blank.is_none() {
            line.push(Token { span: start..end, after_space, ..Token::new(&text[start..end]) });
        }
        (start, after_space) = (end, blank.is_some());
    }
    lines.extend(Some(line).filter(|line| !line.is_empty()));
    lines
}

pub(crate) fn blank_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b' ' | b'\t'..=b'\r', ..] => Some(1),
        [b'\\', b'\n', ..] => Some(2),
        [b'/', b'*', ..] => Some(text[2..].find("*/").map_or(text.len(), |end| end + 4)),
        [b'/', b'/', ..] => {
            let mut ends = text.match_indices('\n').map(|(end, _)| end);
            Some(ends.find(|&end| !text[..end].ends_with('\\')).unwrap_or(text.len()))
        }
        _ => None,
    }
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    match bytes {
        [b'"' | b'\'', ..] => quoted_length(bytes).unwrap_or(1),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &&[u8]| match pair[1] {
                b'+' | b'-' => b"eEpP".contains(&pair[0]),
                byte => is_word(byte) || byte == b'.' || byte == b'\'',
            };
            1 + bytes.windows(2).take_while(continues).count()
        }
        [first, ..] if is_word(*first) => {
            let (word, rest) = text.split_at(bytes.iter().take_while(|&&b| is_word(b)).count());
            let raw = matches!(word, "R" | "LR" | "uR" | "UR" | "u8R");
            word.len() + raw.then(|| raw_length(rest)).flatten().unwrap_or(0)
        }
        // `>>` stays two tokens, as it may close two lists of template arguments.
        _ => ["...", "##", "::", "&&", "||", "==", "!=", "<=", ">=", "<<", "->"]
            .into_iter()
            .find(|operator| text.starts_with(operator))
            .map_or(1, str::len),
    }
}

pub(crate) fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut index = 1;
    loop {
        index += match *bytes.get(index)? {
            b'\n' => return None,
            b'\\' => 2,
            byte if byte == bytes[0] => return Some(index + 1),
            _ => 1,
        };
    }
}

fn raw_length(text: &str) -> Option<usize> {
    let close = format!("){}\"", text.strip_prefix('"')?.split_once('(')?.0);
    Some(text.find(&close)? + close.len())
}

/// The header that `tokens` begin by naming, whether it is in quotes, and where the name is.
pub(crate) fn header_name(tokens: &[Token]) -> Option<(String, bool, Range<usize>)> {
    let first = tokens.first()?;
    if first.is("<") {
        let end = tokens.iter().position(|token| token.is(">"))?;
        return Some((spell(&tokens[1..end]), false, first.span.start..tokens[end].span.end));
    }
    Some((first.text.strip_prefix('"')?.strip_suffix('"')?.to_owned(), true, first.span.clone()))
}
