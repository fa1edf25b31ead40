//! Records work once, with a loop, and submits it many times on different buffers.

use stream_executor::prelude::*;

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("auto")?;

    // A recorder takes the calls of a stream, and runs none of them.
    let commands = executor.record(|recorder| {
        let y = recorder.parameter::<f32>(2)?; // given at each submission
        let ones = recorder.upload(&[1.0f32; 2])?; // kept by the command buffer
        recorder.repeat(3, || {
            recorder.scal(2.0, &y)?;
            recorder.axpy(1.0, &ones, &y)
        })
    })?;

    let stream = executor.stream()?;
    for start in [[0.0f32, 1.0], [10.0, 100.0]] {
        let mut y = stream.upload(&start)?;
        stream.submit(&commands, Args::new().write(&mut y))?;
        let y = stream.download(&y)?;
        println!("{start:?} becomes {y:?}");
        assert_eq!(y, start.map(|y| 8.0 * y + 7.0));
    }
    Ok(())
}
