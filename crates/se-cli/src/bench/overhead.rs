//! What a launch and an allocation cost by themselves.

use std::hint::black_box;

use anyhow::Result;
use stream_executor::kernel::{Format, Image};
use stream_executor::{Args, Block, KernelSpec, Stream};

use super::timing::median;

const LEN: usize = 256;
const QUEUE_LENGTH: u32 = 100_000;

const EMPTY: &str =
    r#"extern "C" __global__ void empty(float* c, const float* a, const float* b) {}"#;

/// A call that launches an empty kernel on three buffers, building its arguments each time.
fn launcher(stream: &Stream) -> Result<impl FnMut() -> stream_executor::Result<()>> {
    let spec = KernelSpec::rust("empty", |_: &Block, _: &mut [f32], _: &[f32], _: &[f32]| {});
    let spec = spec.with_image(Image::new(Format::PortableSource, EMPTY));
    let kernel = stream.executor().load_kernel(&spec)?;
    let alloc = || stream.alloc::<f32>(LEN);
    let (a, b, mut c) = (alloc()?, alloc()?, alloc()?);
    Ok(move || {
        let (a, b, c) = black_box((&a, &b, &mut c));
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&kernel, 1, Args::new().write(c).read(a).read(b)) }
    })
}

/// One launch of a long queue, enqueued and run.
pub(super) fn launch(stream: &Stream) -> Result<f64> {
    launches(stream, QUEUE_LENGTH)
}

/// One launch of a queue of `length`.
pub(super) fn launches(stream: &Stream, length: u32) -> Result<f64> {
    Ok(median(stream, length, launcher(stream)?)?)
}

/// One launch, and the wait for it.
pub(super) fn launch_wait(stream: &Stream) -> Result<f64> {
    let mut launch = launcher(stream)?;
    Ok(median(stream, 1, || launch().and_then(|()| stream.wait()))?)
}

/// Allocating without initializing, and dropping, beside `live` buffers of the same size.
pub(super) fn alloc(stream: &Stream, live: usize) -> Result<f64> {
    // SAFETY: no element is ever read.
    let alloc = || unsafe { stream.alloc_uninit::<f32>(black_box(LEN)) };
    let _live = (0..live).map(|_| alloc()).collect::<Result<Vec<_>, _>>()?;
    Ok(median(stream, 1, || alloc().map(|buffer| _ = black_box(&buffer)))?)
}
