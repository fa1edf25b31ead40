//! The memory counters of a trace.

use super::{clock, logging, session};
use crate::MemorySpace;
use crate::device::Device;

/// The pool has lent `bytes`.
#[inline]
pub(crate) fn allocated(device: &Device, space: MemorySpace, bytes: usize) {
    if super::is_on() {
        note(device, space, "allocated", bytes);
    }
}

/// The pool has got `bytes` back.
#[inline]
pub(crate) fn freed(device: &Device, space: MemorySpace, bytes: usize) {
    if super::is_on() {
        note(device, space, "freed", bytes);
    }
}

#[cold]
fn note(device: &Device, space: MemorySpace, change: &str, bytes: usize) {
    let observers = &*device.fleet.observers;
    log::trace!(target: logging::TARGET, "{change} {bytes} bytes of {space} memory on {}", device.id);
    // The figures are read under the file's lock, so that the last one written is the latest.
    session::each_file(Some(observers), |file| {
        file.memory(observers, &format!("{space} memory"), clock::now(), &device.pool.stats(space));
    });
}
