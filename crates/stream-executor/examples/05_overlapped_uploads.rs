//! Uploads one batch while the device computes on the batch before.
//!
//! Two streams take turns with two slots. Each wait that this needs follows from the memory that is
//! touched, so none is written here.

use stream_executor::Capability;
use stream_executor::prelude::*;

const BATCHES: usize = 8;
const LEN: usize = 1 << 16;

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("auto")?;
    let (uploads, compute) = (executor.stream()?, executor.stream()?);
    let mut slots = [uploads.alloc::<f32>(LEN)?, uploads.alloc::<f32>(LEN)?];
    let mut total = compute.alloc::<f32>(LEN)?;

    // A GPU reads pinned memory by itself, so a batch that is made there is copied only once.
    let mut pinned = Vec::new();
    if executor.has(Capability::PinnedMemory) {
        for _ in &slots {
            pinned.push(uploads.alloc_with::<f32>(LEN, MemorySpace::Pinned)?);
        }
    }

    for batch in 0..BATCHES {
        let slot = &mut slots[batch % 2];
        // Either transfer waits for the compute that read this slot two batches ago.
        if let Some(staging) = pinned.get_mut(batch % 2) {
            // This blocks until the buffer's last copy is done, which paces the loop.
            staging.host_slice_mut()?.fill(batch as f32);
            uploads.copy(&*staging, &mut *slot)?;
        } else {
            uploads.upload_vec(vec![batch as f32; LEN], &mut *slot)?;
        }
        // This waits for that transfer, and runs beside the next.
        compute.axpy(1.0, &*slot, &mut total)?;
    }

    let total = compute.download(&total)?;
    println!("the sum of {BATCHES} batches starts with {:?}", &total[..3]);
    assert!(total == [(0..BATCHES).sum::<usize>() as f32; LEN]);
    Ok(())
}
