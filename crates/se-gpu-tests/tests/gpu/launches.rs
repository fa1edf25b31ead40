//! What a launch costs, its limits, and its cooperative and clustered forms.

use se_core::kernel::CachePreference;
use se_core::{Args, Capability, ErrorKind, Kernel, LaunchConfig, Result, Stream};

use crate::heap::allocations;
use crate::support::*;

const INVALID: ErrorKind = ErrorKind::InvalidArgument;

/// Launches `add`, and checks the sum if that is not refused.
fn try_add(stream: &Stream, kernel: &Kernel, config: LaunchConfig) -> Result<()> {
    let threads = (u64::from(config.grid().x) * u64::from(config.block().x)).min(1 << 20) as usize;
    let (x, mut y) = (stream.upload(&vec![3u32; threads])?, stream.alloc::<u32>(threads)?);
    // SAFETY: any launch that the tests expect to run has an element for each thread.
    unsafe { stream.launch(kernel, config, Args::new().write(&mut y).read(&x).read(&x))? };
    assert!(stream.download(&y).unwrap().iter().all(|&sum| sum == 6));
    Ok(())
}

#[test]
fn a_warm_launch_is_one_launch_call_and_one_context_query_with_no_allocation() {
    on_both(&[], |vendor, sim| {
        let (executor, stream) = vendor.open(1)?;
        let (kernel, a, b) =
            (kernel(&executor, "add")?, stream.upload(&[1])?, stream.upload(&[2])?);
        let mut y = stream.alloc(1)?;
        // A timer that has stopped must cost nothing either.
        stream.start_timer()?.stop();
        add(&stream, &kernel, &mut y, &a, &b)?;
        executor.synchronize()?;
        (vendor.with_context)(&executor, &mut || {
            sim.reset_calls();
            let launch = |_| add(&stream, &kernel, &mut y, &a, &b).unwrap();
            assert_eq!(allocations(|| (0..100).for_each(launch)), 0);
            let calls = sim.calls();
            assert_eq!(
                (calls.get(vendor.launch_call), calls.get(vendor.context_query)),
                (100, 100)
            );
            assert_eq!(calls.total(), 200, "{calls:?}");
        })?;
        assert_eq!(stream.download(&y)?, [3]);
        Ok(())
    });
}

#[test]
fn empty_work_succeeds_and_never_reaches_the_driver() {
    on_both(&[], |vendor, sim| {
        let (executor, stream) = vendor.open(0)?;
        let kernel = kernel(&executor, "add")?;
        sim.reset_calls();
        let (x, mut y) = (stream.upload::<u32>(&[])?, stream.alloc::<u32>(0)?);
        stream.copy(&x, &mut y)?;
        add(&stream, &kernel, &mut y, &x, &x)?;
        assert_eq!((stream.download(&y)?, sim.calls().total()), (vec![], 0));
        Ok(())
    });
}

#[test]
fn a_launch_beyond_a_limit_names_it_and_leaves_the_stream_sound() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let (kernel, most) = (kernel(&executor, "add")?, executor.description().max_grid.unwrap());
        let launch = |config| try_add(&stream, &kernel, config);
        refused(
            launch(LaunchConfig::new((1, most.y + 1), 1)),
            INVALID,
            &["y", &most.y.to_string()],
        );
        refused(launch(LaunchConfig::new(1, 1025)), INVALID, &["1025", "1024"]);
        if vendor.name == ROCM.name {
            refused(
                launch(LaunchConfig::new(1 << 22, 1024)),
                INVALID,
                &["4294967296", "4294967295"],
            );
        }
        launch(LaunchConfig::new(2, 1024))
    });
}

#[test]
fn a_kernel_gets_dynamic_shared_memory_beyond_48_kib_up_to_the_devices_limit() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let kernel = kernel(&executor, "reverse")?;
        assert_eq!(kernel.metadata().shared_memory, Some(1024));
        let most = executor.description().shared_memory_per_block.unwrap() - 1024;
        assert!(most > 48 << 10);
        let reverse = |bytes: u32| {
            let words = bytes / 4;
            let mut y = stream.upload(&(0..words).collect::<Vec<_>>())?;
            let config = LaunchConfig::new(1, 64).with_shared_memory(bytes);
            // SAFETY: the buffer and the shared memory each have that many words.
            unsafe { stream.launch(&kernel, config, Args::new().write(&mut y).value(words))? };
            assert!(stream.download(&y).unwrap().into_iter().eq((0..words).rev()));
            Ok(())
        };
        [4096, 48 << 10, most, 4096].into_iter().try_for_each(reverse)?;
        refused(reverse(most + 4), INVALID, &[&most.to_string()]);
        Ok(())
    });
}

#[test]
fn a_shuffle_of_width_32_gives_the_same_on_every_wavefront() {
    on_both(&[], |vendor, _| {
        for ordinal in 0..2 {
            let (executor, stream) = vendor.open(ordinal)?;
            let (kernel, mut y) = (kernel(&executor, "sum_lanes")?, stream.alloc::<u32>(128)?);
            // SAFETY: there is an element for each thread.
            unsafe {
                stream.launch(&kernel, LaunchConfig::new(1, 128), Args::new().write(&mut y))?
            };
            let expected = (0..128).map(|thread| (0..32).map(|lane| thread / 32 * 32 + lane).sum());
            assert_eq!(stream.download(&y)?, expected.collect::<Vec<u32>>());
        }
        Ok(())
    });
}

#[test]
fn a_kernel_may_have_more_arguments_than_fit_on_the_stack() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let (kernel, mut y, mut args) =
            (kernel(&executor, "many")?, stream.alloc::<u32>(3)?, Args::new());
        (100..172u32).for_each(|value| _ = args.value(value));
        // SAFETY: it writes three elements.
        unsafe { stream.launch(&kernel, 1, args.write(&mut y))? };
        assert_eq!(stream.download(&y)?, [100, 163, 171]);
        Ok(())
    });
}

#[test]
fn occupancy_follows_threads_and_shared_memory_and_a_suggested_block_runs() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let (kernel, device) = (kernel(&executor, "add")?, executor.description());
        assert!(kernel.metadata().registers_per_thread.is_some_and(|count| count > 0));
        let blocks = kernel.occupancy(256, 0)?;
        assert!(blocks > 1 && blocks * 256 <= device.threads_per_core.unwrap());
        assert_eq!(kernel.occupancy(256, device.shared_memory_per_block.unwrap())?, 1);
        refused(kernel.occupancy(2048, 0), INVALID, &["2048"]);
        refused(kernel.suggest_block(u32::MAX), INVALID, &["shared memory"]);
        let suggested = kernel.suggest_block(0)?;
        assert_eq!(
            suggested.blocks,
            kernel.occupancy(suggested.threads, 0)? * device.cores.unwrap()
        );
        try_add(&stream, &kernel, LaunchConfig::new(2, suggested.threads))
    });
}

#[test]
fn a_cache_preference_is_passed_on_and_changes_no_result() {
    on_both(&[], |vendor, sim| {
        use CachePreference::{Carveout, Equal, L1, SharedMemory};
        let (executor, stream) = vendor.open(0)?;
        let kernel = kernel(&executor, "add")?;
        for preference in [SharedMemory, L1, Equal, Carveout(100), CachePreference::None] {
            kernel.set_cache_preference(preference)?;
            try_add(&stream, &kernel, LaunchConfig::new(1, 32))?;
        }
        assert_eq!(sim.calls().get("cuFuncSetCacheConfig"), vendor.pick(5, 0));
        refused(kernel.set_cache_preference(Carveout(101)), INVALID, &["101", "100"]);
        Ok(())
    });
}

#[test]
fn a_cooperative_grid_may_fill_the_device_and_no_more() {
    on_both(&[], |vendor, sim| {
        let (executor, stream) = vendor.open(0)?;
        let kernel = kernel(&executor, "add")?;
        let room = kernel.occupancy(512, 0)? * executor.description().cores.unwrap();
        let launch =
            |blocks| try_add(&stream, &kernel, LaunchConfig::new(blocks, 512).cooperative());
        refused(launch(room + 1), INVALID, &[&format!("exceeds the {room}")]);
        launch(room)?;
        let call = vendor.pick("cuLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel");
        assert_eq!(sim.calls().get(call), 1);
        Ok(())
    });
}

#[test]
fn clusters_divide_the_grid_and_fit_the_device() {
    on(&CUDA, &[], |sim| {
        let (executor, stream) = CUDA.open(0)?;
        let kernel = kernel(&executor, "add")?;
        let config =
            |blocks: u32, cluster: u32| LaunchConfig::new(blocks, 32).with_cluster(cluster);
        let launch = |config| try_add(&stream, &kernel, config);
        refused(launch(config(6, 4)), INVALID, &["4x1x1", "6x1x1"]);
        refused(launch(config(32, 32)), INVALID, &["32x1x1", "exceeds"]);
        refused(launch(config(4, 0)), INVALID, &["cluster"]);
        refused(launch(config(1 << 14, 2).cooperative()), INVALID, &["cooperative"]);
        [config(8, 2), config(16, 16), config(4, 2).cooperative()]
            .into_iter()
            .try_for_each(launch)?;
        assert_eq!(sim.calls().get("cuLaunchKernelEx"), 3);
        Ok(())
    });
}

#[test]
fn a_device_without_clusters_says_so() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(1)?;
        assert!(!executor.has(Capability::Clusters));
        let launched =
            try_add(&stream, &kernel(&executor, "add")?, LaunchConfig::new(2, 1).with_cluster(2));
        refused(launched, ErrorKind::Unsupported, &["clusters"]);
        Ok(())
    });
}
