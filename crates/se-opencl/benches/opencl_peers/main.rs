//! Times a launch beside the same raw OpenCL calls, and a product beside CLBlast's, on one device.
//!
//! It prints a line of JSON for each, as `cargo xtask bench` reads them.

mod raw;

use std::path::{Path, PathBuf};
use std::time::Instant;

use se_blas::{Blas, Gemm};
use se_core::kernel::{Format, Image};
use se_core::{Args, KernelSpec, LaunchConfig, ModuleSpec, Stream};

use raw::Raw;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const LAUNCHES: u32 = 2_000;
const THREADS: usize = 64;
const ADD: &str = "kernel void add(global float* y, global const float* a, global const float* b) {
    y[get_global_id(0)] = a[get_global_id(0)] + b[get_global_id(0)];
}";
const ORDER: usize = 1024;

fn main() -> Result {
    // What `ci/vendor` installs, if it is there. Otherwise it is the machine's own device.
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/vendor");
    let pocl = std::env::var_os("SE_VENDOR_DIR").map_or(usual, PathBuf::from).join("pocl/lib");
    if pocl.is_dir() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("SE_LIBRARY_PATH", pocl) };
    }
    se_portable::register();
    let stream = se_opencl::platform().executor(0)?.stream()?;
    let (raw, plain) = (Raw::beside(&stream, true)?, Raw::beside(&stream, false)?);
    let asked = Vec::from_iter(std::env::args().filter(|word| word.starts_with("opencl_")));
    let wants = |case: &str| asked.is_empty() || asked.iter().any(|word| word.starts_with(case));
    if wants("opencl_launch") {
        launch(&stream, &raw, &plain)?;
    }
    if wants("opencl_gemm_1024") {
        gemm(&stream, &plain)?;
    }
    Ok(())
}

/// Runs each in turns, after once to warm up, and prints the median of each for one of `parts`.
fn compare<const N: usize>(
    names: [&str; N],
    (rounds, parts): (usize, u32),
    mut contenders: [&mut dyn FnMut() -> Result; N],
) -> Result {
    let mut samples = names.map(|_| Vec::new());
    for _ in 0..=rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            contender()?;
            samples.push(start.elapsed().as_secs_f64() / f64::from(parts));
        }
    }
    for (name, samples) in names.into_iter().zip(&mut samples) {
        samples[1..].sort_by(f64::total_cmp);
        println!(r#"{{"case": "{name}", "seconds": {:e}}}"#, samples[1 + rounds / 2]);
    }
    Ok(())
}

/// `raw` has a queue like a stream's, and `plain` one that can't time its commands.
fn launch(stream: &Stream, raw: &Raw, plain: &Raw) -> Result {
    let module = ModuleSpec::new().with_image(Image::new(Format::OpenClC, ADD));
    let kernel = stream.executor().load_kernel(&KernelSpec::new("add", module))?;
    let ones = || stream.upload(&[1f32; THREADS]);
    let (mut y, their_y, a, b) = (ones()?, ones()?, ones()?, ones()?);
    stream.wait()?;
    let pointers = [their_y.as_slice(), a.as_slice(), b.as_slice()];
    let pointers = pointers.map(|buffer| buffer.device_ptr().as_ptr());
    let their_kernel = raw.kernel(ADD, c"add")?;
    let mut ours = || {
        for _ in 0..LAUNCHES {
            let config = LaunchConfig::new(1, THREADS as u32);
            // SAFETY: there is an element of each for each thread.
            unsafe { stream.launch(&kernel, config, Args::new().write(&mut y).read(&a).read(&b))? };
        }
        Ok(stream.wait()?)
    };
    // SAFETY: likewise, and the stream is idle meanwhile.
    let theirs = |raw: &Raw| unsafe { raw.launch(their_kernel, pointers, THREADS, LAUNCHES) };
    let names = ["opencl_launch", "opencl_launch_raw", "opencl_launch_plain"];
    compare(names, (101, LAUNCHES), [&mut ours, &mut || theirs(raw), &mut || theirs(plain)])?;
    let added = [stream.download(&y)?, stream.download(&their_y)?].concat();
    if added == [2.0; 2 * THREADS] { Ok(()) } else { Err("a launch gave a wrong sum".into()) }
}

fn gemm(stream: &Stream, raw: &Raw) -> Result {
    // Small whole numbers, so that both products are exact.
    let matrix = |period| Vec::from_iter((0..ORDER * ORDER).map(|i| (i % period) as f32 - 3.0));
    let (a, b) = (matrix(7), matrix(11));
    let product = raw.clblast(ORDER, &a, &b)?;
    let (a, b, mut c) = (stream.upload(&a)?, stream.upload(&b)?, stream.alloc::<f32>(a.len())?);
    let mut ours = || {
        stream.gemm(&Gemm::new(ORDER, ORDER, ORDER), &a, &b, &mut c)?;
        Ok(stream.wait()?)
    };
    let names = ["opencl_gemm_1024", "opencl_gemm_1024_clblast"];
    compare(names, (9, 1), [&mut ours, &mut || product.run()])?;
    if stream.download(&c)? == product.result()? {
        Ok(())
    } else {
        Err("the products differ".into())
    }
}
