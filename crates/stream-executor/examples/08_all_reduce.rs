//! Sums a buffer over two devices, so that each ends with the total.

use stream_executor::prelude::*;

pub(crate) fn main() -> Result<()> {
    // The host can be any number of devices, so it serves where there is only one GPU.
    let devices = stream_executor::open_several(&stream_executor::open("auto")?, 2)
        .or_else(|_| stream_executor::open_several(&stream_executor::open("host")?, 2))?;

    // One thread can serve all ranks, if it enqueues for each before it waits for any.
    let mut ranks = Vec::new();
    for communicator in Communicator::local(&devices)? {
        let stream = communicator.executor().stream()?;
        let mut gradient = stream.upload(&[1.0, 10.0 + communicator.rank() as f32])?;
        stream.all_reduce_in_place(&communicator, Reduction::Sum, &mut gradient)?;
        ranks.push((stream, gradient));
    }

    for (stream, gradient) in &ranks {
        let sum = stream.download(gradient)?;
        println!("{} has {sum:?}", stream.executor().id());
        assert_eq!(sum, [2.0, 21.0]);
    }
    Ok(())
}
