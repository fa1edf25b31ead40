//! Streams over another library's.

use std::sync::Arc;

use super::{Lane, Stream};
use crate::sync::Mutex;
use crate::{Executor, Refused, Result};

impl Stream {
    /// A stream that gives its work to another library's, such as a `CUstream` or a `hipStream_t`.
    /// It may be the null stream, but not the per-thread one. If the executor already has a
    /// stream with this [handle](Self::raw_handle), the result is a clone of that.
    ///
    /// `owner` keeps the driver's stream alive. It is dropped, usually on a background thread,
    /// when we no longer need that. We never destroy the stream.
    ///
    /// Our work comes after all that the driver's stream was given before it. The reverse needs
    /// [`lend`](Self::lend) or a wait, since our work may be held on the host for a while.
    ///
    /// # Safety
    ///
    /// `raw` is a stream in the executor's context for as long as `owner` lives. Nobody captures it
    /// into a graph meanwhile.
    pub unsafe fn from_raw<O: Send + 'static>(
        executor: &Executor,
        raw: usize,
        owner: O,
    ) -> Result<Self, Refused<O>> {
        let (device, owner) = (executor.device(), Arc::new(Mutex::new(Some(owner))));
        let borrowed = device.doing("from_raw", || {
            let driver = device.foreign()?;
            if let Some(known) = executor.find_stream(raw) {
                return Ok(known);
            }
            // SAFETY: promised by the caller.
            let backend = unsafe { driver.borrow_stream(raw, owner.clone())? };
            let backend = device.wrap_stream(backend);
            Ok(Self::new(executor, Lane::over(device, backend, 0, None)?, None, false))
        });
        borrowed.map_err(|error| {
            let owner = owner.lock().take().expect("nothing else empties it");
            Refused::new(error, owner)
        })
    }
}
