//! The figures of a simulated device, which are typical of its architecture.

use super::Vendor;
use crate::settings::Settings;

pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub(crate) const MAX_BLOCKS_PER_MULTIPROCESSOR: u32 = 32;
pub(crate) const MAX_THREADS_PER_MULTIPROCESSOR: u32 = 2048;
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub(crate) const MAX_PITCH: usize = i32::MAX as usize;
/// Few, so that a grid that fills the device is quick to run.
pub(crate) const MULTIPROCESSORS: u32 = 8;
pub(crate) const REGISTERS_PER_MULTIPROCESSOR: u32 = 65_536;
pub(crate) const REGISTERS_PER_THREAD: u32 = 32;
pub(crate) const CONSTANT_BYTES: u32 = 65_536;
pub(crate) const L2_BYTES: u32 = 4 << 20;
pub(crate) const CLOCK_KHZ: u32 = 1_000_000;
pub(crate) const MEMORY_BUS_BITS: u32 = 256;

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) ordinal: usize,
    pub(crate) name: String,
    /// Such as `sm_90` or `gfx90a:sramecc+:xnack-`.
    pub(crate) architecture: String,
    pub(crate) major: u32,
    pub(crate) minor: u32,
    pub(crate) warp: u32,
    pub(crate) max_block: [u32; 3],
    /// Shared memory that a block gets without asking.
    pub(crate) shared_default: u32,
    pub(crate) shared_opt_in: u32,
    pub(crate) shared_per_multiprocessor: u32,
    /// Shared memory that the driver keeps for each block.
    pub(crate) shared_reserved: u32,
    pub(crate) memory: usize,
    /// The least and the greatest stream priority; lower numbers go first.
    pub(crate) priorities: (i32, i32),
    /// Whether it has clusters and tensor maps.
    pub(crate) has_clusters: bool,
    pub(crate) has_pools: bool,
    /// Whether it reaches registered memory at other addresses than the host does.
    pub(crate) has_aliases: bool,
    pub(super) has_peer_access: bool,
    /// How often its primary context is retained.
    pub(super) retains: usize,
}

impl Device {
    pub(crate) fn new(vendor: Vendor, ordinal: usize, settings: &Settings) -> Self {
        let sm = settings.cuda_architectures[ordinal % settings.cuda_architectures.len()];
        let opt_in_kib = match sm {
            ..80 => 64,
            80 | 87 => 163,
            90..120 => 227,
            _ => 99,
        };
        let nvidia = Self {
            ordinal,
            name: format!("Simulated CUDA device (sm_{sm})"),
            architecture: format!("sm_{sm}"),
            major: sm / 10,
            minor: sm % 10,
            warp: 32,
            max_block: [1024, 1024, 64],
            shared_default: 48 << 10,
            shared_opt_in: opt_in_kib << 10,
            shared_per_multiprocessor: (opt_in_kib + 1) << 10,
            shared_reserved: 1 << 10,
            memory: settings.memory,
            priorities: (0, -5),
            has_clusters: sm >= 90,
            has_pools: ordinal == 0,
            has_aliases: settings.has_aliases,
            has_peer_access: settings.has_peer_access,
            retains: 0,
        };
        if vendor == Vendor::Nvidia {
            return nvidia;
        }
        let architecture = &settings.hip_architectures[ordinal % settings.hip_architectures.len()];
        let (major, minor) = gfx_version(architecture).unwrap_or_default();
        Self {
            name: format!("Simulated HIP device ({})", processor(architecture)),
            architecture: architecture.clone(),
            major,
            minor,
            warp: wavefront(architecture),
            max_block: [1024; 3],
            shared_default: 64 << 10,
            shared_opt_in: 64 << 10,
            shared_per_multiprocessor: 64 << 10,
            shared_reserved: 0,
            priorities: (1, -1),
            has_clusters: false,
            ..nvidia
        }
    }

    pub(crate) fn pci_bus(&self) -> u32 {
        (0x1a + self.ordinal as u32) % 256
    }

    /// In upper case, which sysfs does not use.
    pub(crate) fn pci_id(&self) -> String {
        format!("0000:{:02X}:00.0", self.pci_bus())
    }

    pub(crate) fn uuid(&self) -> [u8; 16] {
        let mut uuid = *b"simulated-gpu-00";
        uuid[14..].copy_from_slice(&[self.major as u8, self.ordinal as u8]);
        uuid
    }
}

/// An AMD architecture without its features.
pub(crate) fn processor(architecture: &str) -> &str {
    architecture.split(':').next().unwrap_or(architecture)
}

/// The major and minor version in an AMD architecture, whose last digit is the stepping.
pub(crate) fn gfx_version(architecture: &str) -> Option<(u32, u32)> {
    let digits = processor(architecture).strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    Some((major.parse().ok()?, u32::from_str_radix(rest, 16).ok()? >> 4))
}

pub(crate) fn wavefront(architecture: &str) -> u32 {
    if gfx_version(architecture).is_some_and(|(major, _)| major >= 10) { 32 } else { 64 }
}
