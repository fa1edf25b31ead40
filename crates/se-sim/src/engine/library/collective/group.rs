//! Groups of calls, and the job that each becomes. A call outside a group is a group of one.
//!
//! A job waits on the host for the other ranks when it initializes, finalizes, or first uses a
//! connection. That of a non-blocking communicator moves on only when it is polled.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::transfer::Transfer;
use super::{Communicators, DEADLOCK_ADVICE};
use crate::engine::memory::Use;
use crate::engine::{Driver, Id, Session, new_id};
use crate::ledger;
use crate::refusal::{Code, Outcome, Refusal, refusal, require, undefined};
use crate::settings::settings;

const FINALIZED: &str = "final";

pub(super) enum Step {
    Initialize,
    Finalize,
    /// With its stream.
    Transfer(Id, Transfer, Vec<Use>),
}

/// The calls of a group, each with its communicator.
#[derive(Default)]
pub(crate) struct Group {
    depth: usize,
    steps: Vec<(Id, Step)>,
}

pub(super) struct Job {
    steps: Vec<(Id, Step)>,
    members: Vec<Id>,
    was_polled: bool,
}

/// Who made a member's latest call on a topic, which is its `count`th, and in which job.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    count: u64,
    thread: ThreadId,
    job: Id,
}

thread_local! {
    static GROUPS: [RefCell<Group>; 2] = Default::default();
}

impl Group {
    /// Acts on this thread's group. One that is ending has none.
    fn with<T>(driver: &Driver, action: impl FnOnce(&mut Self) -> T) -> T {
        match GROUPS.try_with(|_| ()) {
            Ok(()) => {
                GROUPS.with(|groups| action(&mut groups[driver.vendor as usize].borrow_mut()))
            }
            Err(_) => action(&mut Self::default()),
        }
    }

    pub(crate) fn open(driver: &Driver) {
        Self::with(driver, |group| group.depth += 1);
    }

    /// Leaves a level, and gives the calls if that was the last. Even a failing call does this.
    pub(crate) fn close(driver: &Driver) -> Outcome<Self> {
        Self::with(driver, |group| {
            require!(group.depth > 0, IllegalState, "no group was started on this thread");
            group.depth -= 1;
            Ok(if group.depth == 0 { std::mem::take(group) } else { Self::default() })
        })
    }
}

impl Session {
    /// Adds a step to this thread's group, or else does it.
    pub(super) fn issue(&mut self, id: Id, step: Step) -> Outcome {
        let alone = Group::with(self.driver, |group| {
            group.steps.push((id, step));
            (group.depth == 0).then(|| std::mem::take(group))
        });
        alone.map_or(Ok(()), |group| self.end_group(group))
    }

    pub(crate) fn end_group(&mut self, Group { steps, .. }: Group) -> Outcome {
        let mut members = Vec::new();
        for (id, _) in &steps {
            members.extend(Some(*id).filter(|id| !members.contains(id)));
        }
        let (id, job) = (new_id(), Job { steps, members, was_polled: false });
        let is_blocking = self.start_job(id, &job).map_err(|it| self.fail(&job.members, it))?;
        let members = job.members.clone();
        self.communicators.jobs.insert(id, job);
        require!(is_blocking, NotReady, "it goes on in the background");
        let deadline = Instant::now() + settings().patience;
        loop {
            match self.advance(id) {
                Err(waiting) if waiting.code == Code::NotReady && Instant::now() > deadline => {
                    self.communicators.jobs.remove(&id);
                    let hang = undefined!(
                        IllegalState,
                        "it would hang, as {}; a thread that drives several ranks must group its \
                         calls, and only a non-blocking communicator can give up",
                        waiting.reason
                    );
                    return Err(self.fail(&members, hang));
                }
                Err(waiting) if waiting.code == Code::NotReady => {
                    self.unlocked(|| thread::sleep(Duration::from_millis(1)));
                }
                outcome => return outcome,
            }
        }
    }

    /// A group's failure is fatal to all its communicators.
    fn fail(&mut self, members: &[Id], error: Refusal) -> Refusal {
        for member in members.iter().filter_map(|id| self.communicators.members.get(id)) {
            member.link.error.get_or_init(|| Refusal { is_undefined: false, ..error.clone() });
        }
        error
    }

    /// Checks a job and tells the other ranks of it. Returns whether its caller has to wait.
    fn start_job(&mut self, job: Id, Job { steps, members, .. }: &Job) -> Outcome<bool> {
        let modes = members.iter().map(|&id| Ok(self.member(id)?.is_blocking));
        let modes = modes.collect::<Outcome<Vec<_>>>()?;
        let is_mixed = modes.contains(&true) && modes.contains(&false);
        require!(!is_mixed, IllegalState, "a group has blocking and non-blocking communicators");
        let inits = steps.iter().filter(|(_, step)| matches!(step, Step::Initialize)).count();
        if inits != 0 && inits != steps.len() {
            return Err(undefined!(IllegalState, "a group mixes initialization with other calls"));
        }
        let mut earlier: Vec<&Use> = Vec::new();
        for (_, step) in steps {
            let Step::Transfer(_, Transfer { call, .. }, uses) = step else { continue };
            if uses.iter().any(|new| earlier.iter().any(|old| old.conflicts(new))) {
                return Err(undefined!(
                    IllegalState,
                    "{call} shares bytes with another call of its group, and one writes them"
                ));
            }
            earlier.extend(uses);
        }
        for (id, step) in steps {
            let member = self.member(*id)?;
            member.job = job;
            match step {
                Step::Initialize => member.link.enroll(member.device),
                Step::Finalize => member.link.announce(FINALIZED, &[]),
                Step::Transfer(_, transfer, _) => self.introduce(*id, transfer)?,
            }
        }
        Ok(!modes.contains(&false))
    }

    /// Reports a thread that waited for one rank's call before it made another's, as any may block.
    fn introduce(&mut self, id: Id, transfer: &Transfer) -> Outcome {
        let ([ours, theirs], thread) = (&transfer.topics, thread::current().id());
        let member = self.member(id)?;
        let (link, job) = (Arc::clone(&member.link), member.job);
        let count = member.callers.get(ours).map_or(0, |caller| caller.count + 1);
        member.callers.insert(ours.clone(), Caller { count, thread, job });
        link.announce(ours, &[]);
        let waited = self.communicators.members.values().find(|peer| {
            let is_peer =
                peer.link.folder == link.folder && transfer.peers.contains(&peer.link.rank);
            peer.callers.get(theirs).is_some_and(|it| {
                let is_over = it.job != job && !self.communicators.jobs.contains_key(&it.job);
                is_peer && it.count == count && it.thread == thread && is_over
            })
        });
        if let Some(peer) = waited {
            ledger::violation(format!(
                "{}: one thread called for rank {} and then for rank {}, not in one group",
                transfer.call, peer.link.rank, link.rank
            ));
        }
        Ok(())
    }

    /// What a poll of a non-blocking communicator does. The first learns nothing.
    pub(super) fn poll_job(&mut self, id: Id) -> Outcome {
        let Some(job) = self.communicators.jobs.get_mut(&id) else { return Ok(()) };
        require!(std::mem::replace(&mut job.was_polled, true), NotReady, "it has just begun");
        self.advance(id).inspect_err(|error| {
            if error.is_undefined {
                ledger::violation(format!("a call in the background: {}", error.reason));
            }
        })
    }

    /// Ends a job, unless it has to wait.
    fn advance(&mut self, id: Id) -> Outcome {
        let job = self.communicators.jobs.remove(&id);
        let job = job.ok_or_else(|| refusal!(IllegalState, "the communicator was aborted"))?;
        let members = job.members.clone();
        let arrived = job.steps.iter().try_for_each(|(id, step)| self.check_arrivals(*id, step));
        match arrived.or_else(|waiting| self.check_cycle(&job).and(Err(waiting))) {
            Err(waiting) if waiting.code == Code::NotReady => {
                self.communicators.jobs.insert(id, job);
                Err(waiting)
            }
            ready => {
                ready.and_then(|()| self.launch_job(job)).map_err(|it| self.fail(&members, it))
            }
        }
    }

    fn check_arrivals(&mut self, id: Id, step: &Step) -> Outcome {
        let member = self.member(id)?;
        let (link, latest) = (Arc::clone(&member.link), member.latest);
        let absent = match step {
            Step::Initialize => link.absentee()?,
            Step::Finalize => {
                self.poll(latest.as_slice())?;
                (0..link.size)
                    .find(|&rank| !link.has_announced(FINALIZED, rank) && !link.has_left(rank))
            }
            Step::Transfer(_, transfer, _) => transfer.stranger(&link),
        };
        absent.map_or(Ok(()), |rank| Err(refusal!(NotReady, "rank {rank} has not made its call")))
    }

    /// Refuses a job that waits for a rank which cannot call before that same job has ended.
    fn check_cycle(&self, first: &Job) -> Outcome {
        let Communicators { members, jobs } = &self.communicators;
        let awaited = |(id, step): &(Id, Step)| {
            let (Step::Transfer(_, transfer, _), link) = (step, &members.get(id)?.link) else {
                return None;
            };
            let rank = transfer.stranger(link)?;
            members.iter().find(|(_, it)| it.link.folder == link.folder && it.link.rank == rank)
        };
        let mut job = Some(first);
        for _ in 0..=jobs.len() {
            let Some((id, peer)) = job.and_then(|job| job.steps.iter().find_map(awaited)) else {
                break;
            };
            if first.members.contains(id) {
                return Err(undefined!(IllegalState, "{DEADLOCK_ADVICE}"));
            }
            job = jobs.get(&peer.job);
        }
        Ok(())
    }

    /// Launches one kernel for each communicator, in the order in which the group named them.
    fn launch_job(&mut self, Job { mut steps, members, .. }: Job) -> Outcome {
        for id in members {
            let (mut streams, mut transfers, mut held) = (Vec::new(), Vec::new(), Vec::new());
            for (_, step) in steps.extract_if(.., |(owner, _)| *owner == id) {
                if let Step::Transfer(stream, transfer, uses) = step {
                    streams.extend(Some(stream).filter(|it| !streams.contains(it)));
                    transfers.push(transfer);
                    held.extend(uses);
                }
            }
            if !transfers.is_empty() {
                let link = Arc::clone(&self.member(id)?.link);
                let done = self.launch_transfers(link, &streams, (transfers, held))?;
                let member = self.member(id)?;
                member.latest = done.or(member.latest);
            }
        }
        Ok(())
    }

    /// Ends the job of a communicator that is going. That fails the rest of its group.
    pub(super) fn cancel_job(&mut self, id: Id) {
        if let Some(job) = self.communicators.jobs.remove(&id) {
            self.fail(&job.members, refusal!(IllegalState, "its group was aborted"));
        }
    }
}
