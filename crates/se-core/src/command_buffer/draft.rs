//! A recording that is being written.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::node::{Node, Recorded, Target, Touched, Work, key};
use super::{Hazards, footprint, placeholder};
use crate::backend::RawArgs;
use crate::memory::{Allocation, Holding, Source};
use crate::order::{Access, Span};
use crate::{Args, Error, ErrorKind, MemorySpace, Result};

/// How deeply cases and loops may nest. Replaying them takes a stack frame for each level.
const MAX_DEPTH: usize = 128;
/// How many of the latest temporaries of a size are looked at for one that has been dropped.
const LOOK_BACK: usize = 16;

pub(super) struct Draft {
    pub(super) recorded: Recorded,
    /// The block that commands go to.
    pub(super) block: Block,
    /// Those around it, the outermost first.
    outer: Vec<Block>,
    blocks_begun: usize,
    /// The one that opens and closes blocks.
    thread: ThreadId,
    pub(super) label: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) number: usize,
    pub(super) nodes: Vec<Node>,
    hazards: Hazards,
    /// What each new command follows, besides what its memory calls for.
    pub(super) after: Vec<usize>,
    /// The targets that were allocated in it, by size and space. Only these can be used again in
    /// it: one from outside a loop that is dropped in its body is still needed at the next turn.
    temporaries: HashMap<(usize, MemorySpace), Vec<usize>>,
}

impl Draft {
    pub(super) fn new() -> Self {
        let (recorded, block, outer) = Default::default();
        Self {
            recorded,
            block,
            outer,
            blocks_begun: 0,
            thread: thread::current().id(),
            label: None,
        }
    }

    /// Another thread can't tell which block its command would go to. Half of a library call could
    /// end up in a branch that is not taken, and the rest follow addresses that were never written.
    pub(super) fn check_thread(&self) -> Result<()> {
        if self.outer.is_empty() || thread::current().id() == self.thread {
            return Ok(());
        }
        let message = "another thread is recording a branch or a loop";
        Err(Error::new(ErrorKind::FailedPrecondition, message)
            .with_help("record a nested command buffer, for that thread to submit"))
    }

    /// The number of a target, which from now on is kept alive.
    pub(super) fn target(&mut self, allocation: &Allocation) -> usize {
        let Recorded { targets, numbers, .. } = &mut self.recorded;
        *numbers.entry(key(allocation)).or_insert_with(|| {
            targets.push(Target { memory: allocation.hold(), is_temporary: false });
            targets.len() - 1
        })
    }

    /// A temporary like this that nothing but the recording holds any more.
    pub(super) fn reuse(
        &self,
        bytes: usize,
        space: MemorySpace,
        alignment: usize,
    ) -> Option<Holding> {
        let numbers = self.block.temporaries.get(&(bytes, space))?.iter().rev().take(LOOK_BACK);
        let mut memory = numbers.map(|&number| &self.recorded.targets[number].memory);
        memory.find(|m| m.is_only() && m.ptr.address().is_multiple_of(alignment as u64)).cloned()
    }

    pub(super) fn add_temporary(&mut self, memory: &Allocation) {
        let number = self.target(memory);
        self.recorded.targets[number].is_temporary = true;
        self.block.temporaries.entry((memory.bytes, memory.space)).or_default().push(number);
    }

    /// Adds a command, and returns its number in the block.
    pub(super) fn add(&mut self, work: Work, args: &Args<'_>, after: Vec<usize>) -> usize {
        let mut touches = Vec::with_capacity(args.uses.len());
        if let Work::Control(_, blocks) = &work {
            let inner = blocks.iter().flatten().flat_map(|node| &node.touches);
            touches = footprint::of(inner, false);
        }
        for used in &args.uses {
            let target = self.target(used.allocation);
            touches.insert(0, Touched { target, span: used.span, access: used.access });
        }
        // What a command reads, it reads before it writes.
        touches.sort_by_key(|touch| touch.access == Access::Overwrite);
        let slots = self.add_arguments(args.raw());
        self.push(Node { work, slots, after, touches, label: self.label.clone(), dispatch: None })
    }

    fn add_arguments(&mut self, args: RawArgs<'_>) -> Range<usize> {
        let Recorded { slots, patches, .. } = &mut self.recorded;
        let (start, mut rest) = (slots.len(), args);
        slots.extend_from_slice(args.0);
        while let Some(arg) = rest.take() {
            if placeholder::parameter(arg.ptr()).is_some() {
                patches.push(slots.len() - rest.0.len() - 1);
            }
        }
        start..slots.len()
    }

    fn push(&mut self, mut node: Node) -> usize {
        let Block { nodes, hazards, after, .. } = &mut self.block;
        let touch = |t: &Touched| (t.target, t.span.start..t.span.end, t.access != Access::Read);
        node.after.extend(hazards.add(node.touches.iter().map(touch)).iter().chain(&*after));
        node.after.sort_unstable();
        node.after.dedup();
        nodes.push(node);
        nodes.len() - 1
    }

    /// Adds the commands of another recording, whose checked parameters are `bindings`.
    pub(super) fn include(&mut self, child: &Recorded, bindings: &Args<'_>) -> Result<()> {
        self.reach(child.depth)?;
        let mut place = |target: &Target| {
            if let Some(number) = placeholder::parameter(target.memory.ptr) {
                let used = &bindings.uses[number];
                return (self.target(used.allocation), used.span.start);
            }
            let number = self.target(&target.memory);
            self.recorded.targets[number].is_temporary |= target.is_temporary;
            (number, 0)
        };
        let places: Vec<_> = child.targets.iter().map(&mut place).collect();
        let Recorded { slots, patches, .. } = &mut self.recorded;
        let (first_slot, first_node) = (slots.len(), self.block.nodes.len());
        slots.extend_from_slice(&child.slots);
        for index in child.patches.iter().map(|patch| first_slot + patch) {
            slots[index] = placeholder::bind(slots[index], bindings.raw().0);
            patches.extend(placeholder::parameter(slots[index].address()).map(|_| index));
        }
        for mut node in child.nodes.iter().cloned() {
            relocate(&mut node, first_slot, &places, self.label.as_ref());
            node.after.iter_mut().for_each(|earlier| *earlier += first_node);
            self.push(node);
        }
        Ok(())
    }

    /// Notes that blocks go `levels` deeper than the open one.
    fn reach(&mut self, levels: usize) -> Result<()> {
        let depth = self.outer.len() + levels;
        if depth > MAX_DEPTH {
            let message =
                format!("cases and loops nest {depth} deep, and the limit is {MAX_DEPTH}");
            return Err(Error::invalid(message));
        }
        self.recorded.depth = self.recorded.depth.max(depth);
        Ok(())
    }

    pub(super) fn begin_block(&mut self) -> Result<()> {
        self.reach(1)?;
        self.blocks_begun += 1;
        let inner = Block { number: self.blocks_begun, ..Block::default() };
        self.outer.push(std::mem::replace(&mut self.block, inner));
        Ok(())
    }

    pub(super) fn end_block(&mut self) -> Vec<Node> {
        let inner = std::mem::replace(&mut self.block, self.outer.pop().unwrap_or_default());
        for (kind, numbers) in inner.temporaries {
            self.block.temporaries.entry(kind).or_default().extend(numbers);
        }
        inner.nodes
    }

    pub(super) fn finish(self) -> Recorded {
        let (mut recorded, nodes) = (self.recorded, self.block.nodes);
        let mut touches = footprint::of(nodes.iter().flat_map(|node| &node.touches), true);
        for touch in &mut touches {
            let Target { memory, is_temporary } = &recorded.targets[touch.target];
            if *is_temporary {
                (touch.span, touch.access) =
                    (Span { start: 0, end: memory.bytes }, Access::Overwrite);
            } else if let Some(number) = placeholder::parameter(memory.ptr) {
                recorded.parameters[number].is_written |= touch.access != Access::Read;
            }
        }
        touches.dedup_by(|a, b| a.target == b.target && recorded.targets[a.target].is_temporary);
        for parameter in &mut recorded.parameters {
            if let Source::Parameter(placeholder) =
                &recorded.targets[parameter.target].memory.source
            {
                parameter.alignment = placeholder.alignment();
            }
        }
        Recorded { nodes, footprint: touches, ..recorded }
    }
}

/// Moves a node of another recording to this one's slots and targets.
fn relocate(
    node: &mut Node,
    first_slot: usize,
    places: &[(usize, usize)],
    label: Option<&Arc<str>>,
) {
    node.slots = node.slots.start + first_slot..node.slots.end + first_slot;
    node.label = node.label.take().or_else(|| label.cloned());
    for Touched { target, span, .. } in &mut node.touches {
        let (number, offset) = places[*target];
        (*target, *span) = (number, Span { start: span.start + offset, end: span.end + offset });
    }
    if let Work::Control(_, blocks) = &mut node.work {
        blocks.iter_mut().flatten().for_each(|inner| relocate(inner, first_slot, places, label));
    }
}
