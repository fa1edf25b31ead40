//! Reading a trace file event by event, as far as it goes.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::timeline::{Activity, Counter, Kind, Row, Sample, Slice, Timeline};

const ADVICE: &str = "write one with SE_TRACE=FILE or --trace FILE";

const COLLECTIVES: [&str; 8] = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "permute",
    "receive",
    "reduce_scatter",
    "send",
];

#[derive(Deserialize)]
#[serde(expecting = "an event")]
struct Event {
    ph: String,
    #[serde(default)]
    cat: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    pid: u64,
    #[serde(default)]
    tid: u64,
    #[serde(default)]
    ts: f64,
    #[serde(default)]
    dur: f64,
    #[serde(default)]
    args: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: Option<String>,
    operation: Option<String>,
    label: Option<String>,
    plugin: Option<String>,
    algorithm: Option<String>,
    #[serde(rename = "for")]
    awaited: Option<String>,
    buffer: Option<String>,
    error: Option<String>,
    times: Option<String>,
    #[serde(rename = "in use")]
    in_use: Option<u64>,
    reserved: u64,
}

/// What the events have told so far, by process and thread.
#[derive(Default)]
struct Gathered {
    has_list: bool,
    groups: HashMap<u64, String>,
    names: HashMap<(u64, u64), String>,
    slices: BTreeMap<(u64, u64), Vec<Slice>>,
    samples: BTreeMap<(u64, String), Vec<Sample>>,
    activities: HashMap<Activity, usize>,
}

pub(super) fn read(path: &Path) -> Result<Timeline> {
    let mut file = BufReader::new(File::open(path)?);
    let head = file.fill_buf()?;
    ensure!(!head.is_empty(), "it is empty; {ADVICE}");
    ensure!(!head.starts_with(b"\x1f\x8b"), "it is compressed; unpack it with gunzip");
    ensure!(!matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]), "it is UTF-16; save it as UTF-8");
    if head.starts_with("\u{feff}".as_bytes()) {
        file.consume(3);
    }
    let mut gathered = Gathered::default();
    let is_cut_off = match gathered.deserialize(&mut serde_json::Deserializer::from_reader(file)) {
        Ok(()) => false,
        Err(cause) if cause.is_eof() => true,
        Err(cause) if cause.is_io() => return Err(cause.into()),
        Err(cause) if gathered.groups.is_empty() => bail!("it is not a trace ({cause}); {ADVICE}"),
        Err(cause) => bail!("it is damaged: {cause}; cut it off before that line to see the rest"),
    };
    ensure!(gathered.has_list, "it is not a trace, as it has no \"traceEvents\"; {ADVICE}");
    Ok(Timeline { is_cut_off, ..gathered.finish() })
}

impl Gathered {
    fn add(&mut self, Event { ph, cat, name, pid, tid, ts, dur, args }: Event) {
        match (&*ph, &*name) {
            ("M", "process_name") => self.groups.extend(args.name.map(|name| (pid, name))),
            ("M", "thread_name") => self.names.extend(args.name.map(|name| ((pid, tid), name))),
            ("C", _) => {
                if let Some(in_use) = args.in_use {
                    let sample = Sample { at: ts, in_use, reserved: args.reserved };
                    self.samples.entry((pid, name)).or_default().push(sample);
                }
            }
            ("X", _) => {
                let next = self.activities.len();
                let activity = *self.activities.entry(activity(&cat, name, args)).or_insert(next);
                let slice = Slice { start: ts, end: ts + dur.max(0.0), activity };
                self.slices.entry((pid, tid)).or_default().push(slice);
            }
            _ => {}
        }
    }

    fn finish(self) -> Timeline {
        let Self { groups, names, mut slices, mut samples, activities, .. } = self;
        let starts = slices.values().flatten().map(|slice| slice.start);
        let first =
            starts.chain(samples.values().flatten().map(|it| it.at)).fold(f64::MAX, f64::min);
        let mut end = 0f64;
        for slice in slices.values_mut().flatten() {
            (slice.start, slice.end) = (slice.start - first, slice.end - first);
            end = end.max(slice.end);
        }
        for samples in samples.values_mut() {
            samples.iter_mut().for_each(|sample| sample.at -= first);
            samples.sort_by(|a, b| a.at.total_cmp(&b.at));
            end = samples.last().map_or(end, |last| end.max(last.at));
        }
        let group = |pid| groups.get(&pid).cloned().unwrap_or_else(|| format!("process {pid}"));
        let rows = slices.into_iter().map(|(key @ (pid, tid), slices)| {
            let name = names.get(&key).cloned().unwrap_or_else(|| format!("thread {tid}"));
            Row { group: group(pid), name, slices }
        });
        let counter = |((pid, name), samples)| Counter { group: group(pid), name, samples };
        let mut activities = Vec::from_iter(activities);
        activities.sort_unstable_by_key(|(_, number)| *number);
        Timeline {
            rows: rows.collect(),
            counters: samples.into_iter().map(counter).collect(),
            activities: activities.into_iter().map(|(activity, _)| activity).collect(),
            end,
            ..Timeline::default()
        }
    }
}

fn activity(category: &str, name: String, details: Details) -> Activity {
    let Details { operation, label, plugin, algorithm, awaited, buffer, error, times, .. } =
        details;
    let operation = operation.unwrap_or(name);
    let kind = match category {
        "call" => Kind::Call,
        "span" | "group" => Kind::Group,
        "wait" if buffer.is_some() => Kind::InsertedWait,
        "wait" => Kind::Wait,
        "copy" => Kind::Copy,
        "host" => Kind::Host,
        "library" if COLLECTIVES.contains(&&*operation) => Kind::Collective,
        _ => Kind::Compute,
    };
    let is_estimated = times.is_some();
    Activity { kind, operation, label, plugin, algorithm, awaited, buffer, error, is_estimated }
}

/// A trace is a list of events, or an object that holds one.
impl<'de> DeserializeSeed<'de> for &mut Gathered {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Gathered {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "traceEvents" => map.next_value_seed(&mut *self)?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        self.has_list = true;
        while let Some(event) = events.next_element()? {
            self.add(event);
        }
        Ok(())
    }
}
