//! Drawing a timeline. The picture's size depends on its rows, not on the length of the run.

use std::fmt::{self, Write};

use super::timeline::{Counter, Kind, Row, Timeline};
use crate::units::{size, time};

/// The width of the rows' names, and of the time axis, in pixels.
const MARGIN: f64 = 150.0;
const PLOT: usize = 840;
const ROW: f64 = 22.0;
const COUNTER: f64 = 38.0;
/// A slice this wide is drawn by itself. Narrower ones are blended, pixel by pixel.
const DISTINCT: f64 = 3.0;
/// About the width of a character.
const LETTER: f64 = 6.6;
const MOST_ROWS: usize = 100;

const KINDS: [(Kind, &str, &str); 7] = [
    (Kind::Compute, "compute", "#2f6fb3"),
    (Kind::Collective, "collective", "#d9730d"),
    (Kind::Copy, "copy or fill", "#2e8b62"),
    (Kind::Host, "host code", "#8a5fb5"),
    (Kind::Wait, "wait", "#9aa1a9"),
    (Kind::InsertedWait, "inserted wait", "#c8434b"),
    (Kind::Call, "call", "#56616e"),
];

struct Canvas<'a> {
    timeline: &'a Timeline,
    body: String,
    /// The top of what is drawn next.
    y: f64,
}

pub(super) fn draw(timeline: &Timeline) -> String {
    let mut canvas = Canvas { timeline, body: String::new(), y: 44.0 };
    let mut groups = Vec::<&str>::new();
    let rows = &timeline.rows[..timeline.rows.len().min(MOST_ROWS)];
    for group in rows.iter().map(|row| &row.group).chain(timeline.counters.iter().map(|c| &c.group))
    {
        if !groups.contains(&&**group) {
            groups.push(group);
        }
    }
    for group in groups {
        canvas.y += ROW;
        canvas.text(8.0, canvas.y - 5.0, r#" font-weight="bold""#, group);
        rows.iter().filter(|row| row.group == group).for_each(|row| canvas.row(row));
        timeline.counters.iter().filter(|it| it.group == group).for_each(|it| canvas.counter(it));
    }
    if rows.len() < timeline.rows.len() {
        canvas.y += ROW;
        canvas.text(
            8.0,
            canvas.y,
            "",
            &format!("and {} more rows", timeline.rows.len() - rows.len()),
        );
    }
    let drawn = std::mem::take(&mut canvas.body);
    canvas.legend();
    canvas.axis();
    let (width, height) = (MARGIN + PLOT as f64 + 30.0, canvas.y + 10.0);
    let colours =
        KINDS.iter().enumerate().map(|(i, (_, _, colour))| format!(".k{i}{{fill:{colour}}}"));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"11\" fill=\"#222\">\n\
         <style>{}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}{drawn}</svg>\n",
        String::from_iter(colours),
        canvas.body
    )
}

impl Canvas<'_> {
    fn length(&self) -> f64 {
        (self.timeline.end - self.timeline.start).max(1e-3)
    }

    /// Pixels from the start of the axis.
    fn x(&self, at: f64) -> f64 {
        ((at - self.timeline.start) / self.length() * PLOT as f64).clamp(0.0, PLOT as f64)
    }

    fn add(&mut self, element: fmt::Arguments<'_>) {
        let _ = writeln!(self.body, "{element}");
    }

    fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) {
        self.add(format_args!(r#"<text x="{x:.0}" y="{y}"{attributes}>{}</text>"#, escape(text)));
    }

    fn legend(&mut self) {
        let mut x = MARGIN;
        for (index, (_, name, _)) in KINDS.iter().enumerate() {
            self.add(format_args!(
                r#"<rect class="k{index}" x="{x:.0}" y="9" width="10" height="10"/>"#
            ));
            self.text(x + 14.0, 18.0, "", name);
            x += 34.0 + LETTER * name.len() as f64;
        }
    }

    fn axis(&mut self) {
        let rough = self.length() / 10.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= rough).unwrap_or(10.0) * power;
        let units = [(1e6, "s"), (1e3, "ms")];
        let (unit, name) =
            units.into_iter().find(|u| self.timeline.end >= u.0).unwrap_or((1.0, "µs"));
        let digits = (-(step / unit).log10().floor()).max(0.0) as usize;
        let first = (self.timeline.start / step).ceil();
        let (end, bottom) = (self.timeline.end, self.y);
        for at in (0..=10).map(|tick| (first + f64::from(tick)) * step).filter(|&at| at <= end) {
            let x = MARGIN + self.x(at);
            self.add(format_args!(r##"<path d="M{x:.1} 44V{bottom}" stroke="#e4e6e9"/>"##));
            self.text(
                x,
                40.0,
                r#" text-anchor="middle""#,
                &format!("{:.digits$} {name}", at / unit),
            );
        }
    }

    fn row(&mut self, row: &Row) {
        let (top, height) = (self.y + 2.0, ROW - 4.0);
        self.y += ROW;
        self.text(18.0, top + 13.0, "", &shorten(&row.name, MARGIN - 22.0));
        // How much of each pixel each kind covers.
        let mut cover = vec![[0.0; KINDS.len()]; PLOT];
        for slice in &row.slices {
            let activity = &self.timeline.activities[slice.activity];
            let Some(kind) = KINDS.iter().position(|it| it.0 == activity.kind) else { continue };
            let (left, right) = (self.x(slice.start), self.x(slice.end));
            if right - left < DISTINCT {
                let pixels =
                    cover.iter_mut().enumerate().take(right as usize + 1).skip(left as usize);
                for (pixel, cover) in pixels {
                    cover[kind] += right.min(pixel as f64 + 1.0) - left.max(pixel as f64);
                }
                continue;
            }
            let (x, width) = (MARGIN + left, right - left - 0.6);
            let about = activity.label.as_ref().or(activity.buffer.as_ref());
            let about = about.map_or(String::new(), |about| format!(", {about}"));
            let lasts = time((slice.end - slice.start) / 1e6);
            let title = escape(&format!("{}{about}: {lasts}", activity.operation));
            self.add(format_args!(
                r#"<rect class="k{kind}" x="{x:.1}" y="{top}" width="{width:.1}" height="{height}"><title>{title}</title></rect>"#
            ));
            if width > 5.0 * LETTER {
                let name = shorten(&activity.operation, width - 4.0);
                self.text(x + 3.0, top + 13.0, r##" fill="#fff""##, &name);
            }
        }
        // A pixel takes the kind that covers most of it, and is pale if most of it is idle.
        let shade = |cover: &[f64; KINDS.len()]| {
            let kind = (0..KINDS.len()).max_by(|&a, &b| cover[a].total_cmp(&cover[b]))?;
            (cover[kind] > 0.0).then(|| (kind, cover.iter().sum::<f64>() < 0.5))
        };
        let (shades, mut x) = (Vec::from_iter(cover.iter().map(shade)), MARGIN);
        let mut paths = std::collections::BTreeMap::<_, String>::new();
        for run in shades.chunk_by(|a, b| a == b) {
            if let Some(shade) = run[0] {
                let width = run.len();
                let _ = write!(
                    paths.entry(shade).or_default(),
                    "M{x} {top}h{width}v{height}h-{width}z"
                );
            }
            x += run.len() as f64;
        }
        for ((kind, is_pale), path) in paths {
            let opacity = if is_pale { r#" opacity=".45""# } else { "" };
            self.add(format_args!(r#"<path class="k{kind}"{opacity} d="{path}"/>"#));
        }
    }

    fn counter(&mut self, counter: &Counter) {
        self.y += COUNTER;
        // The most that is in use, and reserved, within each pixel.
        let (mut columns, mut held) = (Vec::with_capacity(PLOT), [0; 2]);
        let mut samples = counter.samples.iter().peekable();
        for pixel in 1..=PLOT {
            let mut most = held;
            while let Some(sample) = samples.next_if(|sample| self.x(sample.at) <= pixel as f64) {
                held = [sample.in_use, sample.reserved];
                most = [most[0].max(held[0]), most[1].max(held[1])];
            }
            columns.push(most);
        }
        let peak = |which: usize| columns.iter().map(|column| column[which]).max().unwrap_or(0);
        let (base, scale) = (self.y - 2.0, (COUNTER - 8.0) / peak(0).max(peak(1)).max(1) as f64);
        for (which, colour) in [(1, "#d5e9e7"), (0, "#4fa39b")] {
            let heights =
                Vec::from_iter(columns.iter().map(|it| (it[which] as f64 * scale).ceil()));
            let runs = heights.chunk_by(|a, b| a == b);
            let steps =
                String::from_iter(runs.map(|run| format!("V{}h{}", base - run[0], run.len())));
            self.add(format_args!(
                r#"<path fill="{colour}" d="M{MARGIN} {base}{steps}V{base}z"/>"#
            ));
        }
        self.text(18.0, base - 18.0, "", &shorten(&counter.name, MARGIN - 22.0));
        let peaks = format!("{} of {}", size(peak(0)), size(peak(1)));
        self.text(18.0, base - 5.0, r##" fill="#666" font-size="10""##, &peaks);
    }
}

fn shorten(text: &str, width: f64) -> String {
    let room = (width / LETTER) as usize;
    match text.chars().count() > room {
        true => text.chars().take(room.saturating_sub(1)).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
