//! Code for AMD GPUs: which code object fits a device, and compilation through hipRTC.
//!
//! An architecture is a processor and its features, such as `gfx90a:sramecc+:xnack-`.

use se_core::kernel::{Format, Image, ModuleSpec};
use se_core::{Error, Result};
use se_rocm_sys::hiprtc::{self, Api};

use crate::binary::Object;
use crate::code::Device;
use crate::rtc::{self, Compiler, Getter, Job};
use crate::{Code, Declarations, Dialect, Unit};

const _: () = assert!(
    hiprtc::HIPRTC_ERROR_OUT_OF_MEMORY == rtc::OUT_OF_MEMORY
        && hiprtc::HIPRTC_ERROR_INVALID_OPTION == rtc::INVALID_OPTION
        && hiprtc::HIPRTC_ERROR_COMPILATION == rtc::COMPILATION
);

/// Each generic processor, and how the names of its members start.
const GENERIC: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx94", "gfx95"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
];

/// The form of `spec` that suits a device of `architecture` best: the most specific code object
/// that runs on it, or else its source, compiled. Only source needs hipRTC.
#[doc(hidden)]
pub fn prepare(spec: &ModuleSpec, architecture: &str) -> Result<Code> {
    Code::prepare(spec, &Target(architecture))
}

/// hipRTC's name and version, or what to install.
pub fn compiler() -> Result<String> {
    load().map(rtc::identify)
}

/// Compiles portable source to a code object.
pub fn compile(source: &Image, architecture: &str) -> Result<Image> {
    // hipRTC 6 ends the process on these.
    if architecture.contains("generic") {
        return Err(Error::unsupported(format!("hipRTC can't compile for {architecture}"))
            .with_help("name each processor, such as gfx1100"));
    }
    let (unit, api) = (Unit::new(source)?, load()?);
    let mut options = vec![format!("--offload-arch={architecture}"), "-O3".into()];
    if !unit.options().iter().any(|option| option.trim_start_matches('-').starts_with("std")) {
        options.push("-std=c++17".into());
    }
    // CUDA's fast math keeps infinities and NaN, and kernels such as softmax rely on that.
    let fast = ["-ffast-math", "-fno-finite-math-only"].map(String::from);
    options.extend(fast.into_iter().filter(|_| unit.fast_math()));
    let architectures = ["--offload-arch", "--gpu-architecture", "-arch"];
    options.extend(unit.options().iter().filter_map(|option| match option.as_str() {
        "--fmad=false" | "-fmad=false" => Some("-ffp-contract=off".into()),
        _ => (!architectures.iter().any(|name| option.starts_with(name))).then(|| option.clone()),
    }));
    let format = Format::Hsaco;
    Job { unit: &unit, architecture, format, options, toolkit: false, scan: Target::scan }.run(api)
}

struct Target<'a>(&'a str);

impl Device for Target<'_> {
    const FORMATS: &'static [Format] = &[Format::Hsaco];

    fn name(&self) -> String {
        self.0.to_owned()
    }

    fn fit(&self, object: &Object<'_>) -> std::result::Result<u32, String> {
        let (mut ours, mut theirs) = (self.0.split(':'), object.architecture().split(':'));
        let (processor, made_for) = (ours.next().unwrap_or(""), theirs.next().unwrap_or(""));
        let members = GENERIC.iter().find(|generic| generic.0 == made_for).map_or(&[][..], |g| g.1);
        let is_member = members.iter().any(|member| processor.starts_with(member));
        // A feature that either side leaves out may be on or off.
        let clashes = |theirs: &str| {
            let same =
                |ours: &str| ours.strip_suffix(['+', '-']) == theirs.strip_suffix(['+', '-']);
            ours.clone().any(|ours| same(ours) && ours != theirs)
        };
        if processor != made_for && !is_member || theirs.clone().any(clashes) {
            return Err(format!("a code object is for {}", object.architecture()));
        }
        Ok(u32::from(!is_member) << 8 | theirs.take(255).count() as u32)
    }

    fn compile(&self, source: &Image) -> Result<Image> {
        compile(source, self.0)
    }

    fn scan(unit: &Unit, _: &str) -> Declarations {
        unit.scan(Dialect::Rocm)
    }
}

fn load() -> Result<&'static Api> {
    hiprtc::load().map_err(rtc::unavailable)
}

impl Compiler for Api {
    type Program = hiprtc::hiprtcProgram;
    const NAME: &str = "hipRTC";

    rtc::forward!(
        hiprtcCreateProgram,
        hiprtcAddNameExpression,
        hiprtcCompileProgram,
        hiprtcGetLoweredName,
        hiprtcDestroyProgram,
        hiprtcGetErrorString
    );

    fn report(&self) -> &'static se_loader::Report {
        hiprtc::report()
    }

    fn log(&self) -> Getter<Self::Program> {
        (self.hiprtcGetProgramLogSize, self.hiprtcGetProgramLog)
    }

    fn code(&self, _: Format) -> Getter<Self::Program> {
        (self.hiprtcGetCodeSize, self.hiprtcGetCode)
    }

    fn check(&self, architecture: &str) -> Result<()> {
        if is_known(architecture) == Some(false) {
            let message = format!("{} does not know {architecture:?}", rtc::identify(self));
            return Err(Error::unsupported(message)
                .with_help("name an architecture such as gfx90a:xnack-, or install a newer ROCm"));
        }
        Ok(())
    }
}

/// Asks the code object manager, which hipRTC has loaded, whether it knows `architecture`:
/// hipRTC 6 crashes the process on one that it doesn't.
#[cfg(unix)]
fn is_known(architecture: &str) -> Option<bool> {
    use std::ffi::{CString, c_char};

    use libloading::os::unix::Library;

    let name = CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).ok()?;
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: only a library that is already loaded is opened, so no code runs.
    let open = |file| unsafe { Library::open(Some(file), flags) }.ok();
    let library = ["libamd_comgr.so.2", "libamd_comgr.so.3"].into_iter().find_map(open)?;
    // SAFETY: both versions have these signatures, in which a node of metadata is a struct of one
    // 64-bit handle. The node is destroyed only if it was made.
    unsafe {
        type Get = unsafe extern "C" fn(*const c_char, *mut Node) -> u32;
        type Destroy = unsafe extern "C" fn(Node) -> u32;
        #[repr(C)]
        struct Node(u64);
        let get = library.get::<Get>(b"amd_comgr_get_isa_metadata\0").ok()?;
        let destroy = library.get::<Destroy>(b"amd_comgr_destroy_metadata\0").ok()?;
        let mut node = Node(0);
        let is_known = get(name.as_ptr(), &mut node) == 0;
        if is_known {
            destroy(node);
        }
        Some(is_known)
    }
}

#[cfg(not(unix))]
fn is_known(_: &str) -> Option<bool> {
    None
}
