//! What the log gets at its trace level: calls, commands with their arguments, and occupancy.

use std::fmt;

use bytemuck::pod_read_unaligned as read;
use log::Level;

use super::Call;
use crate::backend::{RawArg, RawArgs};
use crate::sync::lock;
use crate::{DType, DeviceId, Error, Kernel, LaunchConfig, Stream};

pub(super) const TARGET: &str = "se_core::trace";

/// The most bytes of a value that are shown.
const SHOWN: usize = 16;

pub(super) fn is_enabled() -> bool {
    log::log_enabled!(target: TARGET, Level::Trace)
}

pub(super) fn log_call(call: &Call<'_>, error: Option<&Error>) {
    match error {
        None => log::trace!(target: TARGET, "call {}: {call}: ok", call.id()),
        Some(error) => log::trace!(target: TARGET, "call {}: {call}: {error:?}", call.id()),
    }
}

/// Logs a command as it is enqueued on a stream or, with none, recorded.
pub(crate) fn log_command(
    stream: Option<&str>,
    device: &DeviceId,
    command: &dyn fmt::Display,
    config: Option<&LaunchConfig>,
    args: RawArgs<'_>,
) {
    if !is_enabled() {
        return;
    }
    let shape = config.map_or(String::new(), |config| {
        let (grid, block, shared) = (config.grid(), config.block(), config.shared_memory());
        format!(", grid {grid}, block {block}, {shared} bytes shared")
    });
    let args: Vec<_> = args.iter().map(show).collect();
    let (name, args) = (stream.unwrap_or("a recording"), args.join(", "));
    log::trace!(target: TARGET, "{name} of {device}: {command}{shape} ({args})");
}

fn show(arg: RawArg<'_>) -> String {
    let bytes = arg.bytes();
    match arg.dtype() {
        _ if arg.is_null() => "null".to_owned(),
        dtype if arg.is_pointer() => {
            let (access, dtype) =
                (if arg.is_writable() { "mut " } else { "" }, dtype.unwrap_or(DType::U8));
            format!("&{access}[{dtype}; {}] at {:?}", arg.size() / dtype.size(), arg.ptr())
        }
        Some(DType::F32) => format!("{:?}f32", read::<f32>(bytes)),
        Some(DType::F64) => format!("{:?}f64", read::<f64>(bytes)),
        Some(DType::I32) => format!("{}i32", read::<i32>(bytes)),
        Some(DType::U32) => format!("{}u32", read::<u32>(bytes)),
        Some(DType::I64) => format!("{}i64", read::<i64>(bytes)),
        Some(DType::U64) => format!("{}u64", read::<u64>(bytes)),
        _ if bytes.len() <= SHOWN => format!("{bytes:02x?}"),
        _ => format!("{} bytes from {:02x?}", bytes.len(), &bytes[..SHOWN]),
    }
}

/// Logs how well a launch fills a core, if it is the kernel's first.
pub(crate) fn log_occupancy(stream: &Stream, kernel: &Kernel, config: &LaunchConfig) {
    let key = || (std::ptr::from_ref(kernel.loaded()).addr(), kernel.name().to_owned());
    if !is_enabled() || !lock(&stream.observers().logged_kernels).insert(key()) {
        return;
    }
    let (executor, threads) = (stream.executor(), config.block().count() as u32);
    let occupancy = match kernel.loaded().backend.occupancy(threads, config.shared_memory()) {
        Ok(blocks) => {
            let share = executor.description().threads_per_core.map(|most| {
                let share = f64::from(blocks) * f64::from(threads) / f64::from(most);
                format!(", {:.0}% of its {most}", 100.0 * share)
            });
            format!(
                "a core holds {blocks} blocks of {threads} threads{}",
                share.unwrap_or_default()
            )
        }
        Err(error) => error.to_string(),
    };
    log::trace!(target: TARGET, "occupancy of {:?} on {}: {occupancy}", kernel.name(), executor.id());
}
