//! Which device runs which replica.

use std::fmt;
use std::sync::Arc;
#[cfg(feature = "collective")]
use std::time::Duration;

#[cfg(feature = "collective")]
use se_collective::Communicator;
use se_core::{Error, Executor, Result};

#[cfg(feature = "collective")]
use super::team::Team;

/// The device of each replica of a program. It clones cheaply.
#[derive(Clone)]
pub struct DeviceAssignment {
    /// Those of this process.
    devices: Arc<[Executor]>,
    /// The replica on the first of them.
    first: usize,
    replicas: usize,
    #[cfg(feature = "collective")]
    team: Arc<Team>,
    #[cfg(feature = "collective")]
    timeout: Option<Duration>,
}

impl DeviceAssignment {
    /// Replica `i` runs on the `i`th of `devices`, which are distinct. All assignments of the same
    /// list share its communicators, so each thread may make its own.
    pub fn new<'a>(devices: impl IntoIterator<Item = &'a Executor>) -> Result<Self> {
        let devices: Arc<[Executor]> = devices.into_iter().cloned().collect();
        for (index, device) in devices.iter().enumerate() {
            if devices[..index].iter().any(|earlier| earlier.id() == device.id()) {
                return Err(Error::invalid(format!("{} is assigned two replicas", device.id())));
            }
        }
        if devices.is_empty() {
            return Err(Error::invalid("an assignment needs at least one device"));
        }
        Ok(Self {
            first: 0,
            replicas: devices.len(),
            #[cfg(feature = "collective")]
            team: Team::of(&devices),
            #[cfg(feature = "collective")]
            timeout: None,
            devices,
        })
    }

    /// The replica that runs on a device.
    pub fn replica(&self, device: &Executor) -> Option<usize> {
        self.local().find(|(_, own)| own.id() == device.id()).map(|(replica, _)| replica)
    }

    /// The number of replicas, in all processes.
    pub fn replicas(&self) -> usize {
        self.replicas
    }

    /// The replicas of this process in order, each with its device.
    pub fn local(&self) -> impl ExactSizeIterator<Item = (usize, &Executor)> {
        self.devices.iter().enumerate().map(|(index, device)| (self.first + index, device))
    }
}

#[cfg(feature = "collective")]
impl DeviceAssignment {
    /// Each rank is a replica, and this process runs those of `communicators`: its one rank of a job
    /// across processes, or all ranks that were connected together here. Make one assignment of
    /// them, and clone it.
    pub fn from_communicators(communicators: &[Communicator]) -> Result<Self> {
        let own = Self::new(communicators.iter().map(Communicator::executor))?;
        let (first, replicas) = (communicators[0].rank(), communicators[0].size());
        let ranks = if communicators[0].is_local() { 0..replicas } else { first..first + 1 };
        let places = communicators.iter().map(|it| (it.rank(), it.size()));
        if !places.eq(ranks.map(|rank| (rank, replicas))) {
            let message = format!("{communicators:?} are not this process's ranks, in order");
            return Err(Error::invalid(message));
        }
        Ok(Self { first, replicas, team: Team::new(&own.devices, communicators.to_vec()), ..own })
    }

    /// Sets how long a replica waits in a collective for the others. The default is the
    /// communicators', which is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// That of a replica of this process, among all replicas.
    pub(crate) fn communicator(&self, replica: usize) -> Result<Communicator> {
        self.team.communicator(replica - self.first, self.timeout)
    }

    /// For a replica's run that was given none.
    pub(crate) fn own_id(&self, communicator: &Communicator) -> u64 {
        self.team.own_id(communicator.rank() - self.first, communicator)
    }

    pub(super) fn joint_id(&self) -> u64 {
        self.team.joint_id()
    }
}

impl PartialEq for DeviceAssignment {
    fn eq(&self, other: &Self) -> bool {
        #[cfg(feature = "collective")]
        if !Arc::ptr_eq(&self.team, &other.team) || self.timeout != other.timeout {
            return false;
        }
        self.replicas == other.replicas && self.local().eq(other.local())
    }
}

impl Eq for DeviceAssignment {}

impl fmt::Debug for DeviceAssignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceAssignment of {} ", self.replicas)?;
        f.debug_map().entries(self.local().map(|(replica, device)| (replica, device.id()))).finish()
    }
}
