//! Executors in another library's context, and the context of ours.

use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex};

use se_core::{DeviceOptions, Error, ErrorKind, Executor, Result};
use se_gpu::Device;

use crate::error::call;
use crate::platform::{Cuda, api, device};
use crate::{NAME, RUNTIME};

/// The `CUcontext` that the executor works in. It is valid while the executor lives.
pub fn raw_context(executor: &Executor) -> Result<usize> {
    Device::<Cuda>::of(executor)?.with_context(|cuda| Ok(cuda.context.expose_provenance()))
}

/// An executor that works in another library's `CUcontext`, and never releases or destroys it.
/// `owner` keeps the context alive. It is dropped, on any thread, after all that we made there, or
/// at once if this fails.
///
/// The executor is on a platform of its own, so its buffers don't mix with those of another. A
/// library that uses a device's primary context, as most do, needs none of this: every executor
/// of [`platform`](crate::platform) is in that context already.
///
/// # Safety
///
/// `context` is a context for as long as `owner` lives.
pub unsafe fn executor_from_raw(
    context: usize,
    options: &DeviceOptions,
    owner: impl Send + 'static,
) -> Result<Executor> {
    let devices = crate::platform().device_count()?;
    // SAFETY: promised by the caller.
    let ordinal = unsafe { ordinal_of(context, devices) }
        .map_err(|error| error.during("executor_from_raw", NAME))?;
    let owner = Arc::new(Mutex::new(owner));
    let open = move || {
        let context = with_exposed_provenance_mut(context);
        Cuda::over(ordinal, Some(owner.clone()), |_, _| Ok(context))
    };
    // SAFETY: the driver has said whose context it is.
    unsafe { RUNTIME.executor_over(ordinal, options, open) }
}

/// # Safety
///
/// `context` is null or a context.
unsafe fn ordinal_of(context: usize, devices: usize) -> Result<usize> {
    if context == 0 {
        return Err(Error::invalid("the context is null"));
    }
    let (api, mut found) = (api()?, 0);
    // SAFETY: the context is promised by the caller, and the others write one handle each.
    unsafe {
        call!(api, cuCtxPushCurrent_v2(with_exposed_provenance_mut(context)))?;
        let asked = call!(api, cuCtxGetDevice(&mut found));
        asked.and(call!(api, cuCtxPopCurrent_v2(&mut null_mut())))?;
    }
    let ordinal = (0..devices).find(|&ordinal| device(api, ordinal).is_ok_and(|it| it == found));
    ordinal.ok_or_else(|| Error::new(ErrorKind::NotFound, "the context's device is not visible"))
}
