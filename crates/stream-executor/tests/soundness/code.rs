//! Getting native code to run without a launch.

use stream_executor::ModuleSpec;
use stream_executor::kernel::{Format, Image};
use stream_executor::prelude::*;
use stream_executor::thunk::InitOptions;

use crate::{host, refused};

fn library() -> ModuleSpec {
    ModuleSpec::new().with_image(Image::new(Format::HostLibrary, "any bytes"))
}

#[test]
fn a_host_library_is_not_even_looked_at_unless_it_is_trusted() -> Result<()> {
    let executor = host()?;
    refused(executor.load_module(&library()), "not trusted");
    refused(executor.backend().load_module(&library()).map(drop), "not trusted");
    Ok(())
}

#[test]
#[allow(unsafe_code)]
fn a_program_trusts_its_host_libraries_only_if_it_is_vouched_for() -> Result<()> {
    let mut program = ProgramBuilder::new();
    program.push(kinds::Kernel::new(&KernelSpec::new("any", library()), 1));
    let (program, executor) = (program.build()?, host()?);
    refused(program.initialize(&executor), "initialize_unchecked");
    // SAFETY: the library is damaged, and not forged.
    let vouched = unsafe { program.initialize_unchecked(&executor, &InitOptions::new()) };
    refused(vouched, "was not made by se-kernel");
    Ok(())
}
