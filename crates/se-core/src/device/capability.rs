//! The optional abilities of a device.

use std::fmt;

use crate::{Error, Result};

macro_rules! capabilities {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// An ability that not every device has. A call that needs a missing one returns
        /// [`Unsupported`](crate::ErrorKind::Unsupported).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Capability {
            $($(#[$doc])* $variant,)*
        }

        impl Capability {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in reports, such as `pinned-memory`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

capabilities! {
    /// It allocates [pinned](crate::MemorySpace::Pinned) host memory.
    PinnedMemory "pinned-memory",
    /// It allocates [unified](crate::MemorySpace::Unified) memory.
    UnifiedMemory "unified-memory",
    /// It allocates [collective](crate::MemorySpace::Collective) memory.
    CollectiveMemory "collective-memory",
    /// It pins memory that the program already has.
    HostRegistration "host-registration",
    /// Its memory is the host's: every buffer can be lent as a slice, and a `Vec` adopted.
    HostAccess "host-access",
    /// It tells its free and total memory.
    MemoryInfo "memory-info",
    /// It tells how busy it is.
    Load "load",
    /// Its streams have more than one priority.
    StreamPriorities "stream-priorities",
    /// It times work.
    Timers "timers",
    /// It runs Rust functions as kernels.
    RustKernels "rust-kernels",
    /// Its kernels compute in `f64`.
    F64 "f64",
    /// Its kernels compute in `f16`. Without it they can still store that type and convert it, which
    /// is all that the libraries need.
    F16 "f16",
    /// It tells how many blocks of a kernel it holds at once, and suggests their size.
    Occupancy "occupancy",
    /// It runs [cooperative](crate::LaunchConfig::cooperative) launches.
    CooperativeLaunch "cooperative-launch",
    /// It runs blocks in [clusters](crate::LaunchConfig::with_cluster).
    Clusters "clusters",
    /// Its kernels copy tiles through tensor maps.
    TensorMaps "tensor-maps",
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of capabilities.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Capabilities(u64);

impl Capabilities {
    /// Whether `capability` is in the set.
    pub fn has(self, capability: Capability) -> bool {
        self.0 & (1 << capability as u32) != 0
    }

    pub(crate) fn require(self, capability: Capability) -> Result<()> {
        if self.has(capability) {
            return Ok(());
        }
        Err(Error::unsupported(format!("this device lacks the capability {capability}")))
    }

    /// The members of the set.
    pub fn iter(self) -> impl Iterator<Item = Capability> {
        Capability::ALL.iter().copied().filter(move |&capability| self.has(capability))
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(capabilities: I) -> Self {
        Self(capabilities.into_iter().fold(0, |bits, capability| bits | 1 << capability as u32))
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
