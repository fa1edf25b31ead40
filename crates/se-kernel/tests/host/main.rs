//! Host libraries without an executor: what a simulated driver or a build script relies on.
#![cfg(feature = "host")]

mod compiling;
mod regions;
mod running;
mod warps;

use std::ffi::c_void;
use std::ops::Range;

use se_core::LaunchConfig;
use se_core::kernel::Image;
use se_kernel::host::{self, Library, Options};

fn load(image: &Image, options: &Options) -> Library {
    let compiled = host::compile(image, options).unwrap_or_else(|error| panic!("{error}"));
    // SAFETY: it was just compiled.
    unsafe { Library::load(compiled.bytes()) }.unwrap()
}

fn by_value<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

/// Runs some blocks of a kernel whose first parameter is an output of `len` elements.
fn run<T: Clone + Default>(
    library: &Library,
    name: &str,
    (config, blocks): (LaunchConfig, Range<u64>),
    len: usize,
    others: &[*const c_void],
) -> Vec<T> {
    let mut out = vec![T::default(); len];
    let pointer = out.as_mut_ptr();
    let parameters = [&[by_value(&pointer)], others].concat();
    // SAFETY: each test sizes the output for its kernel, and gives the other parameters.
    unsafe { library.kernel(name).unwrap().run(&config, parameters.as_ptr(), blocks) }.unwrap();
    out
}

fn one_block(threads: impl Into<se_core::Dim3>) -> (LaunchConfig, Range<u64>) {
    (LaunchConfig::new(1, threads), 0..1)
}
