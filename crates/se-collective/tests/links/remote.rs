//! A link that stands for other processes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use se_collective::plugin::{Call, Link, Step};
use se_collective::{Collectives, Communicator, CommunicatorOptions};
use se_core::{DType, Error, ErrorKind, Result};

use crate::{assert_fails, sum};

/// Rank 0 of 2. Its peer makes the same calls, but with `f32` where it has `i32`, and never takes
/// part in one of `u16`. It notes what it is asked.
#[derive(Clone, Default)]
struct Far(Arc<Mutex<Vec<String>>>);

impl Far {
    fn note(&self, what: String) {
        self.0.lock().unwrap().push(what);
    }

    fn notes(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn communicator(&self) -> Communicator {
        let (device, link) =
            (se_host::new_platform(1).executor(0).unwrap(), Box::new(self.clone()));
        // SAFETY: the link touches no memory.
        unsafe { Communicator::from_link(&device, "far", link, 0, 2, &CommunicatorOptions::new()) }
            .unwrap()
    }
}

fn answer(own: &[u8], theirs: &mut [u8]) -> Result<bool> {
    theirs.copy_from_slice(own);
    if let Some(at) = own.windows(4).position(|word| word == b" i32") {
        theirs[at + 1] = b'f';
    }
    Ok(true)
}

// SAFETY: it touches nothing, and the tests' outputs are initialized.
unsafe impl Link for Far {
    unsafe fn run(&self, call: &Call, step: &Step<'_>) -> Result<()> {
        self.note(call.to_string());
        if call.dtype != DType::U16 {
            return Ok(());
        }
        loop {
            step.check()?;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn exchange(&self, own: &[u8], all: &mut [u8], _: &Step<'_>) -> Result<bool> {
        let (first, second) = all.split_at_mut(own.len());
        first.copy_from_slice(own);
        answer(own, second)
    }

    fn exchange_with(&self, _: usize, own: &[u8], theirs: &mut [u8], _: &Step<'_>) -> Result<bool> {
        answer(own, theirs)
    }

    fn split(&self, place: Option<(usize, usize)>, _: Duration) -> Result<Option<Box<dyn Link>>> {
        self.note(format!("split {place:?}"));
        Ok(place.map(|_| Box::new(self.clone()) as _))
    }

    fn abort(&self, why: &Error) {
        self.note(format!("abort: {why}"));
    }
}

#[test]
fn a_process_that_disagrees_is_named_before_any_data_moves() {
    let far = Far::default();
    let (stream, _) = sum(&far.communicator(), &[1i32]);
    let words = ["replica 1 calls all_reduce (sum) of 1 f32", "replica 0 calls", "1 i32"];
    assert_fails(stream.wait(), ErrorKind::FailedPrecondition, &words);
    assert!(far.notes().len() == 1 && far.notes()[0].starts_with("abort"), "{:?}", far.notes());

    let comm = far.communicator();
    let stream = comm.executor().stream().unwrap();
    stream.send(&comm, 1, &stream.upload(&[1i32]).unwrap()).unwrap();
    assert_fails(stream.wait(), ErrorKind::FailedPrecondition, &["replica 1", "1 f32 from 0 to 1"]);
}

#[test]
fn an_absent_process_times_out_and_ends_every_run() {
    let comm = Far::default().communicator();
    let (stream, _) = sum(&comm.with_timeout(Duration::from_millis(10)), &[1u16]);
    assert_fails(stream.wait(), ErrorKind::Timeout, &["within 10ms"]);
    assert_fails(sum(&comm.for_run(1), &[1u8]).0.wait(), ErrorKind::Timeout, &["within 10ms"]);
}

#[test]
fn a_split_is_made_once_after_the_enqueued_calls_and_an_abort_reaches_it() {
    let far = Far::default();
    let comm = far.communicator();
    let stream = comm.executor().stream().unwrap();
    let pause = || {
        std::thread::sleep(Duration::from_millis(10));
        Ok(())
    };
    stream.callback(pause).unwrap();
    stream.broadcast(&comm, 0, &mut stream.alloc::<u8>(1).unwrap()).unwrap();
    let _on_another_stream = sum(&comm.for_run(1), &[1u8]);
    for _ in 0..2 {
        assert_eq!(comm.split(&[vec![1, 0]]).unwrap().unwrap().rank(), 1);
        assert!(comm.split(&[vec![1]]).unwrap().is_none());
    }
    let calls = ["broadcast from 0 of 1 u8", "all_reduce (sum) of 1 u8"];
    assert_eq!(far.notes(), [calls, ["split Some((0, 1))", "split None"]].concat());

    comm.abort(&Error::invalid("first"));
    comm.abort(&Error::invalid("second"));
    assert_eq!(far.notes()[4..], ["abort: replica 0 failed: first"; 2]);
}
