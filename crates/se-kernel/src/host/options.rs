//! Which compiler makes a host library, and the flags that it gets.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use se_core::{Error, ErrorKind, Result};

use super::stacks::MAX_FRAME;
use crate::Unit;

const COMPILER_VARIABLE: &str = "SE_HOST_CXX";
const USUAL_COMPILERS: [&str; 3] = ["g++", "c++", "clang++"];

/// How to compile source for the host.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) warp_size: u32,
    vector_bits: u32,
    pub(super) checks: bool,
    compiler: Option<Compiler>,
}

#[derive(Clone, Debug)]
pub(super) struct Compiler {
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
}

impl Default for Options {
    fn default() -> Self {
        Self { warp_size: 32, vector_bits: u32::MAX, checks: false, compiler: None }
    }
}

impl Options {
    /// Warps of 32, the system's [`compiler`], and all the vector instructions of this CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the threads in a warp: 32 or 64. With 64, the masks of `_sync` functions name no lanes
    /// to wait for, as on AMD's GPUs.
    #[must_use]
    pub fn with_warp_size(self, warp_size: u32) -> Self {
        Self { warp_size, ..self }
    }

    /// Uses no optional instructions with vectors wider than this.
    #[must_use]
    pub fn with_vector_bits(self, vector_bits: u32) -> Self {
        Self { vector_bits, ..self }
    }

    /// Uses only the instructions that every CPU of the compiler's target has.
    #[must_use]
    pub fn for_any_cpu(self) -> Self {
        self.with_vector_bits(0)
    }

    /// Makes the kernels watch their own accesses and barriers, for
    /// [`run_checked`](super::Kernel::run_checked). They are then far slower. It has an effect only
    /// on Linux.
    #[must_use]
    pub fn with_checks(self, checks: bool) -> Self {
        Self { checks: checks && cfg!(target_os = "linux"), ..self }
    }

    /// Names the compiler, which takes GCC's options, and arguments that come before ours.
    #[must_use]
    pub fn with_compiler(
        self,
        program: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { compiler: Some(Compiler { program: program.into(), arguments }), ..self }
    }

    pub(super) fn compiler(&self) -> Result<Compiler> {
        let Some(chosen) = &self.compiler else { return system_compiler() };
        let missing = || no_compiler(format!("there is no compiler {}", chosen.program.display()));
        Ok(Compiler { program: locate(&chosen.program).ok_or_else(missing)?, ..chosen.clone() })
    }

    /// The flags of both passes.
    pub(super) fn flags(&self, unit: &Unit) -> Result<Vec<String>> {
        if !matches!(self.warp_size, 32 | 64) {
            return Err(Error::invalid(format!("a warp of {} is not 32 or 64", self.warp_size)));
        }
        let flags = FLAGS.iter().copied().chain(vector_flags(self.vector_bits));
        let flags = flags.chain(unit.options().iter().filter_map(|option| for_host(option)));
        let flags = flags.chain(CHECK_FLAGS.iter().copied().filter(|_| self.checks));
        Ok(flags.map(str::to_owned).chain([format!("-Wframe-larger-than={MAX_FRAME}")]).collect())
    }
}

const FLAGS: &[&str] = &[
    "-std=c++17",
    "-O3",
    "-fPIC",
    "-fvisibility=hidden",
    // Only the inlined copies of a kernel are then compiled.
    "-fwhole-program",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-plt",
    // Kernels read memory as vectors and as other types, and GPU compilers let them.
    "-fno-strict-aliasing",
    // A GPU has no `errno` and no floating-point traps. Loops vectorize only without them.
    "-fno-math-errno",
    "-fno-trapping-math",
    // A division by zero calls the prelude, where it would otherwise kill the process.
    "-fsanitize=integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    "-Werror=return-type",
];

/// More optimization would add loads that the source does not have, and take longer.
const CHECK_FLAGS: &[&str] = &["-Og", "-fsanitize=thread"];

/// The host's spelling of a source's option. Those that only a GPU's compiler knows are dropped,
/// so that one image serves every platform.
fn for_host(option: &str) -> Option<&str> {
    let option = option.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(option);
    match option {
        "-fmad=false" => Some("-ffp-contract=off"),
        "-G" | "-device-debug" | "-lineinfo" | "-generate-line-info" | "-g" => Some("-g"),
        "-O0" | "-O1" | "-O2" | "-O3" | "-Os" | "-std=c++20" => Some(option),
        _ if option.starts_with("-ffp-contract=") => Some(option),
        _ => {
            log::debug!("the host's compiler does not get the option {option}");
            None
        }
    }
}

/// Flags for this CPU. They are spelled out, as `-march=native` would not show in a cache key.
#[cfg(target_arch = "x86_64")]
fn vector_flags(bits: u32) -> Vec<&'static str> {
    macro_rules! present {
        ($($least:literal $name:tt)*) => {
            [$((bits >= $least && is_x86_feature_detected!($name), concat!("-m", $name))),*]
        };
    }
    let flags = present!(
        256 "avx2" 256 "fma" 256 "bmi2" 256 "lzcnt" 256 "popcnt"
        512 "avx512f" 512 "avx512vl" 512 "avx512bw" 512 "avx512dq"
    );
    flags.into_iter().filter_map(|(present, flag)| present.then_some(flag)).collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn vector_flags(_bits: u32) -> Vec<&'static str> {
    Vec::new()
}

/// The C++ compiler that portable source gets: the one in `SE_HOST_CXX`, or else the first of
/// `g++`, `c++` and `clang++` on the `PATH`. Finding it starts no process.
pub fn compiler() -> Result<PathBuf> {
    system_compiler().map(|compiler| compiler.program)
}

fn system_compiler() -> Result<Compiler> {
    let program = match env::var_os(COMPILER_VARIABLE).filter(|value| !value.is_empty()) {
        Some(name) => locate(name.as_ref()).ok_or_else(|| {
            no_compiler(format!("{COMPILER_VARIABLE} is {name:?}, which is not a program"))
        }),
        None => USUAL_COMPILERS.iter().find_map(|name| locate(name.as_ref())).ok_or_else(|| {
            no_compiler(format!("none of {} is on the PATH", USUAL_COMPILERS.join(", ")))
        }),
    };
    Ok(Compiler { program: program?, arguments: Vec::new() })
}

fn locate(program: &Path) -> Option<PathBuf> {
    let found = if program.components().count() > 1 {
        Some(program.to_owned()).filter(|path| path.is_file())
    } else {
        let folders = env::var_os("PATH")?;
        env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
    };
    std::path::absolute(found?).ok()
}

pub(super) fn no_compiler(reason: String) -> Error {
    let message = format!("portable source needs a C++ compiler on the host, but {reason}");
    Error::new(ErrorKind::Unavailable, message).with_help(format!(
        "install g++ or clang++, name one in {COMPILER_VARIABLE}, or compile the kernel ahead of \
         time from a build script"
    ))
}
