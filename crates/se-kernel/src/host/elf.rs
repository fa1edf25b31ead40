//! What the system's loader does with a compiled library: the code that it runs, and where it puts
//! the rest. This is known only on Linux.

use std::ops::Range;

const WORD: usize = size_of::<usize>();

/// How many of its functions run as an object is loaded or unloaded. It is for this machine, and
/// was linked with [our flags](super::os::LINK_FLAGS).
pub(super) fn uncalled_functions(object: &[u8]) -> usize {
    const SHT_SYMTAB: usize = 2;
    const SHT_DYNAMIC: usize = 6;
    /// Those of initializers, of finalizers, and of what comes before the initializers.
    const SHT_ARRAYS: Range<usize> = 14..17;
    const DT_INIT_AND_FINI: [usize; 2] = [12, 13];
    const STT_GNU_IFUNC: u8 = 10;
    // The size of a symbol, and where its kind is.
    let (symbol, info) = if WORD == 8 { (24, 4) } else { (16, 12) };

    let word = |at: usize| Some(usize::from_ne_bytes(*object.get(at..)?.first_chunk()?));
    let half = |at: usize| Some(usize::from(u16::from_ne_bytes(*object.get(at..)?.first_chunk()?)));
    let kind = |at: usize| Some(u32::from_ne_bytes(*object.get(at..)?.first_chunk()?) as usize);
    let in_section = |header: usize| {
        let kind = kind(header.checked_add(4)?)?;
        let (start, size) = (word(header + 8 + 2 * WORD)?, word(header + 8 + 3 * WORD)?);
        let entries = |each: usize| Some(object.get(start..)?.get(..size)?.chunks_exact(each));
        let is_call = |entry: &&[u8]| {
            DT_INIT_AND_FINI.iter().any(|tag| entry.starts_with(&tag.to_ne_bytes()))
        };
        Some(match kind {
            SHT_DYNAMIC => entries(2 * WORD)?.filter(is_call).count(),
            SHT_SYMTAB => entries(symbol)?.filter(|it| it[info] & 15 == STT_GNU_IFUNC).count(),
            _ if SHT_ARRAYS.contains(&kind) => entries(WORD)?.count(),
            _ => 0,
        })
    };
    let count = || {
        let (table, stride) = (word(24 + 2 * WORD)?, half(34 + 3 * WORD)?);
        let headers = (0..half(36 + 3 * WORD)?).map(|index| table.saturating_add(index * stride));
        headers.map(in_section).sum::<Option<usize>>()
    };
    if cfg!(target_os = "linux") { count().unwrap_or(usize::MAX) } else { 0 }
}

/// The memory of one loaded library.
#[derive(Default)]
pub(super) struct Segments {
    readable: Vec<Range<usize>>,
    writable: Vec<Range<usize>>,
    /// Within the writable ones, what the loader has since protected.
    frozen: Vec<Range<usize>>,
}

impl Segments {
    /// Those of the library that holds `address`.
    #[cfg(target_os = "linux")]
    pub(super) fn around(address: usize) -> Self {
        type Search = (usize, Segments);

        /// # Safety
        ///
        /// The loader calls it, with a `Search`.
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut std::ffi::c_void,
        ) -> std::ffi::c_int {
            // SAFETY: the loader describes a library for the call, and passes on our pointer.
            let (info, (address, found)) = unsafe { (&*info, &mut *search.cast::<Search>()) };
            let mut own = Segments::default();
            for index in 0..usize::from(info.dlpi_phnum) {
                // SAFETY: it has that many headers.
                let header = unsafe { &*info.dlpi_phdr.add(index) };
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                let range = start..start.saturating_add(header.p_memsz as usize);
                let allows = |flag| header.p_type == libc::PT_LOAD && header.p_flags & flag != 0;
                own.readable.extend(allows(libc::PF_R).then(|| range.clone()));
                own.writable.extend(allows(libc::PF_W).then(|| range.clone()));
                own.frozen.extend((header.p_type == libc::PT_GNU_RELRO).then_some(range));
            }
            let is_it = own.can_read(*address, 1);
            if is_it {
                *found = own;
            }
            is_it.into()
        }

        let mut search: Search = (address, Self::default());
        // SAFETY: `visit` takes a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// All of memory.
    #[cfg(not(target_os = "linux"))]
    pub(super) fn around(_address: usize) -> Self {
        let all = Vec::from_iter(Some(1..usize::MAX));
        Self { readable: all.clone(), writable: all, frozen: Vec::new() }
    }

    pub(super) fn can_read(&self, start: usize, bytes: usize) -> bool {
        holds(&self.readable, start, bytes)
    }

    pub(super) fn can_write(&self, start: usize, bytes: usize) -> bool {
        let meets = |range: &Range<usize>| start < range.end && range.start < start + bytes;
        holds(&self.writable, start, bytes) && !self.frozen.iter().any(meets)
    }
}

fn holds(ranges: &[Range<usize>], start: usize, bytes: usize) -> bool {
    ranges
        .iter()
        .any(|range| (range.start..=range.end).contains(&start) && bytes <= range.end - start)
}
