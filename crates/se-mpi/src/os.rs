//! What is specific to Linux: a process's ancestors, its global symbols, and its exit.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::NonNull;

/// The programs of this process's parent, of its parent, and so on. Elsewhere there are none.
pub(crate) fn ancestors() -> impl Iterator<Item = PathBuf> {
    let parent = |process: &String| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let processes = std::iter::successors(parent(&"self".to_owned()), parent).take(32);
    processes.filter_map(|process| std::fs::read_link(format!("/proc/{process}/exe")).ok())
}

/// The address that the dynamic linker gives libraries for `name`.
#[cfg(target_os = "linux")]
pub(crate) fn global(name: &str) -> Option<NonNull<c_void>> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the name ends in a NUL.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn global(_: &str) -> Option<NonNull<c_void>> {
    None
}

/// Has `handler` called with the status when the process exits. False means that it can't be.
pub(crate) fn on_exit(handler: extern "C" fn(c_int, *mut c_void)) -> bool {
    type OnExit = unsafe extern "C" fn(extern "C" fn(c_int, *mut c_void), *mut c_void) -> c_int;
    // Only the GNU C library has it, and `atexit` does not tell the status.
    global("on_exit").is_some_and(|function| {
        // SAFETY: that is its signature.
        unsafe {
            let on_exit = std::mem::transmute::<NonNull<c_void>, OnExit>(function);
            on_exit(handler, std::ptr::null_mut()) == 0
        }
    })
}

/// Whether standard output or error is a pipe with bytes that nobody has read.
#[cfg(target_os = "linux")]
pub(crate) fn has_unread_output() -> bool {
    [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().any(|file| {
        let mut unread: c_int = 0;
        // SAFETY: the first only asks, and the second writes one integer.
        unsafe {
            let is_pipe = libc::fcntl(file, libc::F_GETPIPE_SZ) > 0;
            is_pipe && libc::ioctl(file, libc::FIONREAD, &raw mut unread) == 0 && unread > 0
        }
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn has_unread_output() -> bool {
    false
}

/// Ends the process without its remaining exit handlers.
pub(crate) fn exit_now(status: c_int) -> ! {
    #[cfg(target_os = "linux")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::_exit(status)
    }
    #[cfg(not(target_os = "linux"))]
    std::process::exit(status)
}
