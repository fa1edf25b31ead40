//! Starting HIP; counting, describing, opening and activating its devices.

use std::ffi::c_int;

use se_core::{Architecture, Capability, DeviceDescription, Error, Result, Version};
use se_gpu::driver::{Clock, PlatformCalls, absent, bandwidth, known, known_axes, text};
use se_gpu::sysfs;

use crate::error::call;
use crate::sys::hip::*;

/// Where Linux's driver tells how busy a device is.
const BUSY_PERCENT: &str = "gpu_busy_percent";

/// A device. HIP has no context apart from it.
pub(crate) struct Hip {
    pub(crate) api: &'static Api,
    pub(crate) device: c_int,
    /// With its features, such as `gfx90a:sramecc+:xnack-`.
    pub(crate) architecture: String,
    pub(crate) max_pitch: usize,
    pci_id: Option<String>,
}

fn api() -> Result<&'static Api> {
    load().map_err(absent)
}

fn properties(api: &Api, device: c_int) -> Result<hipDeviceProp_tR0600> {
    let mut properties = hipDeviceProp_tR0600::default();
    // SAFETY: this is the struct that the function of this name fills.
    unsafe { call!(api, hipGetDevicePropertiesR0600(&mut properties, device))? };
    Ok(properties)
}

fn pci_id(api: &Api, device: c_int) -> Result<Option<String>> {
    let mut id = [0; 64];
    // SAFETY: it writes no more than the size that it is given.
    unsafe { call!(api, hipDeviceGetPCIBusId(id.as_mut_ptr(), id.len() as c_int, device))? };
    Ok(sysfs::pci_id(&text(&id)))
}

fn version(number: c_int) -> Option<Version> {
    known(number).map(|n| Version::new(n / 10_000_000, n / 100_000 % 100, n % 100_000))
}

/// The processor of an architecture, without its features.
pub(crate) fn processor(architecture: &str) -> &str {
    architecture.split(':').next().unwrap_or(architecture)
}

/// A name ends in two hexadecimal digits, the minor version and the stepping: `gfx90a` is 9.0.10.
fn architecture(name: &str) -> Option<Architecture> {
    let digits = processor(name).strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    let rest = u32::from_str_radix(rest, 16).ok()?;
    let version = Version::new(major.parse().ok()?, rest / 16, rest % 16);
    Some(Architecture::new("gfx", version).named(processor(name)))
}

/// HIP gives the memory controller's clock, and how that relates to the data rate depends on the
/// kind of memory. Only for these processors does the name tell the kind.
fn memory_bandwidth(architecture: &str, clock_khz: c_int, bus_bits: c_int) -> Option<u64> {
    let factor = match processor(architecture) {
        "gfx900" | "gfx906" | "gfx908" | "gfx90a" => 1,
        "gfx942" | "gfx950" => 2,
        _ => return None,
    };
    bandwidth(known(clock_khz), known(bus_bits))?.checked_mul(factor)
}

// SAFETY: the description is the runtime's, and HIP gives all devices and the host one address space.
unsafe impl PlatformCalls for Hip {
    const NAME: &'static str = crate::NAME;

    type Previous = c_int;

    fn start() -> Result<()> {
        // SAFETY: it has no precondition.
        unsafe { call!(api()?, hipInit(0)) }
    }

    fn device_count() -> Result<usize> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(api()?, hipGetDeviceCount(&mut count))? };
        Ok(usize::try_from(count).unwrap_or(0))
    }

    fn describe(ordinal: usize) -> Result<DeviceDescription> {
        let (api, device) = (api()?, ordinal as c_int);
        let (facts, pci_id) = (properties(api, device)?, pci_id(api, device)?);
        let (mut driver, mut runtime) = (0, 0);
        // SAFETY: each writes one integer.
        unsafe {
            call!(api, hipDriverGetVersion(&mut driver))?;
            call!(api, hipRuntimeGetVersion(&mut runtime))?;
        }
        let cooperative = facts.cooperativeLaunch != 0;
        let optional = [
            (Capability::UnifiedMemory, facts.managedMemory != 0),
            (Capability::HostRegistration, true),
            (Capability::StreamPriorities, true),
            (
                Capability::CooperativeLaunch,
                cooperative && api.hipModuleLaunchCooperativeKernel.is_some(),
            ),
            (
                Capability::Load,
                pci_id.as_ref().is_some_and(|id| sysfs::number(id, BUSY_PERCENT).is_some()),
            ),
        ];

        let mut it = DeviceDescription::default();
        it.architecture = architecture(&text(&facts.gcnArchName));
        // The product's name comes from a table of ids, which may lack a new one.
        it.name = Some(text(&facts.name))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("AMD {}", processor(&text(&facts.gcnArchName))));
        it.vendor = Some("AMD".to_owned());
        (it.driver_version, it.runtime_version) = (version(driver), version(runtime));
        it.pci_id = pci_id;
        it.cores = known(facts.multiProcessorCount);
        it.clock_hz = known(facts.clockRate).map(|khz| u64::from(khz) * 1000);
        it.memory_bytes = Some(facts.totalGlobalMem as u64);
        it.memory_bandwidth = memory_bandwidth(
            &text(&facts.gcnArchName),
            facts.memoryClockRate,
            facts.memoryBusWidth,
        );
        it.ecc = Some(facts.ECCEnabled != 0);
        it.warp_size = known(facts.warpSize);
        (it.max_grid, it.max_block) =
            (known_axes(facts.maxGridSize), known_axes(facts.maxThreadsDim));
        it.threads_per_block = known(facts.maxThreadsPerBlock);
        it.threads_per_core = known(facts.maxThreadsPerMultiProcessor);
        // Some releases' own figure counts blocks of the largest size.
        it.blocks_per_core = it.threads_per_core.zip(it.warp_size).map(|(all, each)| all / each);
        it.registers_per_block = known(facts.regsPerBlock);
        it.registers_per_core = known(facts.regsPerMultiprocessor);
        it.shared_memory_per_block = known(facts.sharedMemPerBlock);
        it.shared_memory_per_core = known(facts.maxSharedMemoryPerMultiProcessor);
        it.capabilities =
            optional.into_iter().filter_map(|(which, has)| has.then_some(which)).collect();
        Ok(it)
    }

    fn open(ordinal: usize) -> Result<Self> {
        let (api, device) = (api()?, ordinal as c_int);
        let facts = properties(api, device)?;
        let (architecture, pci_id) = (text(&facts.gcnArchName), pci_id(api, device)?);
        Ok(Self { api, device, architecture, max_pitch: facts.memPitch, pci_id })
    }

    unsafe fn close(&self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn activate(&self) -> Result<Option<c_int>> {
        let mut current = 0;
        // SAFETY: it writes one integer.
        unsafe {
            call!(self.api, hipGetDevice(&mut current))?;
            if current == self.device {
                return Ok(None);
            }
            call!(self.api, hipSetDevice(self.device)).map(|()| Some(current))
        }
    }

    unsafe fn restore(&self, previous: c_int) -> Result<()> {
        // SAFETY: it has no precondition.
        unsafe { call!(self.api, hipSetDevice(previous)) }
    }

    // The shader's own clock wraps within milliseconds on some processors.
    fn clock(&self) -> Option<Clock> {
        let (mut khz, which) = (0, hipDeviceAttributeWallClockRate);
        // SAFETY: it writes one integer.
        unsafe { call!(self.api, hipDeviceGetAttribute(&mut khz, which, self.device)).ok()? };
        Some(Clock { function: "wall_clock64", hertz: u64::from(known(khz)?) * 1000 })
    }

    fn load(&self) -> Result<f64> {
        let percent = self.pci_id.as_ref().and_then(|id| sysfs::number(id, BUSY_PERCENT));
        let untold = || Error::unsupported(format!("the system gives no {BUSY_PERCENT} for it"));
        percent.map(|percent| f64::from(percent.min(100)) / 100.0).ok_or_else(untold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_architecture_is_read_without_its_features() {
        for (name, version, shown) in [
            ("gfx90a:sramecc+:xnack-", Version::new(9, 0, 10), "gfx90a"),
            ("gfx942", Version::new(9, 4, 2), "gfx942"),
            ("gfx1100", Version::new(11, 0, 0), "gfx1100"),
        ] {
            let architecture = architecture(name).unwrap();
            assert_eq!((architecture.version(), &*architecture.to_string()), (version, shown));
        }
    }

    #[test]
    fn the_bandwidth_is_the_published_one_or_absent() {
        let gigabytes =
            |name, khz, bits| memory_bandwidth(name, khz, bits).map(|b| b / 1_000_000_000);
        assert_eq!(gigabytes("gfx90a:xnack-", 1_600_000, 4096), Some(1638), "MI210");
        assert_eq!(gigabytes("gfx942", 1_300_000, 8192), Some(5324), "MI300X");
        assert_eq!(gigabytes("gfx1100", 1_249_000, 384), None);
    }

    #[test]
    fn an_unknown_architecture_is_absent() {
        for name in ["", "gfx", "gfx9", "gfx11-generic", "sm_90", "gfxé1"] {
            assert_eq!(architecture(name), None, "{name}");
        }
    }
}
