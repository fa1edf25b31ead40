//! The messages among the ranks of one group, in rounds that can be given up.
//!
//! MPI can't take back a message that is under way. So it is lent only the channel's own memory,
//! which is leaked if a round fails, and never an operand.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use se_core::{Error, ErrorKind, Result};

use crate::abi::Handle;
use crate::job::Job;
use crate::post::{Address, word};
use crate::{lock, pause};

/// How long a message that has been sent may take: after a goodbye, or after a failure.
const GRACE: Duration = Duration::from_secs(1);

/// Fails when it is time to give up.
pub(crate) type Check<'a> = &'a dyn Fn() -> Result<()>;
/// A rank of the group, and the bytes of a box that go to it or come from it.
pub(crate) type Message = (usize, Range<usize>);

#[derive(Default)]
pub(crate) struct Boxes {
    pub(crate) outbox: Vec<u8>,
    pub(crate) inbox: Vec<u8>,
    /// For the result of a reduction.
    pub(crate) spare: Vec<u8>,
}

impl Boxes {
    pub(crate) fn reserve(&mut self, bytes: usize) {
        for each in [&mut self.outbox, &mut self.inbox] {
            each.resize(bytes.max(each.len()), 0);
        }
    }
}

pub(crate) struct Channel {
    pub(crate) job: &'static Job,
    pub(crate) rank: usize,
    /// Each member's rank in the job, and its address.
    members: Vec<(usize, Address)>,
    pub(crate) boxes: Mutex<Boxes>,
}

/// A request that is not done.
struct Pending {
    request: Handle,
    peer: usize,
    is_receive: bool,
}

/// A [`Check`] that only watches the time.
pub(crate) fn within(timeout: Duration) -> impl Fn() -> Result<()> {
    let start = Instant::now();
    move || match start.elapsed() < timeout {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Timeout, format!("{timeout:?} have passed"))
            .with_help("make every rank take part, or set a longer timeout")),
    }
}

impl Channel {
    fn new(job: &'static Job, rank: usize, members: Vec<(usize, Address)>) -> Self {
        Self { job, rank, members, boxes: Mutex::default() }
    }

    /// A channel among all ranks, which all call this in the same order.
    pub(crate) fn of_all(job: &'static Job, check: Check<'_>) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let members = (0..job.size).map(|rank| (rank, Address::INTRODUCTIONS)).collect();
        let address = job.post()?.open()?;
        let all = Self::new(job, job.rank, members).gather(&address.0.to_le_bytes(), check)?;
        let members = (0..job.size).map(|rank| (rank, Address(word(&all, rank)))).collect();
        Ok(Self::new(job, job.rank, members))
    }

    /// A channel among those who give the same group, in the order of the ranks that they give.
    pub(crate) fn split(
        &self,
        place: Option<(usize, usize)>,
        check: Check<'_>,
    ) -> Result<Option<Self>> {
        let address = self.job.post()?.open()?;
        // It is closed with this, if no group takes it.
        let mut channel = Self::new(self.job, 0, vec![(self.job.rank, address)]);
        let (group, rank) = place.map_or((u64::MAX, 0), |(a, b)| (a as u64, b as u64));
        // As long as a summary of a call, and as readable, since another rank may be making one.
        let own = format!("{:8}{:120}", "", format!("split {group} {rank} {}", address.0));
        let all = self.gather(own.as_bytes(), check)?;
        let mut members = Vec::new();
        for (theirs, &(member, _)) in all.chunks(own.len()).zip(&self.members) {
            let text = String::from_utf8_lossy(&theirs[8..]);
            let words = text.strip_prefix("split").unwrap_or_default().split_whitespace();
            let [of, rank, address] = words.flat_map(str::parse).collect::<Vec<u64>>()[..] else {
                let message = format!("rank {member} calls {} instead of split", text.trim_end());
                return Err(Error::new(ErrorKind::FailedPrecondition, message));
            };
            members.extend((of == group).then_some((rank, member, Address(address))));
        }
        let Some((_, rank)) = place else { return Ok(None) };
        members.sort_by_key(|member| member.0);
        if !members.iter().map(|member| member.0).eq(0..members.len() as u64) {
            let message = "the ranks ask for different groups";
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        channel.members = members.into_iter().map(|(_, rank, address)| (rank, address)).collect();
        channel.rank = rank;
        Ok(Some(channel))
    }

    pub(crate) fn size(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn others(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        // Each starts with its neighbour, so that not all address one rank at once.
        (self.rank + 1..self.size()).chain(0..self.rank)
    }

    fn address(&self) -> Address {
        self.members[self.rank].1
    }

    /// The equally long bytes of every rank, in order.
    pub(crate) fn gather(&self, own: &[u8], check: Check<'_>) -> Result<Vec<u8>> {
        self.swap(own, self.others(), check).map(|mut all| {
            all[self.rank * own.len()..][..own.len()].copy_from_slice(own);
            all
        })
    }

    /// Sends `own` to `peers`. What each sends back is at its rank's place in the result.
    pub(crate) fn swap(
        &self,
        own: &[u8],
        peers: impl Iterator<Item = usize> + Clone,
        check: Check<'_>,
    ) -> Result<Vec<u8>> {
        let len = own.len();
        let (outbox, inbox) = (own.to_vec(), vec![0; len * self.size()]);
        let mut boxes = Boxes { outbox, inbox, ..Boxes::default() };
        let receives = peers.clone().map(|peer| (peer, peer * len..(peer + 1) * len));
        self.round(&mut boxes, peers.map(|peer| (peer, 0..len)), receives, check)?;
        Ok(boxes.inbox)
    }

    /// Sends from the outbox and receives into the inbox, all at once. The receives are disjoint.
    pub(crate) fn round(
        &self,
        boxes: &mut Boxes,
        sends: impl IntoIterator<Item = Message>,
        receives: impl IntoIterator<Item = Message>,
        check: Check<'_>,
    ) -> Result<()> {
        let mut pending = Vec::new();
        let start = || {
            let post = self.job.post()?;
            let (room, inbox) = (boxes.inbox.len(), boxes.inbox.as_mut_ptr());
            for (peer, bytes) in receives {
                if bytes.end > room || peer >= self.size() {
                    return Err(Error::new(ErrorKind::Internal, "a message has no place"));
                }
                let to = std::ptr::slice_from_raw_parts_mut(
                    inbox.wrapping_add(bytes.start),
                    bytes.len(),
                );
                let (from, tag) = (self.members[peer].0, self.address().tag());
                // SAFETY: the boxes are left alone until all requests are done, or else leaked.
                let request = unsafe { post.receive(to, Some(from), tag) }?;
                pending.push(Pending { request, peer, is_receive: true });
            }
            for (peer, bytes) in sends {
                let (Some(from), Some((to, address))) =
                    (boxes.outbox.get(bytes), self.members.get(peer))
                else {
                    return Err(Error::new(ErrorKind::Internal, "a message has no place"));
                };
                // SAFETY: as above.
                let request = unsafe { post.send(from, *to, address.tag()) }?;
                pending.push(Pending { request, peer, is_receive: false });
            }
            Ok(())
        };
        let done = start().and_then(|()| self.finish(&mut pending, check));
        if done.is_err() && !matches!(self.withdraw(&mut pending), Ok(true)) {
            std::mem::forget(std::mem::take(boxes));
            self.job.lose();
        }
        done
    }

    fn finish(&self, pending: &mut Vec<Pending>, check: Check<'_>) -> Result<()> {
        let start = Instant::now();
        while !self.advance(pending)? {
            let mut post = self.job.post()?;
            post.poll()?;
            post.failure(self.address()).map_or(Ok(()), Err)?;
            let mut awaited = pending.iter().map(|pending| self.members[pending.peer].0);
            let has_left = |&rank: &usize| {
                post.departure(rank).is_some_and(|at| at.max(start).elapsed() > GRACE)
            };
            if let Some(rank) = awaited.find(has_left) {
                let message = format!("rank {rank} has exited, and will never take part");
                return Err(Error::new(ErrorKind::FailedPrecondition, message));
            }
            drop(post);
            check().map_err(|error| self.name_absent(error, pending))?;
            pause(start.elapsed());
        }
        Ok(())
    }

    /// Drops the requests that are done, and tells whether that is all of them.
    fn advance(&self, pending: &mut Vec<Pending>) -> Result<bool> {
        let (post, mut failure) = (self.job.post()?, Ok(()));
        pending.retain_mut(|pending| {
            !post.is_done(&mut pending.request).unwrap_or_else(|error| {
                failure =
                    Err(error.within(format_args!("with rank {}", self.members[pending.peer].0)));
                false
            })
        });
        failure.map(|()| pending.is_empty())
    }

    fn name_absent(&self, error: Error, pending: &[Pending]) -> Error {
        if error.kind() != ErrorKind::Timeout {
            return error;
        }
        self.job.lose();
        let mut ranks: Vec<_> = pending.iter().map(|it| self.members[it.peer].0).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let names: Vec<_> = ranks.iter().take(8).map(|rank| format!("rank {rank}")).collect();
        let more = if ranks.len() > names.len() { " and more" } else { "" };
        let message = format!("no answer from {}{more}: {error}", names.join(" and "));
        Error::new(ErrorKind::Timeout, message)
    }

    /// Takes back what it can, and tells whether MPI has let go of the boxes.
    fn withdraw(&self, pending: &mut Vec<Pending>) -> Result<bool> {
        for pending in pending.iter_mut().filter(|pending| pending.is_receive) {
            self.job.post()?.cancel(&mut pending.request)?;
        }
        let start = Instant::now();
        while !self.advance(pending)? && start.elapsed() < GRACE {
            pause(start.elapsed());
        }
        Ok(pending.is_empty())
    }

    /// Tells the other ranks, unless one of them has told this one.
    pub(crate) fn abort(&self, why: &Error) -> Result<()> {
        if why.kind() == ErrorKind::Timeout {
            self.job.lose();
        }
        let mut post = self.job.post()?;
        if post.fail(self.address(), why.clone()) {
            for (rank, address) in self.others().map(|peer| self.members[peer]) {
                post.notify(rank, address, why)?;
            }
        }
        post.poll()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if let Ok(mut post) = self.job.post() {
            post.close(self.address());
        }
    }
}
