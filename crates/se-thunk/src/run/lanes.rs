//! Dividing a program's steps among streams, and into command buffers.

use se_core::{DeviceKind, Executor};

use super::Schedule;
use crate::plan::{Step, Work};

/// The most streams that a run takes by itself, and that it can be told to.
const AUTO_LANES: usize = 4;
const MOST_LANES: usize = 64;
// Rough costs, in nanoseconds. They only have to tell microseconds from milliseconds.
const STEP: f64 = 100.0;
const BYTE: f64 = 0.1;
/// One stream waking another.
const HAND_OVER: f64 = 10_000.0;
/// A step that waits for the world outside.
const WAIT: f64 = 200_000.0;
/// The turns that a loop is taken to make, when that is not known.
const TURNS: f64 = 100.0;
/// A step on this many bytes keeps the whole device busy by itself.
const WIDE: usize = 256 << 10;
/// Several streams must promise at most this share of one stream's time.
const WORTHWHILE: f64 = 0.75;

/// Steps of the top level that go to one stream together.
pub(super) struct Segment {
    pub(super) lane: usize,
    pub(super) steps: Vec<usize>,
    /// Whether its one step is enqueued as it is, and not as a command buffer.
    pub(super) is_direct: bool,
}

impl Segment {
    pub(super) fn whole(steps: &[Step]) -> Self {
        Self { lane: 0, steps: (0..steps.len()).collect(), is_direct: false }
    }
}

pub(super) fn count(segments: &[Segment]) -> usize {
    segments.iter().map(|segment| segment.lane + 1).max().unwrap_or(1)
}

/// The segments, in an order in which they can be enqueued.
pub(super) fn divide(steps: &[Step], executor: &Executor, schedule: Schedule) -> Vec<Segment> {
    let one_by_one = |lanes: Vec<usize>| {
        let is_direct = |step: &Step| matches!(step.work, Work::Leaf(_)) && !step.waits;
        let segment = |(index, lane)| Segment {
            lane,
            steps: vec![index],
            is_direct: is_direct(&steps[index]),
        };
        lanes.into_iter().enumerate().map(segment).collect()
    };
    match schedule {
        Schedule::InOrder => one_by_one(vec![0; steps.len()]),
        Schedule::Streams(count) => {
            one_by_one(assign(steps, count.clamp(1, MOST_LANES), 0.0, |_| (1.0, false)).0)
        }
        Schedule::CommandBuffer => vec![Segment::whole(steps)],
        Schedule::Auto => {
            // A GPU's graph overlaps its own nodes, so there only a wait is worth another stream.
            let device = executor.description();
            let is_host = device.kind == Some(DeviceKind::Cpu);
            let cores = if is_host { device.cores.unwrap_or(1) as usize } else { 1 };
            let count =
                cores.min(AUTO_LANES).max(1 + usize::from(steps.iter().any(|step| step.waits)));
            let cost = |step: &Step| cost(step, cores == 1);
            let alone: f64 = steps.iter().map(|step| cost(step).0).sum();
            // A collective takes as long as the slowest replica, which no estimate knows.
            let share = if steps.iter().any(Step::is_collective) { 1.0 } else { WORTHWHILE };
            match assign(steps, count, HAND_OVER, cost) {
                (lanes, time) if time + 2.0 * HAND_OVER < share * alone => group(steps, &lanes),
                _ => vec![Segment::whole(steps)],
            }
        }
    }
}

/// A step's time, and whether it leaves no room on the device for another.
fn cost(step: &Step, is_narrow_device: bool) -> (f64, bool) {
    let bytes: usize =
        step.operands.iter().map(|operand| operand.region.size()).fold(0, usize::saturating_add);
    let (mut time, mut is_wide) = (0.0, is_narrow_device || bytes >= WIDE);
    for inner in step.blocks.iter().flatten().map(|inner| cost(inner, is_narrow_device)) {
        (time, is_wide) = (time + inner.0, is_wide || inner.1);
    }
    match step.work {
        Work::Leaf(_) if step.waits => (WAIT + bytes as f64 * BYTE, false),
        Work::Leaf(_) => (STEP + bytes as f64 * BYTE, is_wide),
        Work::While => (time * TURNS, is_wide),
        Work::Repeat(count) => (time * (count as f64).min(TURNS * TURNS), is_wide),
        Work::IfElse | Work::Case => (time, is_wide),
    }
}

/// Gives each step, in order, to the lane where it can start first. It returns the lanes, and when
/// the last step ends.
fn assign(
    steps: &[Step],
    count: usize,
    hand_over: f64,
    cost: impl Fn(&Step) -> (f64, bool),
) -> (Vec<usize>, f64) {
    let (mut lanes, mut ends) = (Vec::<usize>::new(), Vec::<f64>::new());
    // When each lane is free, and when the device is.
    let (mut free, mut device_free) = (vec![0.0f64; count], 0.0);
    for step in steps {
        let (time, is_wide) = cost(step);
        let start = |lane: usize| {
            let ready = |&earlier: &usize| {
                ends[earlier] + if lanes[earlier] == lane { 0.0 } else { hand_over }
            };
            let room = if is_wide { device_free } else { 0.0 };
            step.after.iter().map(ready).fold(free[lane].max(room), f64::max)
        };
        // Stamps order only memory, so the steps that wait keep their order by sharing a lane.
        let choices = if step.waits { count - 1..count } else { 0..count };
        let lane = choices.min_by(|&a, &b| start(a).total_cmp(&start(b))).unwrap_or(0);
        free[lane] = start(lane) + time;
        device_free = if is_wide { free[lane] } else { device_free };
        lanes.push(lane);
        ends.push(free[lane]);
    }
    (lanes, free.into_iter().fold(0.0, f64::max))
}

/// Joins each lane's steps into segments, which end where one lane needs another.
fn group(steps: &[Step], lanes: &[usize]) -> Vec<Segment> {
    let (mut segments, mut open) = (Vec::new(), vec![Vec::new(); AUTO_LANES]);
    let mut close = |open: &mut [Vec<usize>], lane: usize| {
        let steps = std::mem::take(&mut open[lane]);
        segments.extend((!steps.is_empty()).then_some(Segment { lane, steps, is_direct: false }));
    };
    // For each lane, the last step of each other lane that it has waited for.
    let mut waited = [[None; AUTO_LANES]; AUTO_LANES];
    for (index, (step, &lane)) in steps.iter().zip(lanes).enumerate() {
        for &earlier in step.after.iter().rev().filter(|&&earlier| lanes[earlier] != lane) {
            if waited[lane][lanes[earlier]] < Some(earlier) {
                waited[lane][lanes[earlier]] = Some(earlier);
                if open[lanes[earlier]].first().is_some_and(|&first| first <= earlier) {
                    close(&mut open, lanes[earlier]);
                }
                close(&mut open, lane);
            }
        }
        open[lane].push(index);
    }
    (0..AUTO_LANES).for_each(|lane| close(&mut open, lane));
    segments
}
