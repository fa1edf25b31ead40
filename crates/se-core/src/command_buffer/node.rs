//! A finished recording: a graph of commands over one list of arguments.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::HostFn;
use crate::backend::{Fill, Operation, RawArgs};
use crate::command::{Shape, Slot};
use crate::memory::{Allocation, Holding};
use crate::order::{Access, Span};
use crate::plugin::Dispatch;
use crate::{Error, Kernel, LaunchConfig, Result, trace};

/// What a recorded command does. Unlike a queued one, it owns what it needs and can run again.
#[derive(Clone)]
pub(crate) enum Work {
    Launch(Kernel, LaunchConfig),
    Call(Arc<dyn Operation>),
    /// Source, destination.
    Copy(Shape),
    /// Destination.
    Fill(Fill),
    Host(Arc<HostFn>),
    Join,
    Control(Flow, Vec<Vec<Node>>),
}

/// How the blocks of a control command run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Takes a byte. The blocks are for true and for false.
    IfElse,
    /// Takes an `i32`.
    Case,
    /// Takes a byte. The blocks are the condition and the body.
    While,
    Repeat(u64),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(super) work: Work,
    /// Its arguments, within the recording's.
    pub(super) slots: Range<usize>,
    /// Earlier nodes of its block.
    pub(super) after: Vec<usize>,
    pub(super) touches: Vec<Touched>,
    pub(super) label: Option<Arc<str>>,
    /// The library call that it is a part of.
    pub(super) dispatch: Option<Dispatch>,
}

/// Bytes of a target.
#[derive(Clone, Copy)]
pub(super) struct Touched {
    pub(super) target: usize,
    pub(super) span: Span,
    pub(super) access: Access,
}

/// An allocation that the recording names.
pub(super) struct Target {
    pub(super) memory: Holding,
    /// Whether it was allocated in a recording, so that no submission needs its old contents.
    pub(super) is_temporary: bool,
}

pub(super) struct Parameter {
    pub(super) target: usize,
    pub(super) alignment: usize,
    pub(super) is_written: bool,
}

#[derive(Default)]
pub(super) struct Recorded {
    pub(super) nodes: Vec<Node>,
    pub(super) slots: Vec<Slot>,
    /// The slots that point into a parameter.
    pub(super) patches: Vec<usize>,
    pub(super) targets: Vec<Target>,
    /// Each target's number, by its [`key`].
    pub(super) numbers: HashMap<usize, usize>,
    pub(super) parameters: Vec<Parameter>,
    /// What a submission reads and writes, in order of target.
    pub(super) footprint: Vec<Touched>,
    /// How deeply its blocks nest.
    pub(super) depth: usize,
}

/// What tells allocations apart.
pub(super) fn key(allocation: &Allocation) -> usize {
    std::ptr::from_ref(allocation).addr()
}

impl Node {
    pub(super) fn blocks(&self) -> &[Vec<Self>] {
        match &self.work {
            Work::Control(_, blocks) => blocks,
            _ => &[],
        }
    }

    /// Whether `test` holds for its work, or for any within it.
    pub(super) fn has(&self, test: fn(&Work) -> bool) -> bool {
        test(&self.work) || self.blocks().iter().flatten().any(|node| node.has(test))
    }

    /// What a trace says of it. A join takes no time.
    pub(super) fn describe(&self, args: RawArgs<'_>) -> Option<trace::Work> {
        let work = match &self.work {
            Work::Launch(kernel, config) => trace::Work::launch(kernel.name(), config),
            Work::Call(operation) => trace::Work::new("library", operation.name()),
            Work::Copy(shape) => trace::Work::transfer("copy", shape.width * shape.rows),
            Work::Fill(_) => trace::Work::fill(args),
            Work::Host(_) => trace::Work::new("host", self.work.to_string()),
            Work::Control(..) => trace::Work::new("group", self.work.to_string()),
            Work::Join => return None,
        };
        Some(work.recorded(self.label.clone(), self.dispatch))
    }

    fn has_kind_of(&self, other: &Self) -> bool {
        match (&self.work, &other.work) {
            (Work::Launch(ours, _), Work::Launch(theirs, _)) => ours == theirs,
            (Work::Call(ours), Work::Call(theirs)) => ours.name() == theirs.name(),
            (Work::Control(Flow::Repeat(_), _), Work::Control(Flow::Repeat(_), _)) => true,
            (Work::Control(ours, a), Work::Control(theirs, b)) => {
                ours == theirs && a.len() == b.len()
            }
            (ours, theirs) => std::mem::discriminant(ours) == std::mem::discriminant(theirs),
        }
    }
}

impl Work {
    pub(super) fn is_host_step(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    pub(super) fn is_control(&self) -> bool {
        matches!(self, Self::Control(..))
    }

    pub(super) fn is_loop(&self) -> bool {
        matches!(self, Self::Control(Flow::While | Flow::Repeat(_), _))
    }
}

impl Recorded {
    pub(super) fn memory_of(&self, parameter: &Parameter) -> &Allocation {
        &self.targets[parameter.target].memory
    }

    /// Checks that it can take the place of `old`.
    pub(super) fn check_shape(&self, old: &Self) -> Result<()> {
        let sizes = |recorded: &Self| -> Vec<_> {
            recorded
                .parameters
                .iter()
                .map(|parameter| recorded.memory_of(parameter).bytes)
                .collect()
        };
        let (new_sizes, old_sizes) = (sizes(self), sizes(old));
        let difference = match new_sizes == old_sizes {
            true => difference(&self.nodes, &old.nodes),
            false => {
                Some(format!("the parameters have {new_sizes:?} bytes, and had {old_sizes:?}"))
            }
        };
        difference.map_or(Ok(()), |difference| {
            Err(Error::invalid(format!("an update can't change the shape: {difference}"))
                .with_help("record a new command buffer"))
        })
    }
}

fn difference(new: &[Node], old: &[Node]) -> Option<String> {
    if new.len() != old.len() {
        return Some(format!("there are {} commands, and were {}", new.len(), old.len()));
    }
    new.iter().zip(old).enumerate().find_map(|(index, (new, old))| {
        if !new.has_kind_of(old) {
            return Some(format!("command {index} is a {}, and was a {}", new.work, old.work));
        }
        if new.after != old.after {
            let (new, old) = (&new.after, &old.after);
            return Some(format!("command {index} follows {new:?}, and followed {old:?}"));
        }
        let inner = new.blocks().iter().zip(old.blocks()).find_map(|(a, b)| difference(a, b));
        inner.map(|inner| format!("within command {index}, {inner}"))
    })
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Launch(kernel, _) => return write!(f, "launch of {:?}", kernel.name()),
            Self::Control(Flow::Case, all) => return write!(f, "case of {} branches", all.len()),
            Self::Call(operation) => operation.name(),
            Self::Copy(_) => "copy",
            Self::Fill(_) => "fill",
            Self::Host(_) => "host step",
            Self::Join => "join",
            Self::Control(Flow::IfElse, _) => "conditional",
            Self::Control(Flow::While, _) => "while loop",
            Self::Control(Flow::Repeat(_), _) => "repeat loop",
        })
    }
}
