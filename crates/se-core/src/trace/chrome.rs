//! Events in Chrome's trace format, one to a line.
//!
//! The program is one "process", whose threads hold the calls. Each device is another, whose
//! "threads" are its streams.

use std::collections::HashSet;
use std::fmt::{self, Display, Write};

use super::{Observers, Row, Track};
use crate::memory::MemoryStats;
use crate::plugin::Dispatch;

/// What closes the text after any event.
pub(super) const TAIL: &str = "\n]}\n";

/// With this many rows named, they are forgotten, and those still in use are named again.
const MOST_NAMED: usize = 1 << 12;

/// The members of a JSON object.
#[derive(Default)]
pub(super) struct Details(String);

impl Details {
    fn add(&mut self, key: &str, value: impl Display) -> &mut Self {
        let comma = if self.0.is_empty() { "" } else { "," };
        self.0.reserve(if self.0.is_empty() { 256 } else { 0 });
        let _ = write!(self.0, "{comma}\"{key}\":{value}");
        self
    }

    pub(super) fn number(&mut self, key: &str, value: u64) -> &mut Self {
        self.add(key, value)
    }

    pub(super) fn text(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.add(key, Quoted(value))
    }

    pub(super) fn optional(&mut self, key: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.text(key, value),
            None => self,
        }
    }

    pub(super) fn dispatch(&mut self, dispatch: Option<Dispatch>) -> &mut Self {
        self.optional("plugin", dispatch.map(|dispatch| dispatch.plugin));
        self.optional("algorithm", dispatch.map(|dispatch| dispatch.algorithm))
    }
}

/// A span of a row. Times are in nanoseconds.
pub(super) struct Slice<'a> {
    pub(super) category: &'static str,
    pub(super) name: &'a str,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) details: &'a Details,
}

/// An arrow to a slice, from the call that a thread was in at some time.
pub(super) struct Flow<'a> {
    pub(super) id: u64,
    pub(super) from: &'a Row,
    pub(super) at: u64,
}

/// The text of a trace that has not gone to its file yet.
pub(super) struct Events {
    pub(super) text: String,
    named: HashSet<u32>,
}

impl Events {
    pub(super) fn new(program: &str) -> Self {
        let (pid, name) = (Row::PROGRAM, Quoted(program));
        let first =
            format!(r#""ph":"M","name":"process_name","pid":{pid},"args":{{"name":{name}}}"#);
        Self { text: format!("{{\"traceEvents\":[\n{{{first}}}"), named: HashSet::new() }
    }

    pub(super) fn on_thread(&mut self, thread: &Row, slice: &Slice<'_>) {
        self.slice(Row::PROGRAM, thread, slice);
    }

    pub(super) fn on_stream(&mut self, track: &Track, slice: &Slice<'_>, flow: Option<&Flow<'_>>) {
        let (pid, row) = (self.device(&track.observers), track.row());
        self.slice(pid, row, slice);
        if let Some(&Flow { id, from, at }) = flow {
            let ends =
                [(r#""s""#, Row::PROGRAM, from, at), (r#""f","bp":"e""#, pid, row, slice.start)];
            for (phase, pid, &Row { number, .. }, at) in ends {
                self.add(format_args!(
                    r#""ph":{phase},"cat":"flow","name":"enqueue","id":{id},"pid":{pid},"tid":{number},"ts":{}"#,
                    Micros(at)
                ));
            }
        }
    }

    pub(super) fn memory(&mut self, device: &Observers, name: &str, at: u64, stats: &MemoryStats) {
        let (pid, at, MemoryStats { in_use, reserved, .. }) =
            (self.device(device), Micros(at), stats);
        self.add(format_args!(
            r#""ph":"C","name":{},"pid":{pid},"ts":{at},"args":{{"in use":{in_use},"reserved":{reserved}}}"#,
            Quoted(name)
        ));
    }

    fn slice(&mut self, pid: u32, row: &Row, slice: &Slice<'_>) {
        let (tid, &Slice { category, name, start, end, details }) = (row.number, slice);
        if self.is_new(tid) {
            self.add(format_args!(
                r#""ph":"M","name":"thread_name","pid":{pid},"tid":{tid},"args":{{"name":{}}}"#,
                Quoted(&row.name)
            ));
        }
        let (name, ts, dur) = (Quoted(name), Micros(start), Micros(end.saturating_sub(start)));
        self.add(format_args!(
            r#""ph":"X","cat":"{category}","name":{name},"pid":{pid},"tid":{tid},"ts":{ts},"dur":{dur},"args":{{{}}}"#,
            details.0
        ));
    }

    fn device(&mut self, device: &Observers) -> u32 {
        let (pid, id) = (device.number, &device.device);
        if self.is_new(pid) {
            let name = device.model.get().map_or(id.to_string(), |model| format!("{id} ({model})"));
            self.add(format_args!(
                r#""ph":"M","name":"process_name","pid":{pid},"args":{{"name":{}}}"#,
                Quoted(name)
            ));
        }
        pid
    }

    fn is_new(&mut self, number: u32) -> bool {
        if self.named.len() >= MOST_NAMED {
            self.named.clear();
        }
        self.named.insert(number)
    }

    fn add(&mut self, members: fmt::Arguments<'_>) {
        let _ = write!(self.text, ",\n{{{members}}}");
    }
}

/// Nanoseconds, which print as microseconds.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Prints as a JSON string.
struct Quoted<T>(T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        write!(Escaping(f), "{}", self.0)?;
        f.write_char('"')
    }
}

struct Escaping<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.0.write_str(&text[..at])?;
            match text.as_bytes()[at] {
                control @ ..b' ' => write!(self.0, "\\u{control:04x}")?,
                other => write!(self.0, "\\{}", char::from(other))?,
            }
            text = &text[at + 1..];
        }
        self.0.write_str(text)
    }
}
