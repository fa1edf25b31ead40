//! Changes to an executable graph, which hold for its later launches.

use std::sync::Arc;

use super::{Content, Node};
use crate::engine::task::{Form, Task};
use crate::engine::{Id, Session};
use crate::refusal::{Outcome, refusal};

/// Why a graph cannot update another. Both vendors number these alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Function = 7,
}

/// A change, and the node of the new graph that has it, or 0.
pub(crate) type Mismatch = (Change, Id);

/// Nodes are paired in the order of their creation, and so are their dependencies.
fn compare(old: &[Node], new: &[Node]) -> Result<(), Mismatch> {
    if old.len() != new.len() {
        return Err((Change::Topology, 0));
    }
    for (old, new) in old.iter().zip(new) {
        difference(old, new).map_or(Ok(()), |change| Err((change, new.id)))?;
        old.inner.iter().zip(&new.inner).try_for_each(|(old, new)| compare(old, new))?;
    }
    Ok(())
}

fn difference(old: &Node, new: &Node) -> Option<Change> {
    if old.after != new.after {
        return Some(Change::Topology);
    }
    if old.kind() != new.kind() {
        return Some(Change::NodeType);
    }
    let is_library = |node: &Node| matches!(node.form(), Some(Form::Library { .. }));
    match (&old.content, &new.content) {
        (Content::Task(Task::Kernel(old)), Content::Task(Task::Kernel(new))) => {
            let is_alike = old.launch.is_cooperative == new.launch.is_cooperative;
            (old.context != new.context || !is_alike).then_some(Change::Function)
        }
        (Content::Conditional(old), Content::Conditional(new)) => {
            let is_alike = old.branching == new.branching && old.bodies.len() == new.bodies.len();
            (!is_alike).then_some(Change::Parameters)
        }
        _ if old.form() == new.form() => None,
        // Another routine of a library may be any number of nodes.
        _ if is_library(old) || is_library(new) => Some(Change::Topology),
        _ => Some(Change::Parameters),
    }
}

impl Session {
    /// Takes the parameters of `graph`, or changes nothing and tells `report` why.
    pub(crate) fn update_executable(
        &mut self,
        id: Id,
        graph: Id,
        report: impl FnOnce(Mismatch),
    ) -> Outcome {
        let nodes = self.finished(graph)?;
        if let Err(mismatch) = compare(&self.executable(id)?.nodes, &nodes) {
            report(mismatch);
            return Err(refusal!(UpdateFailure, "the graphs differ in {:?}", mismatch.0));
        }
        self.check_idle(id)?;
        let executable = self.executable(id)?;
        (executable.nodes, executable.is_checked) = (Arc::new(nodes), false);
        Ok(())
    }
}
