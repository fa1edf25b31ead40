//! One launch of a graph: the order of its nodes, their races, and running them.

use std::thread;

use super::conditional::{Branching, Conditional};
use super::{Content, Node};
use crate::engine::memory::Use;
use crate::engine::stream::Action;
use crate::engine::{Id, Session};
use crate::ledger;
use crate::refusal::{Outcome, Refusal};

/// A graph's nodes, with a hold on all that they use.
pub(in crate::engine) struct Plan {
    steps: Vec<Step>,
    /// A seeded choice among the orders that the edges allow.
    order: Vec<usize>,
}

struct Step {
    call: &'static str,
    after: Vec<usize>,
    uses: Vec<Use>,
    action: Action,
    conditional: Option<Conditional>,
    inner: Vec<Plan>,
}

/// Sorts nodes after their dependencies. `pick` is given the number of nodes that are ready, of
/// which the last became so most lately.
fn sort(after: &[&[usize]], mut pick: impl FnMut(usize) -> usize) -> Vec<usize> {
    let mut waiting: Vec<usize> = after.iter().map(|edges| edges.len()).collect();
    let mut dependents = vec![Vec::new(); after.len()];
    for (node, edges) in after.iter().enumerate() {
        edges.iter().for_each(|&earlier| dependents[earlier].push(node));
    }
    let mut ready: Vec<usize> = (0..after.len()).filter(|&node| waiting[node] == 0).collect();
    let mut order = Vec::new();
    while !ready.is_empty() {
        let node = ready.swap_remove(pick(ready.len()));
        order.push(node);
        for &later in &dependents[node] {
            waiting[later] -= 1;
            ready.extend((waiting[later] == 0).then_some(later));
        }
    }
    order
}

impl Step {
    /// The bytes that it is known to touch, or that it may.
    fn known_uses(&self) -> Vec<Use> {
        let own = self.uses.iter().filter(|used| !used.bytes.is_empty()).cloned();
        own.chain(self.inner.iter().flat_map(Plan::uses)).collect()
    }
}

impl Plan {
    pub(super) fn uses(&self) -> Vec<Use> {
        self.steps.iter().flat_map(Step::known_uses).collect()
    }

    pub(in crate::engine) fn has_collective(&self) -> bool {
        let within = |step: &Step| step.inner.iter().any(Self::has_collective);
        self.steps.iter().any(|step| step.action.has_collective() || within(step))
    }

    fn reset_conditions(&self) {
        for step in &self.steps {
            step.conditional.iter().for_each(|conditional| conditional.condition.reset());
            step.inner.iter().for_each(Self::reset_conditions);
        }
    }
}

/// Reports each node that conflicts with one which no path orders it with.
pub(super) fn report_races(plan: &Plan) {
    // The steps so far that state their bytes. For each step, a bit for each of those that is
    // before it, or is it.
    let mut seen: Vec<(&Step, Vec<Use>)> = Vec::new();
    let mut ordered: Vec<Vec<u64>> = vec![Vec::new(); plan.steps.len()];
    for &index in &plan.order {
        let step = &plan.steps[index];
        step.inner.iter().for_each(report_races);
        let (uses, mut bits) = (step.known_uses(), vec![0; seen.len() / 64 + 1]);
        for &earlier in &step.after {
            bits.iter_mut().zip(&ordered[earlier]).for_each(|(bits, more)| *bits |= more);
        }
        if !uses.is_empty() {
            let groups = seen.chunks(64).zip(&bits).filter(|(_, bits)| **bits != u64::MAX);
            let mut unordered = groups.flat_map(|(group, bits)| {
                group.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 0)
            });
            let conflicts = |old: &Use| uses.iter().any(|new| new.conflicts(old));
            if let Some((_, (other, _))) = unordered.find(|(_, (_, old))| old.iter().any(conflicts))
            {
                ledger::violation(format!(
                    "{}: a node of {} races with one of {}, as no path orders them and one writes \
                     bytes that the other uses",
                    ledger::current_call(),
                    step.call,
                    other.call
                ));
            }
            bits[seen.len() / 64] |= 1 << (seen.len() % 64);
            seen.push((step, uses));
        }
        ordered[index] = bits;
    }
}

impl Session {
    pub(super) fn plan(&mut self, nodes: &[Node]) -> Plan {
        let edges: Vec<_> = nodes.iter().map(|node| &node.after[..]).collect();
        let order = sort(&edges, |ready| self.schedule.pick(ready));
        let step = |node: &Node| {
            let ((uses, action), conditional) = match &node.content {
                Content::Task(task) => (self.bind(task), None),
                Content::Conditional(it) => ((Vec::new(), Action::Nothing), Some(it.clone())),
            };
            let inner = node.inner.iter().map(|inner| self.plan(inner)).collect();
            Step { call: node.call, after: node.after.clone(), uses, action, conditional, inner }
        };
        Plan { steps: nodes.iter().map(step).collect(), order }
    }

    pub(in crate::engine) fn run_graph(&mut self, context: Id, plan: &Plan) -> Outcome {
        plan.reset_conditions();
        self.run_plan(context, plan)
    }

    fn run_plan(&mut self, context: Id, plan: &Plan) -> Outcome {
        for step in plan.order.iter().map(|&index| &plan.steps[index]) {
            self.check_health(context)?;
            self.run(context, &step.uses, &step.action).map_err(|fault| Refusal {
                reason: format!("a node of {}: {}", step.call, fault.reason),
                ..fault
            })?;
            let chosen = match &step.conditional {
                None => continue,
                Some(Conditional { branching: Branching::While, condition, .. }) => {
                    while condition.get()? != 0 {
                        self.run_plan(context, &step.inner[0])?;
                        // Even an empty body must let the program end the loop, or the context.
                        self.unlocked(thread::yield_now);
                        self.check_health(context)?;
                    }
                    continue;
                }
                Some(it) if it.branching == Branching::If => usize::from(it.condition.get()? == 0),
                Some(switch) => switch.condition.get()?,
            };
            step.inner.get(chosen).map_or(Ok(()), |inner| self.run_plan(context, inner))?;
        }
        Ok(())
    }
}
