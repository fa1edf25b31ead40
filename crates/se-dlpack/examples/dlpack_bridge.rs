//! A C library over host tensors, which `cargo xtask compare dlpack` loads into Python.
//!
//! A function that fails returns null or false, and leaves its reason for [`se_error`].

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

use se_core::{Error, Result, Stream};
use se_dlpack::Tensor;

static STREAM: LazyLock<Result<Stream>> =
    LazyLock::new(|| se_host::platform().executor(0)?.stream());

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

fn attempt<T>(work: impl FnOnce(&Stream) -> Result<T>) -> Option<T> {
    let keep = |error: Error| ERROR.set(CString::new(error.to_string()).unwrap_or_default());
    STREAM.clone().and_then(|stream| work(&stream)).map_err(keep).ok()
}

/// The reason for this thread's latest failure.
#[unsafe(no_mangle)]
pub extern "C" fn se_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}

/// A new matrix of `f32` from our pool, which counts up from 0.
#[unsafe(no_mangle)]
pub extern "C" fn se_count(rows: usize, columns: usize) -> Option<Box<Tensor>> {
    let numbers: Vec<_> = (0..rows * columns).map(|number| number as f32).collect();
    attempt(|stream| Tensor::new(stream.upload(&numbers)?, &[rows, columns])).map(Box::new)
}

/// Takes over the contents of a capsule.
///
/// # Safety
///
/// As for [`Tensor::import`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn se_import(managed: NonNull<c_void>, legacy: bool) -> Option<Box<Tensor>> {
    // SAFETY: promised by the caller.
    let import = |stream: &Stream| unsafe {
        match legacy {
            true => Tensor::import_legacy(stream, managed.cast()),
            false => Tensor::import(stream, managed.cast()),
        }
    };
    attempt(import).map(Box::new)
}

/// The contents for a capsule.
///
/// # Safety
///
/// As for [`Tensor::export`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn se_export(tensor: &Tensor, legacy: bool) -> *mut c_void {
    // SAFETY: promised by the caller.
    let export = |stream: &Stream| unsafe {
        match legacy {
            true => tensor.export_legacy(stream, None).map(NonNull::cast),
            false => tensor.export(stream, None).map(NonNull::cast),
        }
    };
    attempt(export).map_or(null_mut(), NonNull::as_ptr)
}

/// Copies the elements to `out` in row-major order, following the strides.
///
/// # Safety
///
/// `out` has room for `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn se_gather(tensor: &Tensor, out: *mut u8, bytes: usize) -> bool {
    let gather = |stream: &Stream| {
        let (memory, size) = (stream.download(tensor.as_slice::<u8>()?)?, tensor.dtype().size());
        let mut places = vec![tensor.offset() as isize];
        for (&count, &stride) in tensor.shape().iter().zip(tensor.strides()) {
            let along = |start: isize| (0..count as isize).map(move |step| start + step * stride);
            places = places.into_iter().flat_map(along).collect();
        }
        let element = |place: isize| &memory[place as usize * size..][..size];
        let elements: Vec<u8> = places.into_iter().flat_map(element).copied().collect();
        if elements.len() != bytes {
            return Err(Error::invalid(format!("it has {} bytes, not {bytes}", elements.len())));
        }
        // SAFETY: promised by the caller.
        unsafe { out.copy_from_nonoverlapping(elements.as_ptr(), bytes) };
        Ok(())
    };
    attempt(gather).is_some()
}

/// Sets every byte, after a pause on the stream that shows whether anyone fails to wait for it.
#[unsafe(no_mangle)]
pub extern "C" fn se_fill_late(tensor: &Tensor, byte: u8) -> bool {
    let pause = || {
        std::thread::sleep(Duration::from_millis(10));
        Ok(())
    };
    let fill = |stream: &Stream| {
        stream.callback(pause)?;
        stream.fill(tensor.as_slice_mut::<u8>()?, byte)
    };
    attempt(fill).is_some()
}

/// Drops a tensor.
#[unsafe(no_mangle)]
pub extern "C" fn se_drop(_tensor: Option<Box<Tensor>>) {}

/// Waits for all work and all deleters, and returns the bytes of the pool that are in use.
#[unsafe(no_mangle)]
pub extern "C" fn se_settle() -> isize {
    let settle = |stream: &Stream| {
        stream.executor().synchronize()?;
        Ok(stream.executor().memory_stats(se_core::MemorySpace::Device).in_use as isize)
    };
    attempt(settle).unwrap_or(-1)
}
