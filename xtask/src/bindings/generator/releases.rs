//! The releases of the vendors' headers and libraries, where `ci/vendor` installs them.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::libraries::Library;
use crate::bindings::Options;
use crate::process::in_workspace;

/// One release of a set of headers. Paths are taken from the vendor folder.
#[derive(Clone, Copy)]
pub(super) struct Release {
    pub(super) name: &'static str,
    pub(super) includes: &'static [&'static str],
    /// Folders with a stub or a real library, in which every function must be exported.
    pub(super) libraries: &'static [&'static str],
    /// Whether its version can't be pinned, so that no required check may use it.
    pub(super) moving: bool,
}

const HIP_6: &str = "hip6/include";
const SID: &str = "rocm-headers/usr/include";

pub(super) const CUDA: &[Release] = &[
    Release {
        name: "CUDA 12.9",
        includes: &["cuda12/targets/x86_64-linux/include"],
        libraries: &["cuda12/targets/x86_64-linux/lib/stubs", "nvrtc12/nvidia/cuda_nvrtc/lib"],
        moving: false,
    },
    Release {
        name: "CUDA 13.0",
        includes: &["cuda13/targets/x86_64-linux/include"],
        libraries: &[
            "cuda13/targets/x86_64-linux/lib/stubs",
            "nvrtc13/nvidia/cu13/lib",
            "driver/cuda-compat",
        ],
        moving: false,
    },
];

/// cuSOLVER, cuFFT and cuRAND, whose versions are not the toolkit's.
pub(super) const CUDA_MATH: &[Release] = &[
    Release {
        name: "CUDA 12.9",
        includes: &["math12/targets/x86_64-linux/include", CUDA[0].includes[0]],
        libraries: &["math12/targets/x86_64-linux/lib/stubs"],
        moving: false,
    },
    Release {
        name: "CUDA 13.0",
        includes: &["math13/targets/x86_64-linux/include", CUDA[1].includes[0]],
        libraries: &["math13/targets/x86_64-linux/lib/stubs"],
        moving: false,
    },
];

pub(super) const CUDNN: &[Release] = &[
    Release {
        name: "cuDNN 9.10",
        includes: &["math12/include", CUDA[0].includes[0]],
        libraries: &[],
        moving: false,
    },
    Release {
        name: "cuDNN 9.29",
        includes: &["cudnn/nvidia/cudnn/include", CUDA[1].includes[0]],
        libraries: &["cudnn/nvidia/cudnn/lib"],
        moving: false,
    },
];

pub(super) const NCCL: &[Release] = &[Release {
    name: "NCCL 2.32",
    includes: &["nccl/nvidia/nccl/include", CUDA[1].includes[0]],
    libraries: &["nccl/nvidia/nccl/lib"],
    moving: false,
}];

pub(super) const NVML: &[Release] = &[
    CUDA[0],
    Release {
        name: "CUDA 13.1",
        includes: &["nvml13/targets/x86_64-linux/include"],
        libraries: &["nvml13/targets/x86_64-linux/lib/stubs"],
        moving: false,
    },
];

const HIP_6_2: Release =
    Release { name: "HIP 6.2", includes: &[HIP_6], libraries: &["rocm/lib"], moving: false };
const HIP_6_4: Release =
    Release { name: "HIP 6.4", includes: &[SID], libraries: &[], moving: true };

pub(super) const HIP: &[Release] = &[
    HIP_6_2,
    HIP_6_4,
    Release { name: "HIP 7.1", includes: &["hip7/include"], libraries: &[], moving: false },
];

pub(super) const HIPRTC: &[Release] = &[HIP_6_2, HIP_6_4];

pub(super) const ROCBLAS: &[Release] = &[
    Release {
        name: "rocBLAS 4.4",
        includes: &[SID],
        libraries: &["rocblas4/usr/lib/x86_64-linux-gnu"],
        moving: true,
    },
    Release {
        name: "rocBLAS 2.47",
        includes: &["rocblas2/usr/include", HIP_6],
        libraries: &[],
        moving: false,
    },
];

/// rocSOLVER, rocFFT and rocRAND.
pub(super) const ROCM_MATH: &[Release] = &[
    Release {
        name: "ROCm 6.4",
        includes: &["rocm-math-headers/usr/include", SID],
        libraries: &[],
        moving: true,
    },
    Release {
        name: "ROCm 5.5",
        includes: &["rocm5-math/usr/include", "rocblas2/usr/include", HIP_6],
        libraries: &[],
        moving: false,
    },
];

pub(super) const MIOPEN: &[Release] = &[ROCM_MATH[0]];

pub(super) const RCCL: &[Release] = &[Release {
    name: "RCCL 2.13",
    includes: &["rccl/usr/include", HIP_6],
    libraries: &[],
    moving: false,
}];

/// `path`, taken from the vendor folder.
pub(super) fn in_vendor(path: &str) -> PathBuf {
    let folder = std::env::var_os("SE_VENDOR_DIR").map(PathBuf::from);
    folder.unwrap_or_else(|| in_workspace("target/vendor")).join(path)
}

/// A release that is on this machine.
pub(super) struct Installed {
    pub(super) name: String,
    pub(super) includes: Vec<PathBuf>,
    pub(super) libraries: Vec<PathBuf>,
    /// Whether the bindings are generated from it.
    pub(super) is_source: bool,
    /// The items in which it is known to differ from the bindings.
    pub(super) differences: Vec<&'static str>,
}

/// The releases of `library` that `options` ask for, the source first.
pub(super) fn select(library: &Library, options: &Options) -> Result<Vec<Installed>> {
    let differences = |release: Option<&str>| {
        let known = library.differences.iter().filter(|(r, _)| release.is_none_or(|it| it == *r));
        known.flat_map(|(_, items)| items.split_whitespace()).collect()
    };
    if let Some(prefix) = &options.toolkit {
        let toolkit = Installed {
            name: "an installed toolkit".into(),
            includes: vec![prefix.join("include")],
            libraries: ["lib64", "lib64/stubs", "lib", "lib/stubs"].map(|f| prefix.join(f)).into(),
            is_source: true,
            differences: differences(None),
        };
        let has_it = toolkit.includes[0].join(library.header).is_file();
        return Ok(has_it.then_some(toolkit).into_iter().collect());
    }
    let wanted = library.releases.iter().filter(|release| options.moving || !release.moving);
    let locate = |release: &Release| {
        let installed = Installed {
            name: release.name.into(),
            includes: release.includes.iter().copied().map(in_vendor).collect(),
            libraries: release.libraries.iter().copied().map(in_vendor).collect(),
            is_source: release.name == library.releases[0].name,
            differences: differences(Some(release.name)),
        };
        let flag = if release.moving { " --moving" } else { "" };
        for folder in installed.includes.iter().chain(&installed.libraries) {
            ensure!(folder.is_dir(), "{} is missing: run `ci/vendor{flag}`", folder.display());
        }
        Ok(installed)
    };
    wanted.map(locate).collect()
}
