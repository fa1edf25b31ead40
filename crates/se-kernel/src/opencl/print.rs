//! Tokens as text, each on the line of the file that it came from.

use std::fmt::Write;

use crate::lex::{Place, Token};

/// A gap of up to this many lines is left blank, and a longer one takes a `#line`.
const BLANK_LINES: usize = 4;

/// `file:line`, for our own errors.
pub(super) fn place(place: Place, files: &[String]) -> String {
    let file = files.get(place.file).map_or("", |file| file.trim_matches('"'));
    format!("{}:{}", file.replace("\\\\", "\\"), place.line)
}

/// Code of ours, as one token. It takes the line of the token before it.
pub(super) fn code(text: impl AsRef<str>) -> Token {
    Token::new(&format!(" {}", text.as_ref()))
}

/// `token` with other text.
pub(super) fn respelled(token: &Token, text: impl AsRef<str>) -> Token {
    Token { text: text.as_ref().into(), span: 0..0, ..token.clone() }
}

pub(super) fn append(text: &mut String, tokens: &[Token], files: &[String]) {
    let (mut now, mut line_start, mut end) = (Place::default(), text.len(), 0);
    for token in tokens {
        let Place { file, line, column } = token.place;
        // The lexer leaves operators such as `+=` in pieces.
        let touches = !token.after_space && end != 0 && token.span.start == end;
        if line != 0 && (file, line) != (now.file, now.line) {
            match line.checked_sub(now.line).filter(|_| file == now.file && now.line != 0) {
                Some(gap @ ..=BLANK_LINES) => text.push_str(&"\n".repeat(gap)),
                _ => _ = writeln!(text, "\n#line {line} {}", files.get(file).map_or("", |f| f)),
            }
            line_start = text.len();
        } else if !touches && column > now.column && text.len() - line_start > column {
            // What we wrote has taken its column, so the line begins again.
            _ = writeln!(text, "\n#line {line}");
            line_start = text.len();
        }
        now = if line == 0 { now } else { token.place };
        let written = text.len() - line_start;
        if !touches {
            text.push_str(
                &" ".repeat(column.saturating_sub(written).max(usize::from(written > 0))),
            );
        }
        text.push_str(&token.text);
        end = token.span.end;
    }
    text.push('\n');
}
