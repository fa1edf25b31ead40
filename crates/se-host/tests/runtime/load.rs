//! Under load, results stay right and memory stays bounded.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use se_core::{Buffer, Result, Stream};

use crate::support::{executor, shared};

const MIB: usize = 1 << 20;

#[cfg(target_os = "linux")]
#[test]
fn a_short_soak_passes() {
    let size = crate::soak::Size { threads: 4, streams: 8, operations: 10_000, trouble: 400 };
    crate::support::alone(move || _ = crate::soak::run(size, drop));
}

/// Checks that fewer than `bound` of `2 * bound` items ever wait for a consumer that takes `pause`
/// for each. `produce` enqueues an item, and then the consumer's step.
fn is_slowed(
    bound: usize,
    pause: Duration,
    produce: impl Fn(&Stream, Box<dyn FnOnce() -> Result<()> + Send>) -> Result<()> + Send + 'static,
) {
    let greatest_lead = move || {
        let (stream, done) = (executor().stream().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (mut lead, produced) = (0, Arc::new(AtomicUsize::new(0)));
        for count in 1..=2 * bound {
            let (consumed, so_far) = (done.clone(), produced.clone());
            let consume = move || {
                // Only while it matters.
                if so_far.load(SeqCst) < 2 * bound {
                    std::thread::sleep(pause);
                }
                consumed.fetch_add(1, SeqCst);
                Ok(())
            };
            produce(&stream, Box::new(consume)).unwrap();
            produced.store(count, SeqCst);
            lead = lead.max(count - done.load(SeqCst));
        }
        stream.executor().synchronize().unwrap();
        lead
    };
    // A consumer that loses its CPU for long looks stalled, and lets its producer go: that run is void.
    shared(move || assert!((0..3).any(|_| greatest_lead() < bound)));
}

/// Items of 4 MiB, of which no more than 96 MiB may wait.
fn large_items_are_slowed(item: impl Fn(&Stream, &mut Buffer<u8>) -> Result<()> + Send + 'static) {
    is_slowed(24, Duration::from_millis(20), move |stream, consume| {
        // SAFETY: it is written before it is read, and the pool gives the stream the same block.
        let mut x = unsafe { stream.alloc_uninit::<u8>(4 * MIB)? };
        stream.callback(consume)?;
        item(stream, &mut x)
    });
}

#[test]
fn a_producer_of_large_uploads_is_slowed() {
    let source = vec![1; 4 * MIB];
    large_items_are_slowed(move |stream, x| stream.upload_into(&source, x));
    large_items_are_slowed(|stream, x| stream.upload_vec(vec![1; 4 * MIB], x));
}

#[test]
fn a_producer_of_downloads_that_nobody_takes_is_slowed() {
    large_items_are_slowed(|stream, x| {
        stream.zero(&mut *x)?;
        stream.download_async(&*x).map(drop)
    });
}

#[test]
fn a_producer_of_adopted_or_borrowed_memory_is_slowed() {
    large_items_are_slowed(|stream, x| stream.copy(&stream.executor().adopt(vec![1; 4 * MIB])?, x));
    large_items_are_slowed(|stream, x| {
        let mut memory = vec![1u8; 4 * MIB];
        // SAFETY: the vector holds the elements, and nothing else uses it.
        let borrowed =
            unsafe { Buffer::from_raw(stream, memory.as_mut_ptr().into(), x.len(), memory) };
        stream.copy(&borrowed?, x)
    });
}

#[test]
fn a_producer_of_callbacks_or_background_work_is_slowed() {
    let pause = Duration::from_micros(20);
    is_slowed(4200, pause, |stream, consume| stream.callback(consume));
    is_slowed(2100, pause, |stream, consume| stream.executor().run_in_background(consume));
}

#[test]
fn a_producer_gets_past_memory_and_background_work_that_wait_for_it() {
    shared(|| {
        let stream = executor().stream().unwrap();
        let (gate, (open, opened)) =
            (crate::support::Gate::hold(&stream), std::sync::mpsc::channel());
        let executor = stream.executor();
        let block = move || {
            opened.iter().for_each(drop::<()>);
            Ok(())
        };
        executor.run_in_background(block).unwrap();
        let (runs, mut x) = (Arc::new(AtomicUsize::new(0)), stream.alloc::<u32>(1).unwrap());
        for value in 0..5000 {
            stream.copy(&executor.adopt(vec![value]).unwrap(), &mut x).unwrap();
            let runs = runs.clone();
            let count = move || {
                runs.fetch_add(1, SeqCst);
                Ok(())
            };
            executor.run_in_background(count).unwrap();
        }
        assert_eq!(runs.load(SeqCst), 0);
        drop((gate, open));
        executor.synchronize().unwrap();
        assert_eq!((runs.load(SeqCst), stream.download(&x).unwrap()[0]), (5000, 4999));
    });
}
