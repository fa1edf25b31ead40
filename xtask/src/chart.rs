//! `cargo xtask chart`: draws the table of `docs/performance.md`.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::process::in_workspace;

const PAGE: &str = "docs/performance.md";
const PICTURE: &str = "docs/performance.svg";

/// The ratios at the two ends of the axis, which is logarithmic.
const AXIS: [f64; 2] = [0.1, 2.5];
const TICKS: [f64; 6] = [0.1, 0.25, 0.5, 1.0, 1.5, 2.0];
const LEFT: f64 = 210.0;
const RIGHT: f64 = 680.0;
const TOP: usize = 76;
const PITCH: usize = 17;

#[derive(Debug, PartialEq)]
struct Row<'a> {
    case: &'a str,
    ratio: f64,
    range: [f64; 2],
    target: Option<f64>,
    is_missed: bool,
}

/// A line of the table, if it has a ratio.
fn row(line: &str) -> Option<Row<'_>> {
    let cells: Vec<_> = line.split('|').map(str::trim).collect();
    let ["", case, _, _, ratio, range, target, result, ""] = cells[..] else { return None };
    let (low, high) = range.split_once('–')?;
    Some(Row {
        case: case.trim_matches('`'),
        ratio: ratio.parse().ok()?,
        range: [low.parse().ok()?, high.parse().ok()?],
        target: target.strip_prefix("≤ ").and_then(|target| target.parse().ok()),
        is_missed: result.contains("missed"),
    })
}

fn x(ratio: f64) -> f64 {
    let [low, high] = AXIS;
    LEFT + (RIGHT - LEFT) * (ratio.clamp(low, high) / low).ln() / (high / low).ln()
}

fn draw(page: &str) -> Result<String> {
    let rows: Vec<_> = page.lines().filter_map(row).collect();
    rows.first().with_context(|| format!("{PAGE} has no table of ratios"))?;
    let bottom = TOP + PITCH * rows.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="790" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-size="14" font-weight="bold">Our figure over the best peer's: less is better</text>
<text x="12" y="40" fill="#555">A dot is the median round, its line the range, and a black bar the target. What is off the axis stands at its end.</text>
"##,
        bottom + 8
    );
    for tick in TICKS {
        let (x, colour) = (x(tick), if tick == 1.0 { "#888" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{x:.1} {}V{bottom}" stroke="{colour}"/>"#, TOP - 8)?;
        writeln!(svg, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{tick}</text>"#, TOP - 14)?;
    }
    for (index, Row { case, ratio, range, target, is_missed }) in rows.into_iter().enumerate() {
        let (y, [low, high], dot) = (TOP + PITCH * index + 4, range.map(x), x(ratio));
        let (colour, word) = if is_missed { ("#c2410c", " missed") } else { ("#1d4ed8", "") };
        let (baseline, label, figure) = (y + 4, LEFT - 14.0, RIGHT + 14.0);
        writeln!(
            svg,
            r#"<text x="{label}" y="{baseline}" text-anchor="end">{case}</text><path d="M{low:.1} {y}H{high:.1}" stroke="{colour}"/><circle cx="{dot:.1}" cy="{y}" r="4" fill="{colour}"/><text x="{figure}" y="{baseline}" fill="{colour}">{ratio:.2}{word}</text>"#
        )?;
        if let Some(bar) = target.map(x) {
            writeln!(
                svg,
                r##"<path d="M{bar:.1} {}v12" stroke="#000" stroke-width="2"/>"##,
                y - 6
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}

pub(crate) fn run() -> Result<()> {
    Ok(fs::write(in_workspace(PICTURE), draw(&fs::read_to_string(in_workspace(PAGE))?)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_read_as_the_benchmark_prints_it() {
        let line =
            "| `launch` | 58 ns | closures 140 ns | 0.515 | 0.38–0.60 | ≤ 0.50 | **missed** |";
        let (range, target) = ([0.38, 0.6], Some(0.5));
        let expected = Row { case: "launch", ratio: 0.515, range, target, is_missed: true };
        assert_eq!(row(line), Some(expected));
        assert_eq!(row("| `alloc` | 95 ns |  | – | – | – | – |"), None);
    }

    #[test]
    fn the_picture_shows_the_page() {
        let read = |path| fs::read_to_string(in_workspace(path)).unwrap();
        assert!(draw(&read(PAGE)).unwrap() == read(PICTURE), "run `cargo xtask chart`");
    }
}
