//! The file and line of each token, as `#line` directives give them.

use crate::lex::{Place, Token, at};

/// Marks `lines`, which were read from `text` after its continued lines were joined. New file names
/// are added to `files`.
pub(super) fn mark(text: &str, lines: &mut [Vec<Token>], files: &mut Vec<String>) {
    let lengths = text.split_inclusive('\n').map(|line| line.strip_suffix("\\\n").unwrap_or(line));
    let starts = lengths.scan(0, |next, line| Some(std::mem::replace(next, *next + line.len())));
    let starts: Vec<usize> = starts.collect();
    let row = |token: &Token| starts.partition_point(|&start| start <= token.span.start) - 1;
    // The row after the latest `#line`, and the number that it gave to that row.
    let (mut file, mut first_row, mut first_number) = (0, 0, 1);
    for line in lines {
        for token in line.iter_mut() {
            let row = row(token);
            let column = token.span.start - starts[row];
            token.place = Place { file, line: first_number + row - first_row, column };
        }
        if let ("#", "line", Ok(number)) = (at(line, 0), at(line, 1), at(line, 2).parse::<u32>()) {
            (first_row, first_number) = (row(&line[2]) + 1, number as usize);
            if let Some(name) = line.get(3).filter(|name| name.text.starts_with('"')) {
                file = files.iter().position(|known| name.is(known)).unwrap_or_else(|| {
                    files.push(name.text.to_string());
                    files.len() - 1
                });
            }
        }
    }
}
