//! The kernel that does one communicator's transfers of one group, and the search for deadlocks.
//!
//! A device runs these kernels one at a time, in the order of their launch, as it may when it has no
//! room for two. Each says its part when its turn comes, and ends once its peers have said theirs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use super::link::{DEADLOCK, End, Link};
use super::transfer::Transfer;
use super::{DEADLOCK_ADVICE, REMOTE_ERROR};
use crate::engine::graph::capture::Mark;
use crate::engine::memory::Use;
use crate::engine::stream::{Action, Point};
use crate::engine::task::{Form, Task};
use crate::engine::{Id, Session, Vendor};
use crate::refusal::{Outcome, Refusal, refusal, require, undefined};
use crate::settings::settings;
use crate::{ledger, lock};

/// The kernels that have begun and not ended.
static RUNNING: Mutex<Vec<Weak<Kernel>>> = Mutex::new(Vec::new());

struct Kernel {
    link: Arc<Link>,
    device: (Vendor, usize),
    transfers: Vec<Transfer>,
    run: Mutex<Run>,
}

/// How far a kernel is. One in a graph runs many times.
#[derive(Clone, Default)]
enum Run {
    #[default]
    Queued,
    /// With the number of each transfer's messages.
    Waiting(Vec<u64>),
    /// It was made to fail, and stays until it is aborted.
    Broken,
}

impl Kernel {
    /// The ranks that it waits for.
    fn missing(&self) -> BTreeSet<usize> {
        let Run::Waiting(numbers) = lock(&self.run).clone() else { return BTreeSet::new() };
        let peers = self.transfers.iter().zip(numbers).flat_map(|(transfer, number)| {
            let is_missing =
                move |&peer: &usize| !self.link.has_received(&transfer.topics[1], peer, number);
            transfer.peers.iter().copied().filter(is_missing)
        });
        peers.filter(|_| self.link.end.get().is_none()).collect()
    }

    /// Whether it waits, through other devices, for its own end.
    fn is_in_cycle(&self) -> bool {
        let mut running: Vec<_> = lock(&RUNNING).iter().filter_map(Weak::upgrade).collect();
        running.retain(|kernel| !kernel.link.is_deadlocked());
        let awaited = |kernel: &Self| -> Vec<usize> {
            kernel.missing().into_iter().filter_map(|rank| kernel.link.device_of(rank)).collect()
        };
        let (mut open, mut seen) = (awaited(self), BTreeSet::new());
        while let Some(device) = open.pop() {
            if seen.insert(device) {
                let there = running.iter().filter(|it| it.device == (self.device.0, device));
                open.extend(there.flat_map(|kernel| awaited(kernel)));
            }
        }
        seen.contains(&self.device.1)
    }

    fn begin(self: &Arc<Self>) -> Run {
        let is_hit = |name: &mut String| self.transfers.iter().any(|it| it.call == name);
        if let Some(call) = settings().fault.take_if(is_hit) {
            let reason = format!("{call} was made to fail");
            self.link.error.get_or_init(|| Refusal {
                code: REMOTE_ERROR,
                reason,
                is_undefined: false,
            });
            return Run::Broken;
        }
        let mut running = lock(&RUNNING);
        running.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&Arc::downgrade(self)));
        running.push(Arc::downgrade(self));
        let send = |transfer: &Transfer| {
            // SAFETY: the operation holds the memory.
            self.link.send(&transfer.topics[0], &transfer.peers, unsafe { transfer.message() })
        };
        Run::Waiting(self.transfers.iter().map(send).collect())
    }

    /// Begins if it has not, and tells whether it can end.
    fn has_met(self: &Arc<Self>) -> bool {
        let link = &self.link;
        if link.end.get().is_some() {
            return true;
        }
        if matches!(*lock(&self.run), Run::Queued) {
            let run = self.begin();
            *lock(&self.run) = run;
        }
        let Some(&absent) = self.missing().first() else {
            return !matches!(*lock(&self.run), Run::Broken);
        };
        if link.is_deadlocked() {
            return true;
        }
        if self.is_in_cycle() {
            let error = undefined!(IllegalState, "{}: {DEADLOCK_ADVICE}", self.transfers[0].call);
            ledger::violation(error.reason.clone());
            // Letting go of all its ranks spares the test a hang.
            link.announce(DEADLOCK, &[]);
            link.error.get_or_init(|| error);
            return true;
        }
        // Only a network tells of a peer that has gone. Its last words may have come just now.
        if settings().seed % 2 == 1 && link.has_left(absent) && self.missing().contains(&absent) {
            let gone =
                || Refusal { code: REMOTE_ERROR, ..refusal!(Unknown, "rank {absent} has left") };
            link.error.get_or_init(gone);
        }
        false
    }

    fn end(&self) -> Outcome {
        if self.link.end.get() == Some(&End::Destroyed) {
            return Err(undefined!(IllegalAddress, "its communicator was destroyed"));
        }
        let run = std::mem::take(&mut *lock(&self.run));
        for (index, transfer) in self.transfers.iter().enumerate() {
            let messages = match &run {
                Run::Waiting(numbers) if self.link.end.get().is_none() => {
                    let take = |&peer| self.link.take(&transfer.topics[1], peer, numbers[index]);
                    transfer.peers.iter().map(take).collect()
                }
                _ => None,
            };
            // SAFETY: the operation holds the memory.
            unsafe { transfer.complete(self.link.rank, messages) };
        }
        Ok(())
    }
}

/// A device's latest kernel on a stream, and its latest in a capture.
#[derive(Default)]
pub(in crate::engine) struct Turns {
    pub(in crate::engine) queued: Option<Point>,
    captured: Option<Mark>,
}

impl Session {
    /// Queues or captures a kernel that waits for all of `streams`, and that all of them wait for.
    pub(super) fn launch_transfers(
        &mut self,
        link: Arc<Link>,
        streams: &[Id],
        (transfers, uses): (Vec<Transfer>, Vec<Use>),
    ) -> Outcome<Option<Point>> {
        let (&first, others) = streams.split_first().expect("a transfer has a stream");
        let (context, capture) = (self.stream(first)?.1.context, self.capture_of(first)?);
        for &other in others {
            self.stream(other)?;
            let is_alike = self.capture_of(other)? == capture;
            require!(is_alike, IllegalState, "a group's streams are not all in the same capture");
        }
        let form = Form::Library { function: transfers[0].call, allocates: false };
        let device = (self.vendor(), self.context(context)?.device);
        let kernel = Arc::new(Kernel { link, device, transfers, run: Mutex::default() });
        let waiter = Arc::clone(&kernel);
        let task = Task::work(form, uses, Arc::new(move || kernel.end()))
            .gated(Arc::new(move || waiter.has_met()));
        let Some(capture) = capture else {
            let after = self.ends(|id, _| others.contains(&id));
            let (uses, action) = self.bind(&task);
            let done = self.enqueue(first, after, uses, action)?;
            for &other in others {
                self.enqueue(other, vec![done], Vec::new(), Action::Nothing)?;
            }
            return Ok(Some(done));
        };
        let earlier = self.context(context)?.turns.captured.clone().filter(|it| it.0 == capture);
        let marks: Vec<_> = others.iter().map(|&other| self.mark(capture, other)).collect();
        marks.into_iter().chain(earlier).try_for_each(|mark| self.join(first, Some(mark)))?;
        self.capture(capture, first, task)?;
        let mark = Some(self.mark(capture, first));
        others.iter().try_for_each(|&other| self.join(other, mark.clone()))?;
        self.context_mut(context)?.turns.captured = mark;
        Ok(None)
    }
}
