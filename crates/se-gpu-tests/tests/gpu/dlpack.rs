//! DLPack's devices and streams. The same device on two platforms stands for two libraries.

use std::time::Duration;

use se_core::{ErrorKind, MemorySpace, Stream};
use se_dlpack::ffi::DLDevice;
use se_dlpack::{Tensor, stream_argument};

use crate::support::{assert_no_leak, on_both, refused};

#[test]
fn a_consumer_is_ordered_on_the_device_and_its_memory_outlives_its_work() {
    on_both(&[], |vendor, sim| {
        {
            let ((producer, stream), (consumer, own)) = (vendor.open(1)?, vendor.open(1)?);
            let (writer, reader) = (producer.stream()?, consumer.stream()?);
            // SAFETY: the null stream is always there.
            let null = unsafe { Stream::from_raw(&consumer, 0, ())? };
            assert_eq!(stream_argument(&null), Some(vendor.pick(1, 0)));
            for (value, (target, argument)) in
                (1..).zip([(&own, stream_argument(&own)), (&null, None)])
            {
                let tensor = Tensor::new(stream.alloc::<u32>(64)?, &[8, 8])?;
                let mut copy = reader.alloc::<u32>(64)?;
                let device_type = vendor.pick(2, 10);
                assert_eq!(tensor.device()?, DLDevice { device_type, device_id: 1 });
                sim.hold(true);
                let waits = sim.waits();
                writer.fill(tensor.as_slice_mut::<u32>()?, value)?;
                // SAFETY: the consumer's stream is live, and the producer uses it no more.
                let (delete, taken) = unsafe {
                    let managed = tensor.export(&stream, argument)?;
                    // This consumer calls the deleter itself, too early.
                    let deleter = (*managed.as_ptr()).deleter.take().unwrap();
                    let delete = move || deleter(managed.as_ptr());
                    (delete, Tensor::import(target, managed)?)
                };
                reader.copy(taken.as_slice::<u32>()?, &mut copy)?;
                assert_eq!(sim.waits(), waits);
                drop(tensor);
                delete();
                std::thread::sleep(Duration::from_millis(3));
                assert_eq!(producer.memory_stats(MemorySpace::Device).in_use, 256);
                sim.hold(false);
                producer.synchronize()?;
                assert_eq!(producer.memory_stats(MemorySpace::Device).in_use, 0);
                assert_eq!(reader.download(&copy)?, [value; 64]);
            }
        }
        assert_no_leak(sim, "an export");
        Ok(())
    });
}

#[test]
fn pinned_and_unified_memory_reach_a_consumer_on_the_host() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let host = se_host::new_platform(1).executor(0)?.stream()?;
        let spaces = [
            (MemorySpace::Pinned, vendor.pick(3, 11)),
            (MemorySpace::Unified, vendor.pick(13, 10)),
        ];
        for (space, device_type) in spaces {
            if !space.capability().is_some_and(|capability| executor.has(capability)) {
                assert_eq!((vendor.name, space), ("rocm", MemorySpace::Unified));
                continue;
            }
            let tensor = Tensor::new(stream.alloc_with::<u32>(4, space)?, &[4])?;
            assert_eq!(tensor.device()?, DLDevice { device_type, device_id: 0 });
            stream.fill(tensor.as_slice_mut::<u32>()?, 7)?;
            let consumer = if device_type == 10 { vendor.open(0)?.1 } else { host.clone() };
            // SAFETY: the export waits for the fill, and both sides only read after that.
            let taken = unsafe { Tensor::import(&consumer, tensor.export(&stream, None)?)? };
            assert_eq!(consumer.download(taken.as_slice::<u32>()?)?, [7; 4]);
        }
        Ok(())
    });
}

#[test]
fn the_wrong_stream_or_device_is_refused_and_minus_one_orders_nothing() {
    on_both(&[], |vendor, sim| {
        let ((_, stream), (_, other)) = (vendor.open(0)?, vendor.open(1)?);
        let host = se_host::new_platform(1).executor(0)?.stream()?;
        let (tensor, invalid) =
            (Tensor::new(stream.alloc::<u32>(4)?, &[4])?, ErrorKind::InvalidArgument);
        // SAFETY: nothing touches the memory, and each export ends up imported once.
        unsafe {
            refused(tensor.export(&stream, Some(vendor.pick(0, 1))), invalid, &["default stream"]);
            refused(tensor.export(&stream, Some(-2)), invalid, &["-2"]);
            sim.reset_calls();
            let managed = tensor.export(&stream, Some(-1))?;
            assert_eq!(sim.calls().get(vendor.pick("cuEventRecord", "hipEventRecord")), 0);
            let place = format!("is on {}:0", vendor.name);
            refused(Tensor::import(&other, managed), invalid, &[&place]);
            refused(Tensor::import(&host, managed), invalid, &[&place]);
            let back = Tensor::import(&stream, managed)?;
            assert!(back.as_slice::<u32>()?.overlaps(tensor.as_slice::<u32>()?));

            let managed = Tensor::new(host.alloc::<u32>(4)?, &[4])?.export(&host, None)?;
            refused(Tensor::import(&stream, managed), invalid, &["upload it"]);
            Tensor::import(&host, managed).map(drop)
        }
    });
}
