//! Puts each header's text in the place of its `#include`, and leaves the rest to the driver.

use std::fmt::Write;

use se_core::{Error, Result};

use crate::Unit;
use crate::lex::{self, at};

/// Headers that include each other twice double the text at each level.
const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 100;

pub(super) fn run(unit: &Unit) -> Result<String> {
    let mut output = String::new();
    append(unit, unit.text(), &mut Vec::new(), &mut output)?;
    Ok(output)
}

/// `open` names the headers that lead here.
fn append(unit: &Unit, text: &str, open: &mut Vec<String>, output: &mut String) -> Result<()> {
    if output.len() > MAX_BYTES || open.len() > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "the headers of {} exceed {MAX_BYTES} bytes or {MAX_DEPTH} levels",
            unit.name()
        )));
    }
    let newlines = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count();
    // Where the latest `#line` ends, with its number and its file.
    let (mut marked, mut number, mut file) = (0, 1, String::new());
    let (mut copied, mut is_guarded) = (0, false);
    for line in lex::lines(text).iter().filter(|line| line[0].is("#")) {
        let (start, end) = (line[0].span.start, line[line.len() - 1].span.end);
        let mut replacement = String::new();
        match (at(line, 1), at(line, 2)) {
            ("line", given) => {
                (marked, number) = (end, given.parse::<u32>().map_or(1, |given| given as usize));
                file = line.get(3).map_or(file, |name| name.text.to_string());
                continue;
            }
            ("pragma", "once") if !is_guarded && !open.is_empty() => {
                let index =
                    unit.headers().position(|(name, _)| open.last().is_some_and(|o| o == name));
                let guard = format!("__SE_ONCE_{}", index.unwrap_or(0));
                _ = write!(replacement, "#ifndef {guard}\n#define {guard}");
                is_guarded = true;
            }
            ("include", _) => {
                let name = lex::header_name(&line[2..]).map(|found| found.0).unwrap_or_default();
                let Some(header) = unit.header(&name) else { continue };
                // A header that leads back to itself has a guard, or would never end.
                if !open.contains(&name) {
                    output.push_str(&text[std::mem::replace(&mut copied, start)..start]);
                    open.push(name);
                    append(unit, header, open, output)?;
                    open.pop();
                }
            }
            _ => continue,
        }
        let own = (number + newlines(&text[marked..end])).saturating_sub(1);
        _ = write!(output, "{}{replacement}\n#line {} {file}\n", &text[copied..start], own.max(1));
        copied = end;
    }
    output.push_str(&text[copied..]);
    output.push_str(if is_guarded { "#endif\n" } else { "" });
    Ok(())
}
