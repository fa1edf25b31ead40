//! A trace in memory. Times are in microseconds since its first event.

#[derive(Default)]
pub(super) struct Timeline {
    /// The program's threads, then each device's streams.
    pub(super) rows: Vec<Row>,
    pub(super) counters: Vec<Counter>,
    /// What slices did. Millions of them share a few of these.
    pub(super) activities: Vec<Activity>,
    pub(super) start: f64,
    pub(super) end: f64,
    /// Whether the file ended before its closing brackets.
    pub(super) is_cut_off: bool,
}

/// A thread of the program, or a stream of a device.
pub(super) struct Row {
    pub(super) group: String,
    pub(super) name: String,
    pub(super) slices: Vec<Slice>,
}

pub(super) struct Slice {
    pub(super) start: f64,
    pub(super) end: f64,
    pub(super) activity: usize,
}

/// The memory of one space of a device.
pub(super) struct Counter {
    pub(super) group: String,
    pub(super) name: String,
    /// In order of time.
    pub(super) samples: Vec<Sample>,
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) at: f64,
    pub(super) in_use: u64,
    pub(super) reserved: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Activity {
    pub(super) kind: Kind,
    pub(super) operation: String,
    /// A thunk's name, or another that the program gave.
    pub(super) label: Option<String>,
    pub(super) plugin: Option<String>,
    pub(super) algorithm: Option<String>,
    /// The stream that a wait is for.
    pub(super) awaited: Option<String>,
    pub(super) buffer: Option<String>,
    pub(super) error: Option<String>,
    /// Whether its times are those at which the device was given it.
    pub(super) is_estimated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Compute,
    Collective,
    Copy,
    Host,
    Wait,
    InsertedWait,
    /// On a thread of the program.
    Call,
    /// It holds other slices: a command buffer, a loop, or a span that the program named.
    Group,
}

impl Kind {
    /// Whether it keeps a stream busy.
    pub(super) fn is_work(self) -> bool {
        matches!(self, Self::Compute | Self::Collective | Self::Copy | Self::Host)
    }

    pub(super) fn is_wait(self) -> bool {
        matches!(self, Self::Wait | Self::InsertedWait)
    }
}

impl Timeline {
    /// Keeps only what lies between two times.
    pub(super) fn clip(&mut self, start: f64, end: f64) {
        (self.start, self.end) = (start, end);
        for row in &mut self.rows {
            row.slices.retain(|slice| slice.end >= start && slice.start <= end);
            for slice in &mut row.slices {
                (slice.start, slice.end) = (slice.start.max(start), slice.end.min(end));
            }
        }
        self.rows.retain(|row| !row.slices.is_empty());
        for Counter { samples, .. } in &mut self.counters {
            samples.retain(|sample| sample.at <= end);
            // The last one from before still holds at the start.
            samples.drain(..samples.partition_point(|sample| sample.at < start).saturating_sub(1));
        }
        self.counters.retain(|counter| counter.samples.iter().any(|sample| sample.in_use > 0));
    }
}
