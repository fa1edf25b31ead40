//! Streams order themselves by the memory that they touch, with no event and no wait.

use std::sync::mpsc;

use stream_executor::prelude::*;

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("auto")?;
    let (producer, consumer) = (executor.stream()?, executor.stream()?);
    let (mut x, mut y) = (producer.alloc::<u32>(4)?, consumer.alloc::<u32>(4)?);

    // Hold the producer back until `gate` is dropped, so that the consumer could run ahead of it.
    let (gate, held) = mpsc::channel::<()>();
    producer.callback(move || {
        _ = held.recv();
        Ok(())
    })?;

    producer.fill(&mut x, 7)?;
    consumer.copy(&x, &mut y)?; // waits for the fill, which writes x
    producer.fill(&mut x, 9)?; // waits for the copy, which reads x
    drop(x); // returns at once; the memory is kept until all three have run
    assert!(!consumer.is_idle());

    drop(gate);
    let y = consumer.download(&y)?;
    println!("{y:?}");
    assert_eq!(y, [7; 4]);
    Ok(())
}
