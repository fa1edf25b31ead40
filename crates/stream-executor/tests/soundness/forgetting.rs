//! Keeping hold of memory behind the back of its owner.

use std::sync::{Arc, Mutex};

use stream_executor::prelude::*;

use crate::{host, refused};

#[test]
fn memory_that_a_forgotten_command_buffer_holds_is_never_lent_or_given_back() -> Result<()> {
    let executor = host()?;
    let mut x = executor.adopt(vec![1u32; 4])?;
    std::mem::forget(executor.record(|recorder| recorder.zero(&mut x))?);
    refused(x.host_slice_mut(), "a command buffer holds it");
    let x = x.into_vec().unwrap_err().into_inner();
    refused(x.into_shared().into_buffer().map_err(Error::from), "share it");
    Ok(())
}

#[test]
fn a_parameter_that_outlives_its_recording_does_not_become_a_buffer() -> Result<()> {
    let (executor, mut kept) = (host()?, None);
    drop(executor.record(|recorder| recorder.parameter::<u8>(8).map(|view| kept = Some(view)))?);
    refused(kept.unwrap().into_buffer().map_err(Error::from), "only a part");
    Ok(())
}

#[test]
fn a_kernel_does_not_get_to_change_the_buffer_that_it_is_reading() -> Result<()> {
    let stream = host()?.stream()?;
    let x = Arc::new(Mutex::new(stream.upload(&[1u32])?));
    let again = x.clone();
    let change = move |_: &Block<'_>, _: &[u32]| again.lock().unwrap().host_slice_mut().map(drop);
    let kernel = stream.executor().load_kernel(&KernelSpec::rust("change", change))?;
    let held = x.lock().unwrap();
    stream.launch_rust(&kernel, 1, Args::new().read(&*held))?;
    drop(held);
    refused(stream.wait(), "can't wait");
    Ok(())
}
