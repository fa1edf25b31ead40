//! Opening a device for each replica of a program.

use se_core::{Error, ErrorKind, Executor, Result};

/// More replicas than this in one process are taken for a mistake.
const MOST: usize = 1024;

/// Opens `count` devices of one platform: `first`, and those after it. Where the host has too few,
/// they are those of a new host platform, so they are not `first` or any other that is open.
///
/// ```
/// let devices = se_registry::open_several(&se_registry::open("host")?, 3)?;
/// assert_eq!(devices[2].id().to_string(), "host:2");
/// # Ok::<(), se_core::Error>(())
/// ```
pub fn open_several(first: &Executor, count: usize) -> Result<Vec<Executor>> {
    if !(1..=MOST).contains(&count) {
        return Err(Error::invalid(format!("{count} devices were asked for, not 1 to {MOST}")));
    }
    let (name, start) = (first.id().platform(), first.id().ordinal());
    let (platform, end) = (crate::platform(name)?, start + count);
    let has = platform.device_count()?;
    if end <= has {
        let others = (start + 1..end).map(|ordinal| platform.executor(ordinal));
        return std::iter::once(Ok(first.clone())).chain(others).collect();
    }
    #[cfg(feature = "host")]
    if name == se_host::NAME {
        let platform = se_host::new_platform(end);
        return (start..end).map(|ordinal| platform.executor(ordinal)).collect();
    }
    let message =
        format!("{count} devices are needed from {} on, but {name} has {has}", first.id());
    Err(Error::new(ErrorKind::NotFound, message).with_help("use fewer, or the device `host`"))
}

/// Opens the device that is `index` places after `first`, counting round its platform's devices.
/// With a process's rank on its machine as the index, the ranks there spread over the devices.
pub fn open_nth(first: &Executor, index: usize) -> Result<Executor> {
    let (platform, start) = (crate::platform(first.id().platform())?, first.id().ordinal());
    let count = platform.device_count()?.max(1);
    match index % count {
        0 => Ok(first.clone()),
        index => platform.executor((start + index) % count),
    }
}
