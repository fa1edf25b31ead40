//! Machines that lack a driver, a device, a symbol or a library; and what a device tells of itself.

use se_core::{Architecture, Args};
use se_core::{Capability, DeviceKind, ErrorKind, LaunchConfig, Priority, StreamOptions, Version};

use crate::support::*;

#[test]
fn with_no_driver_the_platform_says_what_to_install() {
    on_both(&[("hide", "cuda,amdhip64")], |vendor, _| {
        let platform = (vendor.new_platform)();
        refused(platform.device_count(), ErrorKind::Unavailable, &[vendor.name, "install"]);
        refused(platform.executor(0), ErrorKind::Unavailable, &["install"]);
        assert!((vendor.libraries)()[0].found().is_none());
        Ok(())
    });
}

#[test]
fn with_a_driver_and_no_device_the_platform_gives_the_drivers_reason() {
    on_both(&[("devices", "0")], |vendor, _| {
        let name = vendor.pick("CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice");
        let opened = (vendor.new_platform)().executor(0);
        let error = refused(opened, ErrorKind::Unavailable, &["VISIBLE_DEVICES"]);
        assert_eq!(error.vendor(), Some((100, name)));
        assert!((vendor.libraries)().iter().all(|library| library.found().is_some()));
        Ok(())
    });
}

#[test]
fn a_driver_that_lacks_a_symbol_loses_only_that_feature() {
    let hidden = "cuLaunchKernelEx,cuTensorMapEncodeTiled,cuLaunchCooperativeKernel,\
                  cuFuncGetParamInfo,hipModuleLaunchCooperativeKernel";
    on_both(&[("hide", hidden)], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let lost = [Capability::Clusters, Capability::TensorMaps, Capability::CooperativeLaunch];
        assert!(!lost.into_iter().any(|capability| executor.has(capability)));
        let (kernel, mut y) = (kernel(&executor, "sum_lanes")?, stream.alloc::<u32>(32)?);
        // SAFETY: there is an element for each thread.
        let mut launch =
            |config| unsafe { stream.launch(&kernel, config, Args::new().write(&mut y)) };
        let config = LaunchConfig::new(1, 32);
        refused(launch(config.with_cluster(1)), ErrorKind::Unsupported, &["clusters"]);
        refused(launch(config.cooperative()), ErrorKind::Unsupported, &["cooperative"]);
        launch(config)?;
        assert_eq!(stream.download(&y)?, [496; 32]);
        Ok(())
    });
}

#[test]
fn with_only_a_driver_the_core_works_and_source_says_what_to_install() {
    on_both(&[("hide", "nvrtc,cublas,nvidia-ml,hiprtc,rocblas")], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let compiler = vendor.pick("NVRTC", "hipRTC");
        refused(executor.compiler(), ErrorKind::Unavailable, &[compiler, "install"]);
        refused(kernel(&executor, "add"), ErrorKind::Unavailable, &[compiler, "install"]);
        let found: Vec<_> = (vendor.libraries)().iter().map(|it| it.found().is_some()).collect();
        assert_eq!(found[..3], [true, false, false]);

        let mut timer = stream.start_timer()?;
        let mut x = stream.upload(&[1u32, 2, 3])?;
        stream.fill32(x.slice_mut(1..)?, 9)?;
        assert!(!timer.elapsed()?.is_zero());
        assert_eq!(stream.download(&x)?, [1, 9, 9]);
        Ok(())
    });
}

#[test]
fn a_device_is_described_in_full_without_a_context() {
    on_both(&[("memory_mb", "4096")], |vendor, sim| {
        let platform = (vendor.new_platform)();
        assert_eq!(platform.device_count()?, 2);
        let (first, second) = (platform.describe(0)?, platform.describe(1)?);
        assert!(sim.live().is_empty());
        let (family, version) = vendor.pick(("sm", (9, 0, 0)), ("gfx", (9, 0, 10)));
        let version = Version::new(version.0, version.1, version.2);
        assert_eq!(first.architecture, Some(Architecture::new(family, version)));
        let driver = first.driver_version.map(|version| (version.major, version.minor));
        assert_eq!(driver, Some(vendor.pick((13, 0), (6, 4))));
        assert_ne!(first.pci_id, second.pci_id);
        for (it, architecture) in [first, second].iter().zip(vendor.architectures) {
            assert_eq!(it.architecture.as_ref().unwrap().to_string(), architecture);
            assert_eq!((it.kind, it.memory_bytes), (Some(DeviceKind::Gpu), Some(4 << 30)));
            assert!(it.pci_id.as_ref().is_some_and(|id| *id == id.to_lowercase()));
            // Only these depend on the machine or the vendor.
            let mut known = (**it).clone();
            (known.numa_node, known.runtime_version) = (Some(0), Some(version));
            if architecture == "gfx1100" {
                assert_eq!(known.memory_bandwidth.replace(0), None);
            }
            assert!(!format!("{known:?}").contains("None"), "{known:#?}");
        }
        assert!(platform.executor(0)?.compiler()?.contains(vendor.pick("NVRTC", "hipRTC")));
        Ok(())
    });
}

#[test]
fn the_highest_priority_is_the_drivers_lowest_number() {
    on_both(&[], |vendor, _| {
        let (executor, _) = vendor.open(0)?;
        let range = executor.stream_priorities();
        assert!(*range.end() > 0);
        for (priority, level) in
            [(Priority::Highest, *range.end()), (Priority::Lowest, *range.start())]
        {
            let stream = executor.stream_with(&StreamOptions::new().with_priority(priority))?;
            let (raw, mut number) = (stream.raw_handle(), 99);
            // SAFETY: the stream is live, and the call writes one integer.
            (vendor.with_context)(&executor, &mut || unsafe {
                let _ = match vendor.name {
                    "cuda" => se_cuda_sys::driver::load()
                        .unwrap()
                        .cuStreamGetPriority(raw as _, &mut number),
                    _ => se_rocm_sys::hip::load()
                        .unwrap()
                        .hipStreamGetPriority(raw as _, &mut number),
                };
            })?;
            assert_eq!(number, -level);
        }
        Ok(())
    });
}

#[test]
fn one_vendors_extensions_refuse_the_others_devices() {
    on(&ROCM, &[], |_| {
        let (executor, _) = ROCM.open(0)?;
        refused(
            se_cuda::with_context(&executor, || ()),
            ErrorKind::InvalidArgument,
            &["rocm:0", "cuda"],
        );
        Ok(())
    });
}

#[test]
fn a_core_of_an_amd_device_holds_as_many_blocks_as_wavefronts() {
    on(&ROCM, &[], |_| {
        let (executor, _) = ROCM.open(0)?;
        let occupancy = kernel(&executor, "add")?.occupancy(64, 0)?;
        assert_eq!(executor.description().blocks_per_core, Some(occupancy));
        Ok(())
    });
}
