//! Opens the best device, computes `y = 2x + y` there, and reads the result.

use stream_executor::prelude::*;

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("auto")?; // or "cuda:1", "rocm", "host"
    let stream = executor.stream()?;

    // These calls only enqueue. `&x` is read, and `&mut y` is written.
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;
    stream.axpy(2.0, &x, &mut y)?;

    // A download waits, and reports any failure of the work before it.
    let y = stream.download(&y)?;
    println!("{y:?} on {}", executor.id());
    assert_eq!(y, [12.0, 24.0, 36.0]);
    Ok(())
}
