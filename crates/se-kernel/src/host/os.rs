//! What depends on the operating system: linking and opening a library, and reserving stacks.

use std::io::Write;

use se_core::{Error, ErrorKind, Result};

/// Linking the C++ library would take time, and make it a need of the machine that runs the result.
pub(super) const LINK_FLAGS: &[&str] = match cfg!(target_os = "linux") {
    true => &["-nostdlib", "-lm", "-lc", "-lgcc", "-Wl,-z,defs"],
    false => &[],
};

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the host library won't load: {cause}"))
}

/// Loads a new copy of `object`, which shares no variable with any other.
///
/// # Safety
///
/// It is a shared object whose initializers are sound.
pub(super) unsafe fn open(object: &[u8]) -> Result<libloading::Library> {
    #[cfg(target_os = "linux")]
    if let Some((_file, path)) = in_memory(object)
        // SAFETY: promised by the caller.
        && let Ok(library) = unsafe { libloading::Library::new(path) }
    {
        return Ok(library);
    }
    let mut file = tempfile::Builder::new().prefix("se-kernel-").tempfile().map_err(unavailable)?;
    file.write_all(object).map_err(unavailable)?;
    // SAFETY: promised by the caller.
    unsafe { libloading::Library::new(file.path()) }.map_err(unavailable)
}

/// A file that needs no folder in which programs may run, and a path to it.
#[cfg(target_os = "linux")]
fn in_memory(object: &[u8]) -> Option<(std::fs::File, String)> {
    use std::os::fd::FromRawFd;
    use std::sync::atomic::{AtomicU64, Ordering};

    static LOADS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"se-kernel".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = (descriptor >= 0).then(|| unsafe { std::fs::File::from_raw_fd(descriptor) })?;
    file.write_all(object).ok()?;
    // The loader takes a path that it knows for the library that it has, and descriptors are
    // reused. So each load spells its path differently, with the bits of a number as steps that go
    // nowhere. The counter's address tells apart copies of this crate in one process.
    let number =
        format!("{:b}{:b}", (&raw const LOADS).addr(), LOADS.fetch_add(1, Ordering::Relaxed));
    let steps: String = number.chars().map(|bit| if bit == '1' { "./" } else { "/" }).collect();
    Some((file, format!("/proc/self/fd/{steps}{descriptor}")))
}

/// Address space that takes memory only where it is touched.
pub(super) struct Region {
    pub(super) start: *mut u8,
    bytes: usize,
}

#[cfg(unix)]
impl Region {
    pub(super) fn page_size() -> usize {
        // SAFETY: it only reads a setting.
        usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
    }

    pub(super) fn new(bytes: usize) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        #[cfg(target_os = "linux")]
        let flags = flags | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        let region = (start != libc::MAP_FAILED).then(|| Self { start: start.cast(), bytes })?;
        // SAFETY: advice changes no contents. A huge page would make whole stacks resident.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE)
        };
        Some(region)
    }

    /// Makes the page at `offset` fault when touched, if the system allows.
    pub(super) fn guard(&mut self, offset: usize) {
        assert!(offset < self.bytes);
        // SAFETY: the page is part of our mapping, and holds nothing.
        unsafe { libc::mprotect(self.start.add(offset).cast(), 1, libc::PROT_NONE) };
    }
}

#[cfg(unix)]
impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this.
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}

#[cfg(not(unix))]
impl Region {
    pub(super) fn page_size() -> usize {
        4096
    }

    pub(super) fn new(bytes: usize) -> Option<Self> {
        let layout = std::alloc::Layout::from_size_align(bytes.max(1), Self::page_size()).ok()?;
        // SAFETY: the size is not zero.
        let start = unsafe { std::alloc::alloc(layout) };
        (!start.is_null()).then(|| Self { start, bytes: layout.size() })
    }

    pub(super) fn guard(&mut self, _offset: usize) {}
}

#[cfg(not(unix))]
impl Drop for Region {
    fn drop(&mut self) {
        use std::alloc::{Layout, dealloc};
        // SAFETY: `new` allocated it with this layout.
        unsafe {
            dealloc(self.start, Layout::from_size_align_unchecked(self.bytes, Self::page_size()))
        };
    }
}
