//! A loaded host library: its kernels and its variables.

use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::{fmt, slice};

use se_core::memory::DevicePtr;
use se_core::{Error, Result};

use super::elf::Segments;
use super::{Kernel, abi, envelope, os};
use crate::same_name;

/// Compiled source, loaded. Each load has variables of its own, which its clones share.
#[derive(Clone)]
pub struct Library(Arc<Contents>);

struct Contents {
    kernels: Vec<Kernel>,
    symbols: Vec<Symbol>,
    _code: Arc<libloading::Library>,
}

/// A `__device__`, `__constant__` or `__managed__` variable.
pub struct Symbol {
    name: String,
    ptr: DevicePtr,
    size: usize,
    /// A `const` variable is in read-only memory and folded into the code, so a copy stands in.
    _copy: Vec<Aligned>,
}

#[derive(Clone)]
#[repr(C, align(256))]
struct Aligned([u8; 256]);

impl Library {
    /// Loads the bytes of an image from [`compile`](super::compile). Any others are refused.
    ///
    /// # Safety
    ///
    /// It is what `compile` made, for this CPU. The check catches accidents, not forgeries.
    pub unsafe fn load(bytes: &[u8]) -> Result<Self> {
        // SAFETY: `compile` made it, and refuses a library whose loading runs code.
        let code = Arc::new(unsafe { os::open(envelope::open(bytes)?) }?);
        // SAFETY: the prelude of this version exports a `Module` by that name.
        let module = unsafe { code.get::<*const abi::Module>(abi::MODULE.to_bytes_with_nul()) };
        let module = *module.map_err(|cause| Error::invalid(cause.to_string()))?;
        let segments = Segments::around(module.addr());
        // SAFETY: the tables are constants of the library, which is loaded until `code` is dropped.
        let (kernels, symbols) = unsafe {
            let module = &*module;
            check_tables(module, &segments).ok_or_else(|| {
                Error::invalid("the source has changed the tables of its kernels and variables")
                    .with_help("declare nothing in the namespace `__se`")
            })?;
            let tables = slice::from_raw_parts(module.kernels, module.kernel_count);
            let notes = (!module.notes.start.is_null()).then(|| {
                let count = module.notes.addresses().len() / size_of::<abi::Note>();
                slice::from_raw_parts(module.notes.start.cast::<abi::Note>(), count)
            });
            let kernel = |table| {
                Kernel::new(&code, module.run, table, notes.map(|n| notes_of(table, tables, n)))
            };
            let symbols = slice::from_raw_parts(module.symbols, module.symbol_count);
            let symbols = own_symbols(symbols, &segments).into_iter().map(|own| Symbol::new(own));
            (tables.iter().map(kernel).collect(), symbols.collect())
        };
        Ok(Self(Arc::new(Contents { kernels, symbols, _code: code })))
    }

    /// Its kernels. Those that share their name with another are left out.
    pub fn kernels(&self) -> &[Kernel] {
        &self.0.kernels
    }

    /// The kernel that the source calls `name`.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels().iter().find(|kernel| same_name(kernel.name(), name))
    }

    /// Its variables. One that is another name for other memory, as a reference is, is left out.
    pub fn symbols(&self) -> &[Symbol] {
        &self.0.symbols
    }

    /// The variable that the source calls `name`.
    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols().iter().find(|symbol| same_name(symbol.name(), name))
    }
}

/// Checks that all which the tables lead to lies in the library. They are compiled after the
/// source, which can therefore specialize what they are made of.
///
/// # Safety
///
/// `segments` are those of a library that is loaded.
unsafe fn check_tables(module: &abi::Module, segments: &Segments) -> Option<()> {
    /// # Safety
    ///
    /// As above, and any bits are a `T` in its fields that are read.
    unsafe fn list<T>(segments: &Segments, first: *const T, count: usize) -> Option<&[T]> {
        let bytes = count.checked_mul(size_of::<T>())?;
        let is_valid = first.is_aligned() && segments.can_read(first.addr(), bytes);
        // SAFETY: the library's memory is initialized, and the rest is promised by the caller.
        is_valid.then(|| unsafe { slice::from_raw_parts(first, count) })
    }
    // SAFETY: promised by the caller.
    unsafe {
        let check_name = |name: *const c_char| {
            let mut bytes = (0..).map_while(|index| list(segments, name.wrapping_add(index), 1));
            bytes.any(|byte| byte == [0]).then_some(())
        };
        for kernel in list(segments, module.kernels, module.kernel_count)? {
            check_name(kernel.name)?;
            let parameters = list(segments, kernel.parameters, kernel.parameter_count)?;
            parameters.iter().all(|parameter| parameter.align.is_power_of_two()).then_some(())?;
        }
        let symbols = list(segments, module.symbols, module.symbol_count)?;
        symbols.iter().try_for_each(|symbol| check_name(symbol.name))
    }
}

/// The variables that are in the library's memory, and share none that is written with an earlier.
fn own_symbols<'a>(all: &'a [abi::Symbol], segments: &Segments) -> Vec<&'a abi::Symbol> {
    let mut own = Vec::<&abi::Symbol>::new();
    for symbol in all {
        let (start, size) = (symbol.address.addr(), symbol.size);
        let is_shared = |other: &&abi::Symbol| {
            let theirs = other.address.addr();
            other.is_const == 0 && start < theirs + other.size && theirs < start + size
        };
        let is_own = match symbol.is_const {
            0 => segments.can_write(start, size) && !own.iter().any(is_shared),
            _ => segments.can_read(start, size),
        };
        own.extend(is_own.then_some(symbol));
    }
    own
}

/// The notes in a kernel's own code, and in the functions left out of line, which it may call.
fn notes_of<'a>(
    kernel: &abi::Kernel,
    all: &[abi::Kernel],
    notes: &'a [abi::Note],
) -> Vec<&'a abi::Note> {
    let has = |code: &abi::Extent, note: &abi::Note| code.addresses().contains(&note.place());
    let inlined = |note| all.iter().any(|k| has(&k.thread_code, note) || has(&k.loop_code, note));
    let applies = |note: &&'a abi::Note| {
        has(&kernel.thread_code, note) || note.kind != abi::Note::MAX_THREADS && !inlined(note)
    };
    notes.iter().filter(applies).collect()
}

/// # Safety
///
/// `text` is a C string.
pub(super) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: promised by the caller.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Symbol {
    /// # Safety
    ///
    /// `table` belongs to a library that is loaded.
    unsafe fn new(table: &abi::Symbol) -> Self {
        let (mut address, size, mut copy) = (table.address, table.size, Vec::new());
        if table.is_const != 0 {
            copy.resize(size.div_ceil(size_of::<Aligned>()), Aligned([0; 256]));
            address = copy.as_mut_ptr().cast();
            // SAFETY: the variable and the new copy both hold `size` bytes.
            unsafe { address.copy_from_nonoverlapping(table.address, size) };
        }
        // SAFETY: the name is a literal in the library.
        Self { name: unsafe { string(table.name) }, ptr: address.into(), size, _copy: copy }
    }

    /// Its qualified name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its address, which can be read and written while the [`Library`] lives. Kernels don't see
    /// writes to a variable that is declared `const`.
    pub fn ptr(&self) -> DevicePtr {
        self.ptr
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Symbol({:?}, {} bytes)", self.name, self.size)
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Library").field(&self.kernels()).field(&self.symbols()).finish()
    }
}
