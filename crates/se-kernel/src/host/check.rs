//! Running a kernel that was compiled with checks, and wording what they find. `prelude/check.h`
//! does the checking, and declares the same structs.

use std::ffi::{CStr, c_char, c_void};

use se_core::check::Scope;
use se_core::memory::DevicePtr;
use se_core::{Dim3, Error, ErrorKind, LaunchConfig};

use super::abi;
use super::library::string;

/// The name under which a library with checks exports its [`Run`].
pub(super) const RUN: &CStr = c"se_run_checked";

pub(super) type Run = unsafe extern "C" fn(*mut Launch);

#[derive(Default)]
#[repr(C)]
struct Range {
    start: usize,
    end: usize,
    is_writable: usize,
    /// Null but for shared memory, and empty if that is dynamic.
    name: *const c_char,
    words: *mut c_void,
}

#[derive(Default)]
#[repr(C)]
struct Finding {
    problem: u32,
    deed: u32,
    block: u32,
    thread: u32,
    other_deed: u32,
    other_block: u32,
    other_thread: u32,
    line: u32,
    other_line: u32,
    file: *const c_char,
    address: usize,
    range: Range,
}

#[repr(C)]
pub(super) struct Launch {
    launch: abi::Launch,
    ranges: *mut Range,
    range_count: usize,
    dynamic_bytes: usize,
    is_complete: usize,
    finding: Finding,
}

const OUT_OF_BOUNDS: u32 = 1;
const READ_ONLY: u32 = 2;
const RACE: u32 = 3;
const RETURNED: u32 = 4;
const OTHER_BARRIER: u32 = 5;

/// Runs a launch of a whole grid on fibers, and returns a finding or else the launch's own fault.
///
/// # Safety
///
/// As for a plain run, and `run` belongs to the kernel's library.
pub(super) unsafe fn run(
    run: Run,
    launch: abi::Launch,
    config: &LaunchConfig,
    scope: &Scope<'_>,
) -> Result<abi::Fault, Error> {
    let range = |(range, is_writable): (std::ops::Range<DevicePtr>, bool)| Range {
        start: range.start.address() as usize,
        end: range.end.address() as usize,
        is_writable: is_writable.into(),
        ..Range::default()
    };
    let mut ranges: Vec<_> = scope.ranges().map(range).collect();
    let mut checked = Launch {
        launch,
        ranges: ranges.as_mut_ptr(),
        range_count: ranges.len(),
        dynamic_bytes: config.shared_memory() as usize,
        is_complete: scope.is_complete().into(),
        finding: Finding::default(),
    };
    // SAFETY: promised by the caller, and the ranges outlive the call.
    unsafe { run(&raw mut checked) };
    match checked.finding.problem {
        0 => Ok(checked.launch.fault),
        // SAFETY: the library wrote it, and is still loaded.
        _ => Err(unsafe { checked.finding.error(config, scope) }),
    }
}

/// The position of the item with this number, where x varies fastest.
fn position(number: u32, size: Dim3) -> (u32, u32, u32) {
    (number % size.x, number / size.x % size.y, number / size.x / size.y)
}

fn verb(deed: u32) -> &'static str {
    match deed {
        0 => "read",
        1 => "wrote",
        _ => "atomically changed",
    }
}

impl Finding {
    /// # Safety
    ///
    /// Its texts are null, or literals in a library that is loaded.
    unsafe fn error(&self, config: &LaunchConfig, scope: &Scope<'_>) -> Error {
        // SAFETY: promised by the caller.
        let text = |text: *const c_char| (!text.is_null()).then(|| unsafe { string(text) });
        let who = |block, thread| {
            let (block, thread) =
                (position(block, config.grid()), position(thread, config.block()));
            format!("thread {thread:?} of block {block:?}")
        };
        let (own, did) = (who(self.block, self.thread), verb(self.deed));
        let place = || self.place(text(self.range.name), scope);
        let barrier = || {
            let (file, other) = (text(self.file), position(self.other_thread, config.block()));
            let (file, line) = (file.unwrap_or_default(), self.line);
            format!(
                "only part of a block reaches the barrier at {file}:{line}: {own} waits there, but thread {other:?}"
            )
        };
        let fault = |message| Error::new(ErrorKind::DeviceFault, message);
        match self.problem {
            OUT_OF_BOUNDS => fault(format!("{own} {did} out of bounds, at {}", place())),
            READ_ONLY => fault(format!("{own} wrote to read-only memory, at {}", place())),
            RACE => {
                let (other, it_did) =
                    (who(self.other_block, self.other_thread), verb(self.other_deed));
                fault(format!(
                    "the result depends on the order of threads: {own} {did} {}, which {other} {it_did}",
                    place()
                ))
                .with_help(match self.block == self.other_block {
                    true => "put a barrier between the two, or make both atomic",
                    false => "make both atomic, or give each block its own elements",
                })
            }
            RETURNED => fault(format!("{} has returned", barrier())),
            OTHER_BARRIER => fault(format!("{} waits at line {}", barrier(), self.other_line)),
            _ => {
                let message = format!("the host has no room to watch {} for races", place());
                Error::new(ErrorKind::OutOfMemory, message).with_help("check a smaller problem")
            }
        }
    }

    fn place(&self, shared: Option<String>, scope: &Scope<'_>) -> String {
        let Range { start, end, .. } = self.range;
        let (offset, bytes) = (self.address.wrapping_sub(start) as isize, end - start);
        let address = DevicePtr::new(self.address as u64);
        let is_given = scope.ranges().any(|(range, _)| range.contains(&address));
        match shared.as_deref() {
            Some("") => format!("offset {offset} of the dynamic shared memory ({bytes} bytes)"),
            Some(name) => {
                format!("offset {offset} of the shared variable `{name}` ({bytes} bytes)")
            }
            None if bytes > 0 && !is_given => format!("a variable of the module, at {address:?}"),
            None => scope.describe(address),
        }
    }
}
