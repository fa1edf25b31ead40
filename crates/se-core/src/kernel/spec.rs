//! Code before it is loaded, in one or more forms.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{KernelFn, RustKernel, RustModule};
use crate::{Error, ErrorKind, Result};

/// A form of code that comes as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// CUDA C, which each platform compiles for itself.
    PortableSource,
    /// NVIDIA's virtual assembly.
    Ptx,
    /// Machine code for one NVIDIA architecture.
    Cubin,
    /// A bundle of NVIDIA images.
    Fatbin,
    /// An AMD code object.
    Hsaco,
    /// OpenCL C source.
    OpenClC,
    /// A SPIR-V module.
    SpirV,
    /// Portable source that a build script compiled for the host. It is loaded only if it is
    /// [trusted](Image::trusted).
    HostLibrary,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PortableSource => "portable source",
            Self::Ptx => "PTX",
            Self::Cubin => "CUBIN",
            Self::Fatbin => "fatbin",
            Self::Hsaco => "HSACO",
            Self::OpenClC => "OpenCL C",
            Self::SpirV => "SPIR-V",
            Self::HostLibrary => "host library",
        })
    }
}

/// Code in one [`Format`]. Source also carries what its compiler needs.
///
/// ```
/// use se_core::kernel::Image;
///
/// let image = Image::source("#include \"fill.h\"")
///     .with_header("fill.h", "template <class T> __global__ void fill(T* x) { *x = VALUE; }")
///     .with_define("VALUE", 7)
///     .with_instance("fill<float>");
/// assert_eq!(image.instances().collect::<Vec<_>>(), ["fill<float>"]);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Image {
    format: Format,
    bytes: Arc<[u8]>,
    details: Arc<Details>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Details {
    path: Option<PathBuf>,
    name: Option<String>,
    headers: BTreeMap<String, String>,
    defines: BTreeMap<String, String>,
    options: Vec<String>,
    instances: BTreeSet<String>,
    aliases: BTreeMap<String, String>,
    is_trusted: bool,
}

impl Image {
    /// Code that is in memory.
    pub fn new(format: Format, bytes: impl AsRef<[u8]>) -> Self {
        Self { format, bytes: bytes.as_ref().into(), details: Arc::default() }
    }

    /// [Portable source](Format::PortableSource) that is in memory.
    pub fn source(text: impl AsRef<str>) -> Self {
        Self::new(Format::PortableSource, text.as_ref())
    }

    /// Code from a file, which is read now. Headers beside it are read when it is loaded.
    pub fn from_file(format: Format, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| {
            let missing = cause.kind() == std::io::ErrorKind::NotFound;
            let kind = if missing { ErrorKind::NotFound } else { ErrorKind::Unavailable };
            Error::new(kind, format!("can't read {format} from {}: {cause}", path.display()))
        })?;
        Ok(Self::new(format, bytes).with(|details| details.path = Some(path.to_owned())))
    }

    /// Sets the file name that error messages show.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        self.with(|details| details.name = Some(name.into()))
    }

    /// Adds a header that the source can include as `name`, or replaces it.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.with(|details| details.headers.insert(name.into(), text.into()))
    }

    /// Defines a macro, or replaces its definition.
    #[must_use]
    pub fn with_define(self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.with(|details| details.defines.insert(name.into(), value.to_string()))
    }

    /// Adds one compiler option.
    #[must_use]
    pub fn with_option(self, option: impl Into<String>) -> Self {
        self.with(|details| details.options.push(option.into()))
    }

    /// Instantiates a kernel template. The kernel is then found by this name, such as `sum<float>`.
    #[must_use]
    pub fn with_instance(self, name: impl Into<String>) -> Self {
        self.with(|details| details.instances.insert(name.into()))
    }

    /// Lets the kernel or variable that compiled code calls `mangled` be found as `name`. Only
    /// template instances and overloads need this.
    #[must_use]
    pub fn with_alias(self, name: impl Into<String>, mangled: impl Into<String>) -> Self {
        self.with(|details| details.aliases.insert(name.into(), mangled.into()))
    }

    /// Lets a [host library](Format::HostLibrary) be loaded. That is native code, which the
    /// system's loader may run. The code that a build script generates does this for its own.
    ///
    /// # Safety
    ///
    /// If it is a host library, `se-kernel` made it with a compiler for this machine. It may since
    /// have been damaged, or be of another version, but it has not been forged.
    #[must_use]
    pub unsafe fn trusted(self) -> Self {
        self.with(|details| details.is_trusted = true)
    }

    /// Whether it is [trusted](Self::trusted).
    pub fn is_trusted(&self) -> bool {
        self.details.is_trusted
    }

    fn with<T>(mut self, change: impl FnOnce(&mut Details) -> T) -> Self {
        change(Arc::make_mut(&mut self.details));
        self
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The code.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The file that it came from.
    pub fn path(&self) -> Option<&Path> {
        self.details.path.as_deref()
    }

    /// The file name that error messages show: the one given, or the path, or else `kernel.cu` or
    /// `kernel.cl`.
    pub fn name(&self) -> &str {
        let given = self.details.name.as_deref();
        let usual = if self.format == Format::OpenClC { "kernel.cl" } else { "kernel.cu" };
        given.or_else(|| self.path()?.to_str()).unwrap_or(usual)
    }

    /// The name and text of each in-memory header.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.details.headers)
    }

    /// The name and value of each macro.
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.details.defines)
    }

    /// The compiler options, in the order given.
    pub fn options(&self) -> impl Iterator<Item = &str> {
        self.details.options.iter().map(String::as_str)
    }

    /// The template instances.
    pub fn instances(&self) -> impl Iterator<Item = &str> {
        self.details.instances.iter().map(String::as_str)
    }

    /// Each alias, and the mangled name that it stands for.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.details.aliases)
    }
}

fn pairs(map: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    map.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} bytes)", self.format, self.bytes.len())
    }
}

/// The same kernels and symbols in one or more forms. Each platform takes the best that it can use.
///
/// Images compare by their contents, and Rust kernels by identity: a clone is equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleSpec {
    rust: Option<RustModule>,
    images: Vec<Image>,
}

impl ModuleSpec {
    /// A module with no form yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the Rust form.
    #[must_use]
    pub fn with_rust(self, module: RustModule) -> Self {
        Self { rust: Some(module), ..self }
    }

    /// Adds a form. Several may have one format, for different architectures.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// The Rust form.
    pub fn rust(&self) -> Option<&RustModule> {
        self.rust.as_ref()
    }

    /// The other forms, in the order given.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The error for a back end that can use none of the forms. `usable` names those that it takes.
    pub fn unusable(&self, usable: &str) -> Error {
        let forms = self.rust.iter().map(|_| "Rust".to_owned());
        let forms: Vec<_> = forms.chain(self.images.iter().map(|i| i.format.to_string())).collect();
        let has = if forms.is_empty() { "no form".to_owned() } else { forms.join(", ") };
        Error::unsupported(format!("the module has {has}, but this device takes {usable}"))
    }
}

impl From<Image> for ModuleSpec {
    fn from(image: Image) -> Self {
        Self::new().with_image(image)
    }
}

/// One kernel of a module, by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelSpec {
    name: String,
    module: ModuleSpec,
}

impl KernelSpec {
    /// The kernel called `name` in a module, or in one [`Image`].
    pub fn new(name: impl Into<String>, module: impl Into<ModuleSpec>) -> Self {
        Self { name: name.into(), module: module.into() }
    }

    /// The kernel called `name` in [portable source](Format::PortableSource). A name such as
    /// `fill<float>` instantiates that template. For headers, macros or options, give an [`Image`]
    /// to [`new`](Self::new).
    ///
    /// ```
    /// let text = "template <class T> __global__ void clear(T* x) { x[threadIdx.x] = 0; }";
    /// let spec = se_core::KernelSpec::source("clear<int>", text);
    /// assert!(spec.module().images()[0].instances().eq(["clear<int>"]));
    /// ```
    pub fn source(name: impl Into<String>, text: impl AsRef<str>) -> Self {
        let (name, image) = (name.into(), Image::source(text));
        let image = if name.contains('<') { image.with_instance(&name) } else { image };
        Self::new(name, image)
    }

    /// A kernel that is a Rust function: see [`RustKernel`].
    pub fn rust<Marker>(name: impl Into<String>, function: impl KernelFn<Marker>) -> Self {
        let name = name.into();
        let module = RustModule::new().with_kernel(&name, RustKernel::new(function));
        Self::new(name, ModuleSpec::new().with_rust(module))
    }

    /// Adds another form, in which the kernel has the same name.
    #[must_use]
    pub fn with_image(self, image: Image) -> Self {
        Self { module: self.module.with_image(image), ..self }
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module that holds it.
    pub fn module(&self) -> &ModuleSpec {
        &self.module
    }
}
