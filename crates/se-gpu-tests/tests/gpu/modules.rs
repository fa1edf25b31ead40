//! The forms of a module, the choice among them, and symbols.

use se_core::kernel::{Format, Image};
use se_core::{Args, ErrorKind, Executor, KernelSpec, LaunchConfig, ModuleSpec, Result};

use crate::support::*;

fn load(executor: &Executor, images: &[&Image]) -> Result<se_core::Kernel> {
    let spec = images.iter().fold(ModuleSpec::new(), |spec, &image| spec.with_image(image.clone()));
    executor.load_kernel(&KernelSpec::new("add", spec))
}

/// A fatbin of one uncompressed image: a header of 16 bytes, and one of 64 for the entry.
fn fatbin(cubin: &Image, architecture: u32) -> Image {
    let size = cubin.bytes().len().next_multiple_of(8);
    let mut bytes = vec![0; 80 + size];
    let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
    put(0, &0x0010_0001_BA55_ED50_u64.to_le_bytes());
    put(8, &(64 + size as u64).to_le_bytes());
    put(16, &0x0000_0040_0101_0002_u64.to_le_bytes());
    put(24, &(size as u64).to_le_bytes());
    put(44, &architecture.to_le_bytes());
    put(80, cubin.bytes());
    Image::new(Format::Fatbin, bytes)
}

#[test]
fn every_compiled_form_runs_from_a_file_and_refuses_wrong_arguments() {
    on_both(&[], |vendor, _| {
        let (executor, stream) = vendor.open(0)?;
        let mut images = vec![(vendor.compile)(&source(), vendor.architectures[0])?];
        if vendor.name == CUDA.name {
            images.extend([fatbin(&images[0], 90), (vendor.compile)(&source(), "compute_80")?]);
        }
        let formats: Vec<_> = images.iter().map(Image::format).collect();
        assert_eq!(
            formats,
            vendor.pick(&[Format::Cubin, Format::Fatbin, Format::Ptx][..], &[Format::Hsaco])
        );
        for image in images {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, image.bytes()).unwrap();
            let kernel = load(&executor, &[&Image::from_file(image.format(), &file)?])?;
            let (x, mut y) = (stream.upload(&[4, 5])?, stream.alloc(2)?);
            // SAFETY: both are refused.
            let launch = |args: &Args<'_>| unsafe { stream.launch(&kernel, 1, args) };
            refused(launch(Args::new().read(&x)), ErrorKind::InvalidArgument, &["takes 3"]);
            let narrow = launch(Args::new().write(&mut y).read(&x).value(1u32));
            refused(narrow, ErrorKind::InvalidArgument, &["argument 2"]);
            add(&stream, &kernel, &mut y, &x, &x)?;
            assert_eq!(stream.download(&y)?, [8, 10], "{image:?}");
        }
        Ok(())
    });
}

#[test]
fn each_device_takes_the_image_made_for_it_and_compiles_nothing() {
    on_both(&[], |vendor, _| {
        let [first, second, _] = vendor.architectures.map(|name| (vendor.compile)(&source(), name));
        let (broken, first, second) = (Image::source("#error compiled"), first?, second?);
        for ordinal in 0..2 {
            let (executor, stream) = vendor.open(ordinal)?;
            let (x, mut y) = (stream.upload(&[4])?, stream.alloc(1)?);
            add(&stream, &load(&executor, &[&broken, &second, &first])?, &mut y, &x, &x)?;
            assert_eq!(stream.download(&y)?, [8]);
        }
        Ok(())
    });
}

#[test]
fn when_no_image_fits_the_error_names_both_architectures_and_source_stands_in() {
    on_both(&[], |vendor, _| {
        let ((executor, _), [own, _, other]) = (vendor.open(0)?, vendor.architectures);
        let image = (vendor.compile)(&source(), other)?;
        refused(load(&executor, &[&image]), ErrorKind::Unsupported, &[own, other]);
        load(&executor, &[&image, &source()]).map(drop)
    });
}

#[test]
fn ptx_newer_than_the_driver_names_both_versions_and_source_becomes_a_cubin() {
    on(&CUDA, &[("cuda_version", "12.2"), ("toolkit_version", "12.9")], |_| {
        let (executor, _) = CUDA.open(0)?;
        let ptx = (CUDA.compile)(&source(), "compute_80")?;
        refused(load(&executor, &[&ptx]), ErrorKind::Unsupported, &["12.2", "8.8"]);
        load(&executor, &[&source()]).map(drop)
    });
}

#[test]
fn a_symbol_is_found_in_whichever_module_has_it_and_keeps_that_loaded() {
    on_both(&[], |vendor, sim| {
        let (executor, stream) = vendor.open(0)?;
        refused(executor.symbol::<u32>("table"), ErrorKind::NotFound, &["table"]);
        let count = kernel(&executor, "count")?;
        let other =
            Image::source("__device__ unsigned counter;\nextern \"C\" __global__ void add() {}");
        let other = load(&executor, &[&other])?;
        refused(executor.symbol::<u32>("counter"), ErrorKind::InvalidArgument, &["2 modules"]);
        drop(other);
        let (table, counter) =
            (executor.symbol::<u32>("table")?, executor.symbol::<u32>("counter")?);
        assert_eq!(stream.download(&table)?, [10, 20, 30, 40]);
        stream.upload_into(&[100], table.slice_mut(2..3)?)?;
        let mut args = Args::new();
        args.value(2u32).also_read(&table).also_write(&counter);
        // SAFETY: the index is within the table, and both symbols are declared.
        unsafe { stream.launch(&count, LaunchConfig::new(1, 1), &args)? };
        drop((count, table));
        executor.synchronize()?;
        assert_eq!((stream.download(&counter)?, sim.live().get("modules")), (vec![107], 1));
        drop(counter);
        executor.synchronize()?;
        assert_eq!(sim.live().get("modules"), 0);
        Ok(())
    });
}

#[test]
fn a_module_that_finds_no_memory_is_tried_again_after_the_cache_is_released() {
    on_both(&[], |vendor, sim| {
        let (executor, stream) = vendor.open(0)?;
        drop(stream.alloc::<u8>(8 << 20)?);
        sim.fail_always(vendor.pick("cuModuleLoadDataEx", "hipModuleLoadData"), 2);
        refused(kernel(&executor, "add"), ErrorKind::OutOfMemory, &["in use"]);
        assert_eq!(sim.live().get("allocations"), 0);
        sim.stop_failing();
        kernel(&executor, "add").map(drop)
    });
}
