//! `se devices`: what is known of every platform and device.

use std::fmt::Display;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use stream_executor::plugin::PluginInfo;
use stream_executor::{
    DeviceDescription, Dim3, Error, ErrorKind, Executor, Platform, blas, collective, dnn, fft, rng,
};

use crate::{output, units};

/// The facts that are known, each with its name, its JSON and its text.
#[derive(Default)]
struct Facts(Vec<(&'static str, Value, String)>);

impl Facts {
    fn add<T>(&mut self, name: &'static str, fact: Option<T>, show: fn(T) -> (Value, String)) {
        self.0.extend(fact.map(show).map(|(value, text)| (name, value, text)));
    }

    fn json(&self) -> Map<String, Value> {
        self.0.iter().map(|(name, value, _)| (name.to_string(), value.clone())).collect()
    }
}

fn plain(fact: impl Into<Value> + Display) -> (Value, String) {
    let text = fact.to_string();
    (fact.into(), text)
}

fn text(fact: impl Display) -> (Value, String) {
    plain(fact.to_string())
}

fn bytes(count: u64) -> (Value, String) {
    let rounded = units::rounded_size(count).map(|size| format!(" ({size})"));
    (count.into(), format!("{count}{}", rounded.unwrap_or_default()))
}

fn axes(size: Dim3) -> (Value, String) {
    (json!([size.x, size.y, size.z]), size.to_string())
}

fn list(names: Vec<&str>) -> (Value, String) {
    let text = if names.is_empty() { "none".into() } else { names.join(", ") };
    (names.into(), text)
}

fn describe(facts: &mut Facts, device: &DeviceDescription) {
    facts.add("name", Some(&device.name), text);
    facts.add("vendor", device.vendor.as_ref(), text);
    facts.add("kind", device.kind.map(|kind| format!("{kind:?}").to_lowercase()), text);
    facts.add("architecture", device.architecture.as_ref(), text);
    facts.add("driver_version", device.driver_version, text);
    facts.add("runtime_version", device.runtime_version, text);
    facts.add("pci_id", device.pci_id.as_ref(), text);
    facts.add("numa_node", device.numa_node, plain);
    facts.add("cores", device.cores, plain);
    facts.add("clock_hz", device.clock_hz, plain);
    facts.add("address_bits", device.address_bits, plain);
    facts.add("warp_size", device.warp_size, plain);
    facts.add("max_grid", device.max_grid, axes);
    facts.add("max_block", device.max_block, axes);
    facts.add("threads_per_block", device.threads_per_block, plain);
    facts.add("threads_per_core", device.threads_per_core, plain);
    facts.add("blocks_per_core", device.blocks_per_core, plain);
    facts.add("registers_per_block", device.registers_per_block, plain);
    facts.add("registers_per_core", device.registers_per_core, plain);
    facts.add("shared_memory_per_block", device.shared_memory_per_block.map(u64::from), bytes);
    facts.add("shared_memory_per_core", device.shared_memory_per_core.map(u64::from), bytes);
    facts.add("capabilities", Some(device.capabilities.iter().map(|c| c.name()).collect()), list);
    facts.add("ecc", device.ecc, plain);
    facts.add("memory_bandwidth", device.memory_bandwidth, plain);
    facts.add("memory_bytes", device.memory_bytes, bytes);
}

/// What only an open device tells.
fn inspect(facts: &mut Facts, executor: &Executor) {
    let names = |plugins: Vec<PluginInfo>| Some(plugins.iter().map(|info| info.name).collect());
    let (platform, limit) = (executor.id().platform(), executor.options().memory_limit());
    facts.add("memory_free_bytes", executor.memory_info().ok().map(|memory| memory.free), bytes);
    facts.add("memory_limit_bytes", limit.map(|limit| limit as u64), bytes);
    facts.add("load", executor.load().ok(), |load| (load.into(), format!("{load:.2}")));
    facts.add("blas_plugins", names(blas::plugin::registry().list(platform)), list);
    facts.add("solver_plugins", names(blas::plugin::solver_registry().list(platform)), list);
    facts.add("fft_plugins", names(fft::plugin::registry().list(platform)), list);
    facts.add("rng_plugins", names(rng::plugin::registry().list(platform)), list);
    facts.add("dnn_plugins", names(dnn::plugin::registry().list(platform)), list);
    facts.add("collective_plugins", names(collective::plugin::registry().list(platform)), list);
}

struct Device {
    selector: String,
    facts: Facts,
    is_usable: bool,
}

fn device(platform: &Platform, ordinal: usize) -> Device {
    let mut facts = Facts::default();
    let executor = platform.describe(ordinal).and_then(|description| {
        describe(&mut facts, &description);
        platform.executor(ordinal)
    });
    match &executor {
        Ok(executor) => inspect(&mut facts, executor),
        Err(error) => facts.add("error", Some(error), text),
    }
    let selector = format!("{}:{ordinal}", platform.name());
    Device { selector, facts, is_usable: executor.is_ok() }
}

/// How many devices a platform has, or why it has none.
pub(crate) fn count(platform: &Platform) -> Result<usize, Error> {
    match platform.device_count()? {
        0 => Err(Error::new(ErrorKind::Unavailable, "it has no device")),
        count => Ok(count),
    }
}

fn devices(platform: &Platform) -> Result<Vec<Device>, String> {
    let count = count(platform).map_err(|error| error.to_string())?;
    Ok((0..count).map(|ordinal| device(platform, ordinal)).collect())
}

fn platform_json(name: &str, devices: &Result<Vec<Device>, String>) -> Value {
    let device_json = |device: &Device| {
        let mut object = device.facts.json();
        object.insert("device".into(), device.selector.as_str().into());
        object
    };
    match devices {
        Ok(devices) => {
            json!({ "name": name, "devices": Value::from_iter(devices.iter().map(device_json)) })
        }
        Err(reason) => json!({ "name": name, "devices": [], "error": reason }),
    }
}

fn print_platform(name: &str, devices: &Result<Vec<Device>, String>) -> Result<()> {
    if let Err(reason) = devices {
        return output::line(format_args!("{name} can't be used: {reason}"));
    }
    for device in devices.iter().flatten() {
        output::line(&device.selector)?;
        for (name, _, text) in &device.facts.0 {
            output::line(format_args!("  {:25}{text}", name.replace('_', " ")))?;
        }
    }
    Ok(())
}

pub(crate) fn run(json: bool) -> Result<()> {
    let platforms = stream_executor::platforms();
    let found: Vec<_> = platforms.iter().map(|p| (p.name(), devices(p))).collect();
    if json {
        let platforms = found.iter().map(|(name, devices)| platform_json(name, devices));
        output::line(json!({ "platforms": Value::from_iter(platforms) }))?;
    } else {
        found.iter().try_for_each(|(name, devices)| print_platform(name, devices))?;
    }
    let mut all = found.iter().flat_map(|(_, devices)| devices.iter().flatten());
    ensure!(all.any(|device| device.is_usable), "no device can be used; the output says why");
    Ok(())
}
