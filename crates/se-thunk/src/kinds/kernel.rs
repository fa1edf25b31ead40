//! Launching a kernel.

use se_core::kernel::Format;
use se_core::{Args, KernelSpec, LaunchConfig, ModuleSpec, Pod, Result};

use crate::{Access, Action, Kind, Operand, Region, Setup};

/// Launches a kernel on regions. Any but a safe Rust function needs
/// [trust](crate::Program::initialize_unchecked).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name and its forms.
    pub spec: KernelSpec,
    /// The grid, the block and the shared memory.
    pub config: LaunchConfig,
    /// Its arguments, in order. Regions may overlap.
    pub arguments: Vec<KernelArgument>,
}

/// One argument of a [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelArgument {
    /// The address of a region.
    Region(Region, Access),
    /// A null pointer.
    Null,
    /// A value's bytes, and their alignment.
    Value(Vec<u8>, usize),
}

impl Kernel {
    /// A launch with no argument yet.
    pub fn new(spec: &KernelSpec, config: impl Into<LaunchConfig>) -> Self {
        Self { spec: spec.clone(), config: config.into(), arguments: Vec::new() }
    }

    /// Adds an argument.
    #[must_use]
    pub fn with(mut self, argument: KernelArgument) -> Self {
        self.arguments.push(argument);
        self
    }

    /// Adds a region that is only read.
    #[must_use]
    pub fn read(self, region: Region) -> Self {
        self.with(KernelArgument::Region(region, Access::Read))
    }

    /// Adds a region that may be read and written.
    #[must_use]
    pub fn write(self, region: Region) -> Self {
        self.with(KernelArgument::Region(region, Access::Update))
    }

    /// Adds a region of which it writes every byte, and needs no old one.
    #[must_use]
    pub fn overwrite(self, region: Region) -> Self {
        self.with(KernelArgument::Region(region, Access::Overwrite))
    }

    /// Adds a value.
    #[must_use]
    pub fn value<T: Pod>(self, value: T) -> Self {
        self.with(KernelArgument::Value(bytemuck::bytes_of(&value).to_vec(), align_of::<T>()))
    }
}

impl Kind for Kernel {
    fn name(&self) -> &str {
        "kernel"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        let operand = |(index, argument): (usize, &KernelArgument)| match *argument {
            KernelArgument::Region(region, access) => {
                Some(Operand::new(format!("argument {index}"), region, access).overlapping())
            }
            _ => None,
        };
        Ok(self.arguments.iter().enumerate().filter_map(operand).collect())
    }

    fn details(&self) -> String {
        format!("{}, grid {}, block {}", self.spec.name(), self.config.grid(), self.config.block())
    }

    fn carries_code(&self) -> bool {
        let module = self.spec.module();
        let is_unsafe = |rust: &se_core::kernel::RustModule| {
            rust.kernels().any(|(name, kernel)| name == self.spec.name() && !kernel.is_safe())
        };
        !module.images().is_empty() || module.rust().is_some_and(is_unsafe)
    }

    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action> {
        // Even loading an image can run its code.
        if self.carries_code() {
            setup.require_trust(&format!("the kernel {:?}", self.spec.name()))?;
        }
        // SAFETY: one with an image carries code, so this was promised to `initialize_unchecked`.
        let module = setup.executor().load_module(&unsafe { trusted(self.spec.module()) })?;
        let kernel = module.kernel(self.spec.name())?;
        let (config, arguments, is_trusted) =
            (self.config, self.arguments.clone(), self.carries_code());
        Ok(Action::new(move |stream, views| {
            let (mut args, mut operand) = (Args::new(), 0);
            for argument in &arguments {
                match argument {
                    KernelArgument::Region(_, Access::Read) => args.read(views.input(operand)?),
                    KernelArgument::Region(..) => args.write(views.output(operand)?),
                    KernelArgument::Null => args.null(),
                    KernelArgument::Value(bytes, align) => args.value_bytes(bytes, *align),
                };
                operand += usize::from(matches!(argument, KernelArgument::Region(..)));
            }
            match is_trusted {
                // SAFETY: promised to `initialize_unchecked`.
                true => unsafe { stream.launch(&kernel, config, &args) },
                false => stream.launch_rust(&kernel, config, &args),
            }
        }))
    }
}

/// # Safety
///
/// As for [`Image::trusted`](se_core::kernel::Image::trusted), of each image.
unsafe fn trusted(module: &ModuleSpec) -> ModuleSpec {
    let rust = module.rust().cloned().into_iter().fold(ModuleSpec::new(), ModuleSpec::with_rust);
    module.images().iter().cloned().fold(rust, |module, image| match image.format() {
        // SAFETY: promised by the caller.
        Format::HostLibrary => module.with_image(unsafe { image.trusted() }),
        _ => module.with_image(image),
    })
}
