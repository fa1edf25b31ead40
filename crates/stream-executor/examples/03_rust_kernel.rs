//! Runs a Rust function as a kernel on the host, with no compiler and no `unsafe`.

use stream_executor::prelude::*;

/// Each block gets its own chunk of what is written, and all of what is read.
fn row_sums(block: &Block, sum: &mut [f32], matrix: &[f32], scale: f32) {
    let row = &matrix[block.chunk(matrix.len())];
    sum[0] = scale * row.iter().sum::<f32>();
}

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("host")?;
    let stream = executor.stream()?;
    let kernel = executor.load_kernel(&KernelSpec::rust("row_sums", row_sums))?;

    let matrix = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let mut means = stream.alloc::<f32>(3)?;
    // Three blocks, which run in parallel: one for each row of two elements.
    stream.launch_rust(&kernel, 3, Args::new().write(&mut means).read(&matrix).value(0.5f32))?;

    let means = stream.download(&means)?;
    println!("{means:?}");
    assert_eq!(means, [1.5, 3.5, 5.5]);
    Ok(())
}
