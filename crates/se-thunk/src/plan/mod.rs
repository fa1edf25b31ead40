//! What loading works out, for any device: the steps, their dependencies, and where memory lies.

mod arena;
mod flatten;
mod lifetimes;
mod verify;

use std::fmt;
use std::sync::Arc;

use se_core::Result;
use se_core::command_buffer::Hazards;

use crate::{Allocation, Kind, Operand, Thunk};

pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// For each allocation.
    pub(crate) places: Vec<Place>,
    pub(crate) arguments: Vec<Argument>,
    /// The bytes of the temporaries on the device, and of those in pinned memory.
    pub(crate) arenas: [usize; 2],
    pub(crate) carries_code: bool,
    pub(crate) has_collectives: bool,
}

/// A thunk that does something. Sequences and dynamic slices are opened up into their steps.
pub(crate) struct Step {
    /// Its place in a walk that takes a step before its blocks.
    pub(crate) id: usize,
    pub(crate) path: String,
    pub(crate) kind: String,
    pub(crate) label: Option<String>,
    pub(crate) work: Work,
    /// Checked, and cut to the bytes that are touched.
    pub(crate) operands: Vec<Operand>,
    pub(crate) blocks: Vec<Vec<Step>>,
    /// Whether it, or a step within it, [waits](Kind::waits).
    pub(crate) waits: bool,
    /// The earlier steps of its block that it must follow.
    pub(crate) after: Vec<usize>,
}

pub(crate) enum Work {
    Leaf(Arc<dyn Kind>),
    IfElse,
    Case,
    While,
    Repeat(u64),
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Argument(usize),
    Constant,
    /// With the first and the last step that it is live for.
    Arena {
        arena: usize,
        offset: usize,
        steps: (usize, usize),
    },
    Unused,
}

pub(crate) struct Argument {
    pub(crate) allocation: usize,
    /// What its address must be a multiple of.
    pub(crate) alignment: usize,
}

impl Plan {
    pub(crate) fn new(allocations: &[Allocation], thunks: &[Thunk]) -> Result<Self> {
        let (mut places, mut arguments) = verify::allocations(allocations)?;
        let mut steps = flatten::steps(allocations, thunks)?;
        let lives = lifetimes::find(allocations, &mut steps);
        let arenas = arena::pack(allocations, &lives, &mut places)?;
        let (mut carries_code, mut has_collectives) = (false, false);
        walk(&steps, &mut |step| {
            carries_code |= matches!(&step.work, Work::Leaf(kind) if kind.carries_code());
            has_collectives |= step.is_collective();
            for operand in &step.operands {
                if let (Place::Argument(number), Some((dtype, _))) =
                    (places[operand.region.allocation()], operand.elements)
                {
                    arguments[number].alignment = arguments[number].alignment.max(dtype.align());
                }
            }
        });
        order(&mut steps, &places);
        Ok(Self { steps, places, arguments, arenas, carries_code, has_collectives })
    }
}

/// Visits each step, and then those within it.
pub(crate) fn walk<'a>(steps: &'a [Step], visit: &mut impl FnMut(&'a Step)) {
    for step in steps {
        visit(step);
        step.blocks.iter().for_each(|block| walk(block, visit));
    }
}

/// Finds each step's dependencies, from where its operands really lie.
fn order(steps: &mut [Step], places: &[Place]) {
    // After the allocations come the two arenas, and then the world outside.
    let (mut hazards, outside) = (Hazards::new(), places.len() + 2);
    for step in steps {
        let mut touches = Vec::from_iter(step.waits.then_some((outside, 0..1, true)));
        walk(std::slice::from_ref(step), &mut |inner| {
            touches.extend(inner.operands.iter().map(|operand| {
                let (index, range) = (operand.region.allocation(), operand.region.range());
                let (memory, offset) = match places[index] {
                    Place::Arena { arena, offset, .. } => (places.len() + arena, offset),
                    _ => (index, 0),
                };
                (memory, range.start + offset..range.end + offset, operand.writes())
            }));
        });
        step.after = hazards.add(touches);
        step.blocks.iter_mut().for_each(|block| order(block, places));
    }
}

impl Step {
    /// A step with no operand and no block yet.
    fn new(path: String, kind: &str, label: Option<&str>, work: Work) -> Self {
        let (kind, label) = (kind.to_owned(), label.map(str::to_owned));
        let (operands, blocks, after) = Default::default();
        Self { id: 0, path, kind, label, work, operands, blocks, waits: false, after }
    }

    pub(crate) fn is_collective(&self) -> bool {
        matches!(&self.work, Work::Leaf(kind) if kind.is_collective())
    }

    /// What errors call it.
    pub(crate) fn name(&self) -> String {
        name(&self.path, &self.kind, self.label.as_deref())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

fn name(path: &str, kind: &str, label: Option<&str>) -> String {
    label.map_or_else(|| format!("{path} ({kind})"), |label| format!("{path} ({kind} {label:?})"))
}

impl Work {
    pub(crate) fn block_name(&self, index: usize) -> String {
        match (self, index) {
            (Self::While, 0) => "condition".into(),
            (Self::While | Self::Repeat(_), _) => "body".into(),
            _ => format!("branches[{index}]"),
        }
    }
}
