//! CUDA's conditional nodes, and the values that steer them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Content, Graph, Node, NodeType, flatten};
use crate::engine::task::{Form, Task};
use crate::engine::{Id, Session, new_id};
use crate::refusal::{Outcome, refusal, require, undefined};
use crate::settings::{Version, settings};

/// The device function, for the simulated compiler. A handle is the address of its value.
pub(crate) const SETTER: &str = "
extern \"C\" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value) {
    *(volatile unsigned long long*)handle = value;
}
";

/// Wider than any value that a kernel can set.
const UNSET: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(super) struct Condition {
    /// Never freed, since a kernel may have kept its address.
    value: &'static AtomicU64,
    default: Option<u32>,
    context: Id,
    has_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Branching {
    If,
    While,
    Switch,
}

#[derive(Clone)]
pub(super) struct Conditional {
    pub(super) branching: Branching,
    pub(super) condition: Condition,
    /// Callers are lent this list.
    pub(super) bodies: Arc<[Id]>,
}

impl Condition {
    /// Begins a launch, into which no earlier value carries over.
    pub(super) fn reset(&self) {
        self.value.store(self.default.map_or(UNSET, u64::from), Ordering::Relaxed);
    }

    pub(super) fn get(&self) -> Outcome<usize> {
        match self.value.load(Ordering::Relaxed) {
            UNSET => Err(undefined!(LaunchFailed, "a condition has no default and was not set")),
            value => Ok(value as usize),
        }
    }
}

impl Conditional {
    pub(super) fn check_body(&self, body: &[Node]) -> Outcome {
        for node in flatten(body) {
            let is_pageable =
                matches!(node.form(), Some(Form::Copy(places)) if places.contains(&None));
            let is_allowed = node.kind() != NodeType::Host && !node.allocates() && !is_pageable;
            require!(
                is_allowed,
                NotSupported,
                "a body has a node of {} that calls the host, allocates or copies pageable memory",
                node.call
            );
            if let Content::Task(Task::Kernel(kernel)) = &node.content {
                let is_same = kernel.context == self.condition.context;
                require!(is_same, InvalidValue, "a body has a kernel of another context");
            }
        }
        Ok(())
    }
}

fn require_driver(least: Version, what: &str) -> Outcome {
    let (is_new, Version(major, minor)) = (settings().cuda_version >= least, least);
    require!(is_new, NotSupported, "{what} need a driver for CUDA {major}.{minor}");
    Ok(())
}

impl Session {
    pub(crate) fn create_condition(
        &mut self,
        graph: Id,
        context: Id,
        default: Option<u32>,
    ) -> Outcome<u64> {
        require_driver(Version(12, 3), "conditional nodes")?;
        self.context(context)?;
        let conditions = &mut self.graph_mut(graph)?.conditions;
        let value = &*Box::leak(Box::new(AtomicU64::new(UNSET)));
        conditions.push(Condition { value, default, context, has_node: false });
        Ok(value.as_ptr() as u64)
    }

    /// Takes a condition of the graph, or of one that the graph is a body in.
    fn claim_condition(&mut self, graph: Id, handle: u64, context: Id) -> Outcome<Condition> {
        let Graph { conditions, parent, .. } = self.graph_mut(graph)?;
        let Some(found) = conditions.iter_mut().find(|it| it.value.as_ptr() as u64 == handle)
        else {
            let parent =
                parent.ok_or_else(|| refusal!(InvalidValue, "the handle is not the graph's"))?;
            return self.claim_condition(parent, handle, context);
        };
        require!(found.context == context, InvalidValue, "the handle belongs to another context");
        require!(!found.has_node, InvalidValue, "the handle already has a node");
        found.has_node = true;
        Ok(*found)
    }

    /// Returns the node, and its list of bodies.
    pub(crate) fn add_conditional(
        &mut self,
        (graph, after): (Id, &[Id]),
        (handle, context): (u64, Id),
        branching: Branching,
        count: u32,
    ) -> Outcome<(Id, *const Id)> {
        let most = [2, 1, u32::MAX][branching as usize];
        require!(
            (1..=most).contains(&count),
            InvalidValue,
            "{branching:?} cannot have {count} bodies"
        );
        if branching == Branching::Switch || count == 2 {
            require_driver(Version(12, 8), "a switch and an else")?;
        }
        self.indices(graph, after)?;
        let condition = self.claim_condition(graph, handle, context)?;
        let bodies: Arc<[Id]> = (0..count).map(|_| new_id()).collect();
        let body = |&id| (id, Graph { parent: Some(graph), ..Graph::default() });
        self.graphs.graphs.extend(bodies.iter().map(body));
        let (list, node) = (bodies.as_ptr(), Conditional { branching, condition, bodies });
        Ok((self.add(graph, after, Content::Conditional(node))?, list))
    }

    /// Refuses a graph in which a handle has no node, as instantiation may.
    pub(super) fn check_conditions(&self, id: Id) -> Outcome {
        let graph = self.graph(id)?;
        let are_used = graph.conditions.iter().all(|condition| condition.has_node);
        require!(are_used, InvalidValue, "a conditional handle has no node");
        graph.nodes.iter().try_for_each(|node| match &node.content {
            Content::Conditional(it) => {
                it.bodies.iter().try_for_each(|&id| self.check_conditions(id))
            }
            _ => Ok(()),
        })
    }
}
