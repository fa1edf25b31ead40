//! The steps for which each temporary is live.
//!
//! One that a step overwrites whole, and that is used only later in that step's block, lives just
//! that long, even in a loop. Any other lives across whole steps of the top level, and gets a step
//! that zeroes it first.

use std::sync::Arc;

use super::{Step, Work, walk};
use crate::kinds::Memzero;
use crate::{Access, Allocation, Operand, Region, Role};

/// The first and the last step, for each temporary that is used.
pub(super) type Lives = Vec<Option<(usize, usize)>>;

/// A step, and so the block that it is in.
#[derive(Clone, Copy)]
struct Level {
    /// The first step of the block.
    block: usize,
    first: usize,
    last: usize,
}

#[derive(Clone, Copy)]
struct Uses {
    /// The depth of its first use, that use, and the latest at that depth; until it is used in a
    /// way that needs its old contents.
    local: Option<(usize, Level, Level)>,
    top: (usize, usize),
}

/// Numbers the steps, having added those that zero a temporary.
pub(super) fn find(allocations: &[Allocation], steps: &mut Vec<Step>) -> Lives {
    let mut uses = survey(allocations, steps);
    let unwritten = |(index, uses): (usize, &Option<Uses>)| {
        uses.filter(|uses| uses.local.is_none()).map(|uses| (uses.top.0, index))
    };
    let mut zeroed: Vec<_> = uses.iter().enumerate().filter_map(unwritten).collect();
    if !zeroed.is_empty() {
        zeroed.sort_unstable();
        let mut zeroed = zeroed.into_iter().peekable();
        for step in std::mem::take(steps) {
            while let Some((_, index)) = zeroed.next_if(|&(before, _)| before == step.id) {
                steps.push(zeroing(index, &allocations[index]));
            }
            steps.push(step);
        }
        uses = survey(allocations, steps);
    }
    let life =
        |uses: Uses| uses.local.map_or(uses.top, |(_, first, last)| (first.first, last.last));
    let mut lives = uses.into_iter().map(|uses| uses.map(life)).collect();
    if steps.iter().any(Step::is_collective) {
        prolong(steps, &mut lives);
    }
    lives
}

/// Keeps the temporaries of each collective of the top level until its result is needed. A step
/// that took their memory sooner could not overlap with it.
fn prolong(steps: &[Step], lives: &mut Lives) {
    let mut end = 0;
    walk(steps, &mut |step| end = step.id);
    let mut next_use = vec![end; lives.len()];
    for step in steps.iter().rev() {
        if step.is_collective() {
            let written = step.operands.iter().filter(|operand| operand.writes());
            let needed = written.map(|it| next_use[it.region.allocation()]).min().unwrap_or(end);
            for operand in &step.operands {
                let life = &mut lives[operand.region.allocation()];
                *life = life.map(|(first, last)| (first, last.max(needed)));
            }
        }
        walk(std::slice::from_ref(step), &mut |inner| {
            inner.operands.iter().for_each(|it| next_use[it.region.allocation()] = step.id);
        });
    }
}

fn zeroing(index: usize, allocation: &Allocation) -> Step {
    let region = Region::new(index, 0, allocation.size_in_bytes());
    let work = Work::Leaf(Arc::new(Memzero::new(region)));
    let operands = vec![Operand::new("the destination", region, Access::Overwrite)];
    Step { operands, ..Step::new(format!("allocations[{index}]"), "memzero", None, work) }
}

fn survey(allocations: &[Allocation], steps: &mut [Step]) -> Vec<Option<Uses>> {
    let (mut lasts, mut uses) = (Vec::new(), vec![None; allocations.len()]);
    number(steps, &mut lasts);
    visit(steps, &mut Vec::new(), &lasts, &mut |operand, levels| {
        let (index, depth) = (operand.region.allocation(), levels.len() - 1);
        if !matches!(allocations[index].role(), Role::Temporary | Role::HostTemporary) {
            return;
        }
        let is_whole = operand.access == Access::Overwrite
            && operand.region.size() == allocations[index].size_in_bytes();
        let local = is_whole.then_some((depth, levels[depth], levels[depth]));
        let known = uses[index].get_or_insert(Uses { local, top: (levels[0].first, 0) });
        known.top.1 = levels[0].last;
        known.local = known.local.and_then(|(depth, first, _)| {
            let level = levels.get(depth).filter(|level| level.block == first.block)?;
            Some((depth, first, *level))
        });
    });
    uses
}

/// Gives each step its number, and notes the last that is within it.
fn number(steps: &mut [Step], lasts: &mut Vec<usize>) {
    for step in steps {
        step.id = lasts.len();
        lasts.push(0);
        step.blocks.iter_mut().for_each(|block| number(block, lasts));
        lasts[step.id] = lasts.len() - 1;
    }
}

fn visit(
    steps: &[Step],
    levels: &mut Vec<Level>,
    lasts: &[usize],
    touch: &mut impl FnMut(&Operand, &[Level]),
) {
    for step in steps {
        levels.push(Level { block: steps[0].id, first: step.id, last: lasts[step.id] });
        // What a step reads, it reads before it writes.
        for overwrites in [false, true] {
            let now = |operand: &&Operand| (operand.access == Access::Overwrite) == overwrites;
            step.operands.iter().filter(now).for_each(|operand| touch(operand, levels));
        }
        step.blocks.iter().for_each(|block| visit(block, levels, lasts, touch));
        levels.pop();
    }
}
