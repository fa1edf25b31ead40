//! Choosing a module's form, and modules of Rust kernels with memory for their symbols.

use std::collections::BTreeMap;
use std::sync::Arc;

use se_core::backend::{KernelBackend, ModuleBackend, RawArgs};
use se_core::kernel::{Format, KernelMetadata, RustKernel, RustModule, RustRuntime, Signature};
use se_core::memory::DevicePtr;
use se_core::{Error, ErrorKind, LaunchConfig, ModuleSpec, Result};

use crate::device::{self, HostDevice};
#[cfg(feature = "portable")]
use crate::portable;

/// Loads the Rust form of `spec`, or else one that is compiled from portable source.
pub(crate) fn load(spec: &ModuleSpec, host: &HostDevice) -> Result<Box<dyn ModuleBackend>> {
    let has_source = spec.images().iter().any(|image| image.format() == Format::PortableSource);
    match spec.rust().filter(|_| !(host.prefers_source && has_source)) {
        Some(code) => Ok(Box::new(HostModule::load(code.clone())?)),
        #[cfg(feature = "portable")]
        None => portable::load(spec, host.checks),
        #[cfg(not(feature = "portable"))]
        None => Err(spec.unusable("Rust").with_help(LEFT_OUT)),
    }
}

#[cfg(not(feature = "portable"))]
const LEFT_OUT: &str = "to run CUDA C on the host, build with the feature `portable`";

/// The C++ compiler's real path, which tells its version more cheaply than starting it would.
pub(crate) fn compiler() -> Result<String> {
    #[cfg(feature = "portable")]
    return se_kernel::host::compiler()
        .map(|path| path.canonicalize().unwrap_or(path).display().to_string());
    #[cfg(not(feature = "portable"))]
    Err(Error::new(ErrorKind::Unavailable, "this build compiles no source").with_help(LEFT_OUT))
}

struct HostModule {
    code: RustModule,
    symbols: Arc<Symbols>,
}

pub(crate) enum HostKernel {
    Rust(RustKernel, Arc<Symbols>),
    #[cfg(feature = "portable")]
    Portable(portable::PortableKernel),
}

#[derive(Default)]
pub(crate) struct Symbols(BTreeMap<String, (DevicePtr, usize)>);

impl HostModule {
    fn load(code: RustModule) -> Result<Self> {
        let mut symbols = Symbols::default();
        for (name, initial) in code.symbols() {
            let ptr = device::allocate(initial.len())?;
            // SAFETY: the new allocation is as long as the contents.
            unsafe { std::ptr::copy_nonoverlapping(initial.as_ptr(), ptr.as_ptr(), initial.len()) };
            symbols.0.insert(name.to_owned(), (ptr, initial.len()));
        }
        Ok(Self { code, symbols: Arc::new(symbols) })
    }
}

pub(crate) fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.collect();
    Error::new(ErrorKind::NotFound, format!("the module has no {what} {name:?}, only {known:?}"))
}

// SAFETY: each symbol is an initialized allocation of its own, which lives as long as the module.
unsafe impl ModuleBackend for HostModule {
    fn kernel(&self, name: &str) -> Result<Box<dyn KernelBackend>> {
        match self.code.kernels().find(|kernel| kernel.0 == name) {
            Some((_, function)) => {
                Ok(Box::new(HostKernel::Rust(function.clone(), self.symbols.clone())))
            }
            None => Err(not_found("kernel", name, self.code.kernels().map(|kernel| kernel.0))),
        }
    }

    fn symbol(&self, name: &str) -> Result<(DevicePtr, usize)> {
        self.symbols.symbol(name)
    }
}

impl HostKernel {
    /// # Safety
    ///
    /// As for [`RustKernel::run`], and the kernel is sound with these arguments.
    #[inline]
    pub(crate) unsafe fn run(&self, config: &LaunchConfig, args: RawArgs<'_>) -> Result<()> {
        match self {
            // SAFETY: promised by the caller.
            Self::Rust(function, symbols) => unsafe { function.run(&**symbols, config, args) },
            // SAFETY: promised by the caller.
            #[cfg(feature = "portable")]
            Self::Portable(kernel) => unsafe { kernel.run(config, args) },
        }
    }
}

// SAFETY: a Rust kernel with no raw pointer gets only what its signature's check has allowed.
unsafe impl KernelBackend for HostKernel {
    fn signature(&self) -> Option<Signature> {
        Some(match self {
            Self::Rust(function, _) => function.signature().clone(),
            #[cfg(feature = "portable")]
            Self::Portable(kernel) => kernel.code.signature().clone(),
        })
    }

    fn metadata(&self) -> KernelMetadata {
        let mut metadata = KernelMetadata::default();
        (metadata.shared_memory, metadata.threads_per_block) = match self {
            Self::Rust(..) => (Some(0), None),
            #[cfg(feature = "portable")]
            Self::Portable(kernel) => {
                (Some(kernel.code.shared_memory()), kernel.code.launch_bound())
            }
        };
        metadata
    }

    fn is_safe(&self) -> bool {
        matches!(self, Self::Rust(function, _) if function.is_safe())
    }
}

// SAFETY: the pool runs each task once, and returns when all have ended.
unsafe impl RustRuntime for Symbols {
    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        se_cpu::pool::run(count, task);
    }

    fn symbol(&self, name: &str) -> Result<(DevicePtr, usize)> {
        let missing = || not_found("symbol", name, self.0.keys().map(String::as_str));
        self.0.get(name).copied().ok_or_else(missing)
    }
}

impl Drop for Symbols {
    fn drop(&mut self) {
        for &(ptr, bytes) in self.0.values() {
            // SAFETY: `load` allocated it, and the module and its kernels are gone.
            unsafe { device::free(ptr, bytes) };
        }
    }
}
