//! The table of libraries: which of each one's functions, types and constants we bind.

mod cublas;
mod cublaslt;
mod cudnn;
mod cufft;
mod curand;
mod cusolver;
mod driver;
mod hip;
mod hiprtc;
mod miopen;
mod nccl;
mod nvml;
mod nvrtc;
mod rccl;
mod rocblas;
mod rocfft;
mod rocrand;
mod rocsolver;

use super::releases::{self, Release};

/// One vendor library. Lists are separated by blanks.
pub(super) struct Library {
    pub(super) name: &'static str,
    /// The folder of its module, which gets `types.rs` and `functions.rs`.
    pub(super) folder: &'static str,
    /// Earlier libraries of the same crate, whose types this one uses instead of its own copies.
    pub(super) bases: &'static [&'static str],
    pub(super) header: &'static str,
    /// What the header needs declared before it can be read as C.
    pub(super) c_prelude: &'static str,
    /// Declarations of later releases than any whose header can be had. Nothing checks them.
    pub(super) supplement: &'static str,
    /// The first is what we generate from; the others are checked against the output.
    pub(super) releases: &'static [Release],
    /// The stem of its file's name.
    pub(super) stem: &'static str,
    /// Exported names, suffix included. One that the header doesn't declare is an error.
    pub(super) functions: &'static str,
    /// Patterns for types that no function mentions.
    pub(super) types: &'static str,
    /// Patterns for macros and anonymous enums.
    pub(super) constants: &'static str,
    /// `MACRO:type` for macros that cast a number, which bindgen can't evaluate.
    pub(super) casts: &'static str,
    /// A release, and the items in which it is known to differ, with the reason above them.
    pub(super) differences: &'static [(&'static str, &'static str)],
}

/// A library comes after its bases.
pub(super) const LIBRARIES: &[Library] = &[
    driver::LIBRARY,
    nvrtc::LIBRARY,
    nvml::LIBRARY,
    cublas::LIBRARY,
    cublaslt::LIBRARY,
    cusolver::LIBRARY,
    cufft::LIBRARY,
    curand::LIBRARY,
    cudnn::LIBRARY,
    nccl::LIBRARY,
    hip::LIBRARY,
    hiprtc::LIBRARY,
    rocblas::LIBRARY,
    rocsolver::LIBRARY,
    rocfft::LIBRARY,
    rocrand::LIBRARY,
    miopen::LIBRARY,
    rccl::LIBRARY,
];

impl Library {
    /// What an entry leaves out.
    const PLAIN: Self = Self {
        name: "",
        folder: "",
        bases: &[],
        header: "",
        c_prelude: "",
        supplement: "",
        releases: &[],
        stem: "",
        functions: "",
        types: "",
        constants: "",
        casts: "",
        differences: &[],
    };

    pub(super) fn named(module: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.module() == module)
    }

    pub(super) fn bases(&self) -> impl Iterator<Item = &Self> {
        self.bases.iter().filter_map(|module| Self::named(module))
    }

    /// The name of its module.
    pub(super) fn module(&self) -> &'static str {
        self.folder.rsplit('/').next().unwrap_or(self.folder)
    }

    /// The name and the type of each of `casts`.
    pub(super) fn casts(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.casts.split_whitespace().filter_map(|cast| cast.split_once(':'))
    }
}
