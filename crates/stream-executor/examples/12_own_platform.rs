//! Adds a platform from outside the library, and runs the conformance suite on it.
//!
//! A back end only allocates, copies and fills. Streams that are asynchronous, their order, events,
//! the pool and command buffers come from the core. This one runs no kernel, so the cases that need
//! one are skipped. `stream_executor::register_platform` would let selectors name it.

use std::alloc::{self, Layout};
use std::sync::Arc;

use se_conformance::Suite;
use stream_executor::backend::{
    CopyRegion, DeviceBackend, Execution, Fill, KernelBackend, ModuleBackend, Operation,
    PlatformBackend, RawArgs, StreamBackend,
};
use stream_executor::memory::DevicePtr;
use stream_executor::prelude::*;
use stream_executor::{DeviceDescription, Platform};

struct Heap;
struct HeapDevice;
struct HeapStream;

// SAFETY: the description claims no capability, and all devices share the process's addresses.
unsafe impl PlatformBackend for Heap {
    fn name(&self) -> &str {
        "heap"
    }

    fn device_count(&self) -> Result<usize> {
        Ok(2)
    }

    fn describe(&self, ordinal: usize) -> Result<DeviceDescription> {
        let mut description = DeviceDescription::default();
        description.name = format!("Heap {ordinal}");
        Ok(description)
    }

    fn open(&self, _: usize, _: &DeviceOptions) -> Result<Arc<dyn DeviceBackend>> {
        Ok(Arc::new(HeapDevice))
    }
}

fn no_room(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the heap has no room for {bytes} bytes"))
}

fn layout(bytes: usize) -> Result<Layout> {
    Layout::from_size_align(bytes.max(1), 256).map_err(|_| no_room(bytes))
}

// SAFETY: its memory is aligned to 256 bytes, and its streams do their work before they return.
unsafe impl DeviceBackend for HeapDevice {
    fn execution(&self) -> Execution {
        Execution::Inline
    }

    fn allocate(&self, _: MemorySpace, bytes: usize) -> Result<DevicePtr> {
        // SAFETY: the layout is not empty.
        let ptr = unsafe { alloc::alloc(layout(bytes)?) };
        if ptr.is_null() { Err(no_room(bytes)) } else { Ok(ptr.into()) }
    }

    unsafe fn free(&self, _: MemorySpace, ptr: DevicePtr, bytes: usize) -> Result<()> {
        // SAFETY: `allocate` gave it, with this layout.
        unsafe { alloc::dealloc(ptr.as_ptr(), layout(bytes)?) };
        Ok(())
    }

    fn create_stream(&self, _: i32) -> Result<Arc<dyn StreamBackend>> {
        Ok(Arc::new(HeapStream))
    }

    fn load_module(&self, spec: &ModuleSpec) -> Result<Box<dyn ModuleBackend>> {
        Err(spec.unusable("no code"))
    }
}

// SAFETY: each call does its work at once, on the memory that it names.
unsafe impl StreamBackend for HeapStream {
    fn raw_handle(&self) -> usize {
        // Each stream is in an `Arc` of its own.
        std::ptr::from_ref(self).addr()
    }

    unsafe fn copy(&self, region: &CopyRegion) -> Result<()> {
        for row in 0..region.rows {
            let src = region.src.offset(row * region.src_pitch).as_ptr::<u8>();
            let dst = region.dst.offset(row * region.dst_pitch).as_ptr::<u8>();
            // SAFETY: the core has checked that both sides are valid, and don't overlap.
            unsafe { src.copy_to_nonoverlapping(dst, region.width) };
        }
        Ok(())
    }

    unsafe fn upload(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: the copy ends within this call.
        unsafe { self.copy(region) }
    }

    unsafe fn download(&self, region: &CopyRegion) -> Result<()> {
        // SAFETY: the copy ends within this call.
        unsafe { self.copy(region) }
    }

    unsafe fn fill(&self, dst: DevicePtr, bytes: usize, pattern: Fill) -> Result<()> {
        // SAFETY: the core has checked the range, and that it is aligned for words.
        unsafe {
            match pattern {
                Fill::Byte(byte) => dst.as_ptr::<u8>().write_bytes(byte, bytes),
                Fill::Word(word) => {
                    (0..bytes / 4).for_each(|at| dst.as_ptr::<u32>().add(at).write(word));
                }
            }
        }
        Ok(())
    }

    unsafe fn launch(&self, _: &dyn KernelBackend, _: &LaunchConfig, _: RawArgs<'_>) -> Result<()> {
        Err(Error::unsupported("this device runs no kernel"))
    }

    unsafe fn call(&self, operation: &dyn Operation, args: RawArgs<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the one that `run` needs.
        unsafe { operation.run(self, args) }
    }
}

pub(crate) fn main() -> Result<()> {
    let stream = Platform::new(Heap).executor(0)?.stream()?;
    assert_eq!(stream.download(&stream.upload(&[1u8, 2, 3])?)?, [1, 2, 3]);

    let report = Suite::new(0, || Ok(Platform::new(Heap))).run(|case| println!("{case}"));
    println!("{report}");
    assert!(report.failed() == 0 && report.passed() >= 200, "{report}");
    Ok(())
}
