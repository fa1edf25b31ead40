//! Panics and destructors where the library runs them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

use stream_executor::command_buffer::SubmitOptions;
use stream_executor::prelude::*;

use crate::{Attempt, PATIENCE, host, in_time, refused};

/// Panics with another of its kind when it is dropped.
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        resume_unwind(Box::new(Self));
    }
}

#[test]
fn a_payload_or_a_closure_that_panics_when_it_is_dropped_only_poisons_its_stream() -> Result<()> {
    in_time(|| {
        let executor = host()?;
        let explode = |_: &Block<'_>, _: &mut [u8]| -> Result<()> { resume_unwind(Box::new(Bomb)) };
        let kernel = executor.load_kernel(&KernelSpec::rust("explode", explode))?;
        let x = executor.stream()?.alloc::<u8>(64)?.into_shared();
        let holding = |stream: &Stream| {
            let bomb = Bomb;
            stream.host_step(&Args::new(), move |_| {
                let _held = &bomb;
                Ok(())
            })
        };
        let attempts: [Attempt<'_>; 3] = [
            &|stream| stream.launch_rust(&kernel, 64, Args::new().write(&x)),
            &|stream| stream.callback(|| resume_unwind(Box::new(Bomb))),
            &holding,
        ];
        for attempt in attempts {
            let stream = executor.stream()?;
            refused(attempt(&stream).and(stream.wait()), "panicked");
        }
        let stream = executor.stream()?;
        stream.zero(&x).and(stream.wait())
    })
}

#[test]
fn a_branch_that_panics_is_not_recorded() -> Result<()> {
    let stream = host()?.stream()?;
    let (x, always) = (stream.alloc::<u8>(1)?.into_shared(), stream.upload(&[1u8])?);
    let commands = stream.executor().record(|recorder| {
        let half = || recorder.fill8(&x, 1).map(|()| resume_unwind(Box::new(())));
        let branch = AssertUnwindSafe(|| recorder.if_else(&always, half, || Ok(())));
        assert!(catch_unwind(branch).is_err());
        Ok(())
    })?;
    stream.submit(&commands, &Args::new())?;
    assert_eq!((commands.len(), stream.download(&x)?), (0, vec![0]));
    Ok(())
}

/// Waits for a stream when it is dropped, and tells how that went.
struct Guard(Stream, mpsc::Sender<Result<()>>);

impl Drop for Guard {
    fn drop(&mut self) {
        _ = self.1.send(self.0.wait());
    }
}

#[test]
fn a_context_that_waits_for_its_own_submission_when_it_is_dropped_does_not_hang() -> Result<()> {
    in_time(|| {
        // The stream's thread sleeps, so that the thread which waits often runs the submission.
        let stream = host()?.stream()?;
        let commands = stream.executor().record(|_| Ok(()))?;
        for _ in 0..200 {
            let (outcome, received) = mpsc::channel();
            let guard = Arc::new(Guard(stream.clone(), outcome));
            stream.submit_with(
                &commands,
                &Args::new(),
                &SubmitOptions::new().with_context(guard),
            )?;
            stream.wait()?;
            if let Err(error) = received.recv_timeout(PATIENCE).unwrap() {
                assert_eq!(error.kind(), ErrorKind::FailedPrecondition);
            }
            std::thread::sleep(std::time::Duration::from_micros(500));
        }
        Ok(())
    })
}
