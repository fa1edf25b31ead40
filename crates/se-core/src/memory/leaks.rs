//! Reporting the recorded allocations that outlive their executor, or the program.
//!
//! A platform keeps its executors open and is usually a static, so most executors end only with the
//! process. Each allocation is reported once, at whichever comes first.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use super::Ledger;
use crate::DeviceId;
use crate::device::Device;
use crate::error::contain;
use crate::process::on_exit;
use crate::sync::lock;

/// How many allocations a report names.
const NAMED: usize = 20;
/// How long the exit waits for destructors that were deferred.
const PATIENCE: Duration = Duration::from_secs(1);

static RECORDING: Mutex<Vec<Weak<Device>>> = Mutex::new(Vec::new());

/// Makes the report when it is dropped, which is after the executor's caches.
pub(crate) struct LeakWatch(Arc<Device>);

impl LeakWatch {
    /// `None` unless the device keeps records.
    pub(crate) fn new(device: &Arc<Device>) -> Option<Self> {
        static HANDLER: Once = Once::new();
        device.pool.ledger()?;
        HANDLER.call_once(|| on_exit(at_exit));
        let mut all = lock(&RECORDING);
        all.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(device));
        all.push(Arc::downgrade(device));
        Some(Self(device.clone()))
    }
}

impl Drop for LeakWatch {
    fn drop(&mut self) {
        let Some(ledger) = self.0.pool.ledger().cloned() else { return };
        let id = self.0.id.clone();
        // Work in flight holds buffers that nobody has leaked.
        self.0
            .reaper
            .defer(self.0.fleet.ends(), move || report(&id, &ledger, "its executor ended"));
    }
}

extern "C" fn at_exit() {
    // Another thread may hold the lock for good, in a forked child.
    let all = RECORDING.try_lock().map(|all| all.clone()).unwrap_or_default();
    for device in all.iter().filter_map(Weak::upgrade) {
        let _ = contain(|| {
            device.fleet.check_process()?;
            // The plugins' tables and plans are the library's own.
            let executor = device.executor.lock().upgrade();
            executor.inspect(|executor| executor.plugins.clear());
            let (done, disconnected) = std::sync::mpsc::channel::<()>();
            device.retire(done);
            let _ = disconnected.recv_timeout(PATIENCE);
            device.pool.ledger().inspect(|ledger| report(&device.id, ledger, "the program ended"));
            Ok(())
        });
    }
}

fn report(device: &DeviceId, ledger: &Ledger, when: &str) {
    let leaks = ledger.unreported();
    if leaks.is_empty() {
        return;
    }
    let (count, bytes) =
        (leaks.len(), leaks.iter().map(|leak| leak.size_in_bytes()).sum::<usize>());
    let buffers = if count == 1 { "buffer" } else { "buffers" };
    let mut text = format!("{device} had {count} live {buffers} of {bytes} bytes when {when}:");
    leaks.iter().take(NAMED).for_each(|leak| _ = write!(text, "\n  {leak}"));
    if count > NAMED {
        _ = write!(text, "\n  and {} more", count - NAMED);
    }
    // The user asked for this report, so it is not lost for want of a logger.
    match log::log_enabled!(log::Level::Warn) {
        true => log::warn!("{text}"),
        false => _ = writeln!(std::io::stderr(), "{text}"),
    }
}
