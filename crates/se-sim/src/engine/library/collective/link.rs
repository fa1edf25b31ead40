//! How ranks hear from each other: through memory within a process, and otherwise through files in
//! a folder that is named after the unique id.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{env, fs, process};

use crate::engine::Vendor;
use crate::refusal::{Outcome, Refusal, undefined};
use crate::{ledger, lock};

/// The bytes of a unique id. Both ends count, so that one which is cut short is noticed.
pub(crate) type UniqueId = [u8; 128];

const ENROLLED: &str = "rank";
pub(super) const DEADLOCK: &str = "deadlock";
const LEFT: &str = "left";

/// The messages of this process, under the names that their files would have.
static MAIL: Mutex<BTreeMap<PathBuf, Arc<[u8]>>> = Mutex::new(BTreeMap::new());
/// Each rank of each id that this process has ever taken.
static TAKEN: Mutex<BTreeMap<(PathBuf, usize), Weak<Link>>> = Mutex::new(BTreeMap::new());

/// One rank's end of a communicator. Queued work shares it.
pub(super) struct Link {
    pub(super) folder: PathBuf,
    pub(super) rank: usize,
    pub(super) size: usize,
    /// Where each rank is, once all have enrolled.
    seats: OnceLock<Vec<Seat>>,
    /// The first error, which is fatal.
    pub(super) error: OnceLock<Refusal>,
    pub(super) end: OnceLock<End>,
    /// How many messages have been sent on each topic.
    sent: Mutex<BTreeMap<String, u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Aborted,
    Destroyed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Seat {
    process: usize,
    device: usize,
}

pub(crate) fn unique_id(vendor: Vendor) -> UniqueId {
    spell(vendor, u64::from(process::id()) << 32 | u64::from(fastrand::u32(..)))
}

fn spell(vendor: Vendor, number: u64) -> UniqueId {
    let mut id = [0; 128];
    id[..8].copy_from_slice(&number.to_le_bytes());
    id[120..].copy_from_slice(&(!number - vendor as u64).to_le_bytes());
    id
}

/// Leaves no folder behind when the process exits.
pub(in crate::engine) fn leave_all() {
    let links: Vec<_> = lock(&TAKEN).values().filter_map(Weak::upgrade).collect();
    links.iter().filter(|link| !link.is_local()).for_each(|link| link.leave(End::Aborted));
}

impl Link {
    pub(super) fn new(
        vendor: Vendor,
        id: UniqueId,
        rank: usize,
        size: usize,
    ) -> Outcome<Arc<Self>> {
        let number = u64::from_le_bytes(std::array::from_fn(|index| id[index]));
        if number == u64::MAX || spell(vendor, number) != id {
            return Err(undefined!(NotFound, "the unique id is not one that the library made"));
        }
        let folder = env::temp_dir().join(format!("se-sim-ranks-{number:016x}"));
        let (mut taken, key) = (lock(&TAKEN), (folder.clone(), rank));
        if taken.contains_key(&key) {
            return Err(undefined!(IllegalState, "rank {rank} of this unique id was taken before"));
        }
        let (seats, error, end, sent) = Default::default();
        let link = Arc::new(Self { folder, rank, size, seats, error, end, sent });
        taken.insert(key, Arc::downgrade(&link));
        Ok(link)
    }

    /// The device of a rank that is known to be in this process.
    pub(super) fn device_of(&self, rank: usize) -> Option<usize> {
        let seat = self.seats.get()?[rank];
        (seat.process == process::id() as usize).then_some(seat.device)
    }

    fn is_local(&self) -> bool {
        (0..self.size).all(|rank| self.device_of(rank).is_some())
    }

    fn write_file(&self, name: &str, bytes: &[u8]) {
        let draft = self.folder.join(format!("draft-{}", self.rank));
        let written = fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(&draft, bytes))
            .and_then(|()| fs::rename(&draft, self.folder.join(name)));
        if let Err(cause) = written {
            ledger::violation(format!("cannot write in {}: {cause}", self.folder.display()));
        }
    }

    fn read(&self, name: &str, from: usize) -> Option<Arc<[u8]>> {
        let path = self.folder.join(name);
        let near = lock(&MAIL).get(&path).cloned();
        near.or_else(|| self.device_of(from).is_none().then(|| fs::read(path).ok())?.map(Arc::from))
    }

    /// Tells all ranks something that stays true.
    pub(super) fn announce(&self, topic: &str, bytes: &[u8]) {
        let name = format!("{topic}-{}", self.rank);
        let is_new = lock(&MAIL).insert(self.folder.join(&name), bytes.into()).is_none();
        if is_new && !self.is_local() {
            self.write_file(&name, bytes);
        }
    }

    pub(super) fn has_announced(&self, topic: &str, rank: usize) -> bool {
        self.read(&format!("{topic}-{rank}"), rank).is_some()
    }

    /// Sends the topic's next message to `ranks`, and returns its number.
    pub(super) fn send(&self, topic: &str, ranks: &[usize], bytes: Arc<[u8]>) -> u64 {
        let number = *lock(&self.sent).entry(topic.into()).and_modify(|n| *n += 1).or_default();
        for &to in ranks {
            let name = format!("{topic}-{}-{to}-{number}", self.rank);
            match self.device_of(to) {
                Some(_) => drop(lock(&MAIL).insert(self.folder.join(name), Arc::clone(&bytes))),
                None => self.write_file(&name, &bytes),
            }
        }
        number
    }

    pub(super) fn has_received(&self, topic: &str, from: usize, number: u64) -> bool {
        let path = self.folder.join(format!("{topic}-{from}-{}-{number}", self.rank));
        if self.device_of(from).is_some() { lock(&MAIL).contains_key(&path) } else { path.exists() }
    }

    pub(super) fn take(&self, topic: &str, from: usize, number: u64) -> Option<Arc<[u8]>> {
        let name = format!("{topic}-{from}-{}-{number}", self.rank);
        let (bytes, path) = (self.read(&name, from)?, self.folder.join(name));
        if lock(&MAIL).remove(&path).is_none() {
            _ = fs::remove_file(path);
        }
        Some(bytes)
    }

    pub(super) fn enroll(&self, device: usize) {
        let words = [process::id() as usize, device, self.size].map(usize::to_le_bytes);
        self.announce(ENROLLED, words.as_flattened());
    }

    /// A rank that has not enrolled, or none once all have.
    pub(super) fn absentee(&self) -> Outcome<Option<usize>> {
        if self.seats.get().is_some() {
            return Ok(None);
        }
        let (mut seats, mut absentee) = (Vec::new(), None);
        for rank in 0..self.size {
            let Some(bytes) = self.read(&format!("{ENROLLED}-{rank}"), rank) else {
                absentee.get_or_insert(rank);
                continue;
            };
            let (words, _) = bytes.as_chunks();
            let [process, device, size] = [0, 1, 2].map(|at| usize::from_le_bytes(words[at]));
            if size != self.size {
                let ours = self.size;
                return Err(undefined!(
                    IllegalState,
                    "rank {rank} counts {size} ranks, not {ours}"
                ));
            }
            seats.push(Seat { process, device });
        }
        if absentee.is_none() {
            // Processes stand for one machine, and so share its devices.
            let twice = (0..seats.len())
                .find(|&rank| seats[..rank].iter().any(|it| it.device == seats[rank].device));
            if let Some(rank) = twice {
                let device = seats[rank].device;
                return Err(undefined!(IllegalState, "two ranks are on device {device}"));
            }
            self.seats.get_or_init(|| seats);
            if self.is_local() {
                _ = fs::remove_dir_all(&self.folder);
            }
        }
        Ok(absentee)
    }

    pub(super) fn is_deadlocked(&self) -> bool {
        (0..self.size).any(|rank| self.has_announced(DEADLOCK, rank))
    }

    pub(super) fn has_left(&self, rank: usize) -> bool {
        self.has_announced(LEFT, rank)
    }

    /// The last rank to leave clears up.
    pub(super) fn leave(&self, end: End) {
        self.end.get_or_init(|| end);
        self.announce(LEFT, &[]);
        if (0..self.size).all(|rank| self.has_left(rank) || !self.has_announced(ENROLLED, rank)) {
            lock(&MAIL).retain(|path, _| !path.starts_with(&self.folder));
            _ = fs::remove_dir_all(&self.folder);
        }
    }
}
