//! Borrowed streams and memory, scopes and futures, where the device itself is slow.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use se_blas::Blas;
use se_core::{Args, Buffer, ErrorKind, MemorySpace, Stream};

use crate::support::{add, assert_no_leak, kernel, on_both, random_bytes, refused};

#[test]
fn a_scope_orders_other_streams_both_ways_and_never_waits_for_the_device() {
    on_both(&[], |vendor, sim| {
        // The same device on another platform stands for the other library.
        let ((executor, stream), (_, theirs)) = (vendor.open(1)?, vendor.open(1)?);
        let (mut x, mut y) = (stream.alloc::<u32>(64)?, stream.alloc::<u32>(64)?);
        let (reader, outside) = (executor.stream()?, (vendor.current)());
        stream.wait()?;
        // SAFETY: their side uses these only within the scope below.
        let [their_x, mut their_y] = [&x, &y].map(|ours| unsafe {
            Buffer::<u32>::from_raw(&theirs, ours.device_ptr(), 64, ()).unwrap()
        });
        sim.hold(true);
        let waits = sim.waits();
        reader.fill(&mut x, 7)?;
        // SAFETY: their copy reads `x` and writes `y`, between the two orderings.
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| unsafe {
            stream.lend(Args::new().read(&x).write(&mut y), |scope| {
                assert_ne!((vendor.current)(), outside);
                // An event that is recorded now does not cover their work.
                stream.is_idle();
                scope.signal(theirs.raw_handle()).unwrap();
                theirs.copy(&their_x, &mut their_y).unwrap();
                scope.wait_for(theirs.raw_handle()).unwrap();
                std::panic::resume_unwind(Box::new(5u8))
            })
        }));
        assert!(unwound.is_err_and(|payload| payload.is::<u8>()));
        assert_eq!((sim.waits(), (vendor.current)()), (waits, outside));
        reader.fill(&mut x, 8)?;
        sim.hold(false);
        assert_eq!(reader.download(&y)?, [7; 64]);
        Ok(())
    });
}

#[test]
fn a_stream_is_borrowed_again_and_again_and_never_destroyed() {
    on_both(&[], |vendor, sim| {
        {
            let ((executor, own), (_, theirs)) = (vendor.open(0)?, vendor.open(0)?);
            let (data, mut sum) = (random_bytes(1_200_000), own.alloc::<f32>(1)?);
            for raw in [theirs.raw_handle(); 4].into_iter().chain([0]) {
                // SAFETY: the owner keeps its stream alive, and the null stream needs none.
                let borrow = || unsafe { Stream::from_raw(&executor, raw, theirs.clone()) };
                let stream = borrow()?;
                assert_eq!((stream.raw_handle(), &borrow()?), (raw, &stream));
                assert!(stream.download(&stream.upload(&data)?)? == data);
                stream.axpy(1.0, &stream.upload(&[1.0f32])?, &mut sum)?;
            }
            assert_eq!(own.download(&sum)?, [5.0]);
            theirs.download(&theirs.upload(&[1u8])?)?;
            // SAFETY: it is refused.
            let per_thread = unsafe { Stream::from_raw(&executor, 2, "mine") }.unwrap_err();
            assert!(per_thread.to_string().contains("per-thread"));
            assert_eq!(per_thread.into_inner(), "mine");
        }
        assert_no_leak(sim, "a borrowed stream");
        Ok(())
    });
}

#[test]
fn the_driver_tells_the_space_and_the_bounds_of_borrowed_memory() {
    on_both(&[], |vendor, _| {
        let ((_, stream), (their_device, theirs)) = (vendor.open(0)?, vendor.open(0)?);
        // SAFETY: none of these buffers is used.
        let borrow = |stream: &Stream, of: &Buffer<u8>, len: usize| unsafe {
            Buffer::<u8>::from_raw(stream, of.device_ptr(), len, ()).map_err(se_core::Error::from)
        };
        for space in [MemorySpace::Device, MemorySpace::Pinned, MemorySpace::Unified] {
            if space.capability().is_none_or(|capability| their_device.has(capability)) {
                assert_eq!(borrow(&stream, &theirs.alloc_with(100, space)?, 100)?.space(), space);
            }
        }
        let (memory, invalid) = (theirs.alloc(100)?, ErrorKind::InvalidArgument);
        refused(borrow(&stream, &memory, 1 << 40), invalid, &["overrun"]);
        refused(borrow(&vendor.open(1)?.1, &memory, 100), invalid, &["device that holds it"]);
        Ok(())
    });
}

#[test]
fn a_lent_handle_is_its_streams_own_and_goes_with_it() {
    on_both(&[], |vendor, sim| {
        {
            let (executor, stream) = vendor.open(0)?;
            // SAFETY: the handles are given no work.
            let handle = |stream: &Stream, plugin: &str| unsafe {
                stream.lend(&Args::new(), |scope| scope.library_handle(plugin))?
            };
            for &plugin in vendor.pick(&["cublas", "cusolver", "cudnn"][..], &["rocblas", "miopen"])
            {
                let first = handle(&stream, plugin)?;
                assert_eq!(handle(&stream, plugin)?, first);
                assert_ne!(handle(&executor.stream()?, plugin)?, first);
            }
            refused(handle(&stream, "mkl"), ErrorKind::NotFound, &["\"mkl\"", vendor.blas]);
        }
        assert_no_leak(sim, "a lent handle");
        Ok(())
    });
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn a_future_sleeps_until_the_device_ends_its_work_or_faults() {
    on_both(&[], |vendor, sim| {
        let ((executor, stream), (bell, rung)) = (vendor.open(0)?, mpsc::channel());
        let (sum, waker) = (kernel(&executor, "add")?, Waker::from(Arc::new(Bell(bell))));
        let (x, mut y) = (stream.alloc::<u32>(4)?, stream.alloc::<u32>(4)?);
        let task = &mut Context::from_waker(&waker);
        for faults in [false, true] {
            sim.hold(true);
            add(&stream, &sum, &mut y, &x, &x)?;
            let mut event = stream.event()?;
            assert!(Pin::new(&mut event).poll(task).is_pending());
            // HIP has no wait that leaves an event usable, so it is asked between naps.
            if vendor.pick(true, false) {
                while sim.calls().get("cuEventSynchronize") == 0 {
                    std::thread::yield_now();
                }
                sim.reset_calls();
                assert!(rung.recv_timeout(Duration::from_millis(20)).is_err());
                assert_eq!(sim.calls().total(), 0);
            }
            if faults {
                sim.fault("add");
            }
            sim.hold(false);
            rung.recv().unwrap();
            let ended = Pin::new(&mut event).poll(task).map(|ended| ended.map_err(|e| e.kind()));
            assert_eq!(ended, if faults { Err(ErrorKind::DeviceFault) } else { Ok(()) }.into());
        }
        Ok(())
    });
}
