//! What the replicas of one process share: their communicators, and the ids of their runs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use se_collective::Communicator;
use se_core::{ErrorKind, Executor, Result};

use crate::lock;

/// Where the ids of runs that were given none start: those of one replica, and those of all.
const OWN_IDS: u64 = 2 << 62;
const JOINT_IDS: u64 = 3 << 62;

pub(super) struct Team {
    devices: Arc<[Executor]>,
    /// For each device, from when a collective first needs them.
    communicators: Mutex<Vec<Communicator>>,
    /// For each device, the id of its next run.
    own_ids: Vec<AtomicU64>,
    joint_id: AtomicU64,
}

impl Team {
    pub(super) fn new(devices: &Arc<[Executor]>, communicators: Vec<Communicator>) -> Arc<Self> {
        Arc::new(Self {
            devices: devices.clone(),
            communicators: Mutex::new(communicators),
            own_ids: devices.iter().map(|_| AtomicU64::new(OWN_IDS)).collect(),
            joint_id: AtomicU64::new(JOINT_IDS),
        })
    }

    /// The one that every assignment of these devices has.
    pub(super) fn of(devices: &Arc<[Executor]>) -> Arc<Self> {
        static ALL: Mutex<Vec<Weak<Team>>> = Mutex::new(Vec::new());
        // The last handle to another team may end here, so these outlive the lock.
        let mut live = Vec::new();
        let mut all = lock(&ALL);
        all.retain(|team| team.strong_count() > 0);
        live.extend(all.iter().filter_map(Weak::upgrade));
        live.iter().find(|team| team.devices == *devices).cloned().unwrap_or_else(|| {
            let team = Self::new(devices, Vec::new());
            all.push(Arc::downgrade(&team));
            team
        })
    }

    /// That of the device with this index. The first thread to ask connects them all, so it waits
    /// for no replica.
    pub(super) fn communicator(
        &self,
        index: usize,
        timeout: Option<Duration>,
    ) -> Result<Communicator> {
        let mut all = lock(&self.communicators);
        if all.is_empty() {
            *all = Communicator::local(&*self.devices)?;
        }
        Ok(all[index].with_timeout(timeout.unwrap_or(all[index].timeout())))
    }

    /// The id of the next run on the device with this index. The others have given up on a run that
    /// timed out, so a replica that missed it goes on to their next.
    pub(super) fn own_id(&self, index: usize, communicator: &Communicator) -> u64 {
        loop {
            let id = self.own_ids[index].fetch_add(1, Ordering::Relaxed);
            let status = communicator.for_run(id).status();
            if !(communicator.is_local() && status.is_err_and(|it| it.kind() == ErrorKind::Timeout))
            {
                return id;
            }
        }
    }

    /// The id of a run on all the devices.
    pub(super) fn joint_id(&self) -> u64 {
        self.joint_id.fetch_add(1, Ordering::Relaxed)
    }
}
