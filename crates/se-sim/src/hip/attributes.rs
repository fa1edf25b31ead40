//! The attributes of HIP's devices, functions and pointers.

use std::ffi::c_char;
use std::ptr;

use se_rocm_sys::hip::*;

use crate::engine::hardware::*;
use crate::engine::memory::{Region, Space, on_host};
use crate::engine::{Id, Session};
use crate::refusal::{Outcome, refusal};
use crate::settings::settings;

/// The rate of `wall_clock64`.
const WALL_CLOCK_KHZ: i32 = 100_000;

fn fixed(text: &str) -> [c_char; 256] {
    std::array::from_fn(|at| {
        text.as_bytes().get(at).filter(|_| at < 255).map_or(0, |&byte| byte as c_char)
    })
}

pub(super) fn properties(device: &Device) -> hipDeviceProp_tR0600 {
    hipDeviceProp_tR0600 {
        name: fixed(&device.name),
        gcnArchName: fixed(&device.architecture),
        uuid: hipUUID { bytes: device.uuid().map(|byte| byte as c_char) },
        major: device.major as _,
        minor: device.minor as _,
        totalGlobalMem: device.memory,
        totalConstMem: CONSTANT_BYTES as _,
        memPitch: MAX_PITCH,
        sharedMemPerBlock: device.shared_default as _,
        sharedMemPerBlockOptin: device.shared_opt_in as _,
        sharedMemPerMultiprocessor: device.shared_per_multiprocessor as _,
        maxSharedMemoryPerMultiProcessor: device.shared_per_multiprocessor as _,
        regsPerBlock: REGISTERS_PER_MULTIPROCESSOR as _,
        regsPerMultiprocessor: REGISTERS_PER_MULTIPROCESSOR as _,
        warpSize: device.warp as _,
        maxThreadsPerBlock: MAX_THREADS_PER_BLOCK as _,
        maxThreadsDim: device.max_block.map(|side| side as _),
        maxGridSize: MAX_GRID.map(|side| side as _),
        multiProcessorCount: MULTIPROCESSORS as _,
        maxThreadsPerMultiProcessor: MAX_THREADS_PER_MULTIPROCESSOR as _,
        // Some releases count blocks of the largest size.
        maxBlocksPerMultiProcessor: (MAX_THREADS_PER_MULTIPROCESSOR / MAX_THREADS_PER_BLOCK) as _,
        clockRate: CLOCK_KHZ as _,
        clockInstructionRate: CLOCK_KHZ as _,
        memoryClockRate: CLOCK_KHZ as _,
        memoryBusWidth: MEMORY_BUS_BITS as _,
        l2CacheSize: L2_BYTES as _,
        pciBusID: device.pci_bus() as _,
        memoryPoolsSupported: device.has_pools.into(),
        asyncEngineCount: 2,
        deviceOverlap: 1,
        canMapHostMemory: 1,
        concurrentKernels: 1,
        unifiedAddressing: 1,
        streamPrioritiesSupported: 1,
        managedMemory: 1,
        concurrentManagedAccess: 1,
        canUseHostPointerForRegisteredMem: (!device.has_aliases).into(),
        cooperativeLaunch: 1,
        hostRegisterSupported: 1,
        ..Default::default()
    }
}

pub(super) fn of_device(device: &Device, attribute: hipDeviceAttribute_t) -> Outcome<i32> {
    let p = properties(device);
    Ok(match attribute {
        hipDeviceAttributeComputeCapabilityMajor => p.major,
        hipDeviceAttributeComputeCapabilityMinor => p.minor,
        hipDeviceAttributeTotalGlobalMem => p.totalGlobalMem as _,
        hipDeviceAttributeTotalConstantMemory => p.totalConstMem as _,
        hipDeviceAttributeMaxPitch => p.memPitch as _,
        hipDeviceAttributeMaxSharedMemoryPerBlock => p.sharedMemPerBlock as _,
        hipDeviceAttributeSharedMemPerBlockOptin => p.sharedMemPerBlockOptin as _,
        hipDeviceAttributeSharedMemPerMultiprocessor
        | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => p.sharedMemPerMultiprocessor as _,
        hipDeviceAttributeMaxRegistersPerBlock => p.regsPerBlock,
        hipDeviceAttributeMaxRegistersPerMultiprocessor => p.regsPerMultiprocessor,
        hipDeviceAttributeWarpSize => p.warpSize,
        hipDeviceAttributeMaxThreadsPerBlock => p.maxThreadsPerBlock,
        hipDeviceAttributeMaxBlockDimX => p.maxThreadsDim[0],
        hipDeviceAttributeMaxBlockDimY => p.maxThreadsDim[1],
        hipDeviceAttributeMaxBlockDimZ => p.maxThreadsDim[2],
        hipDeviceAttributeMaxGridDimX => p.maxGridSize[0],
        hipDeviceAttributeMaxGridDimY => p.maxGridSize[1],
        hipDeviceAttributeMaxGridDimZ => p.maxGridSize[2],
        hipDeviceAttributeMultiprocessorCount | hipDeviceAttributePhysicalMultiProcessorCount => {
            p.multiProcessorCount
        }
        hipDeviceAttributeMaxThreadsPerMultiProcessor => p.maxThreadsPerMultiProcessor,
        hipDeviceAttributeMaxBlocksPerMultiProcessor => p.maxBlocksPerMultiProcessor,
        hipDeviceAttributeClockRate => p.clockRate,
        hipDeviceAttributeClockInstructionRate => p.clockInstructionRate,
        hipDeviceAttributeWallClockRate => settings().clock_khz.unwrap_or(WALL_CLOCK_KHZ),
        hipDeviceAttributeMemoryClockRate => p.memoryClockRate,
        hipDeviceAttributeMemoryBusWidth => p.memoryBusWidth,
        hipDeviceAttributeL2CacheSize => p.l2CacheSize,
        hipDeviceAttributePciBusId => p.pciBusID,
        hipDeviceAttributeMemoryPoolsSupported => p.memoryPoolsSupported,
        hipDeviceAttributeCanUseHostPointerForRegisteredMem => p.canUseHostPointerForRegisteredMem,
        hipDeviceAttributeAsyncEngineCount => p.asyncEngineCount,
        hipDeviceAttributeDeviceOverlap
        | hipDeviceAttributeCanMapHostMemory
        | hipDeviceAttributeConcurrentKernels
        | hipDeviceAttributeUnifiedAddressing
        | hipDeviceAttributeStreamPrioritiesSupported
        | hipDeviceAttributeManagedMemory
        | hipDeviceAttributeConcurrentManagedAccess
        | hipDeviceAttributeCooperativeLaunch
        | hipDeviceAttributeHostRegisterSupported
        | hipDeviceAttributeCanUseStreamWaitValue => 1,
        ..=hipDeviceAttributeMemoryPoolSupportedHandleTypes
        | hipDeviceAttributeAmdSpecificBegin..=hipDeviceAttributeFineGrainSupport => 0,
        _ => return Err(refusal!(InvalidValue, "there is no device attribute {attribute}")),
    })
}

pub(super) fn of_function(
    session: &Session,
    id: Id,
    attribute: hipFunction_attribute,
) -> Outcome<i32> {
    let (function, _) = session.function(id)?;
    let value = match attribute {
        HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => function.entry.max_threads,
        HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.entry.static_shared,
        HIP_FUNC_ATTRIBUTE_NUM_REGS => REGISTERS_PER_THREAD,
        HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared,
        HIP_FUNC_ATTRIBUTE_MAX.. => {
            return Err(refusal!(InvalidValue, "there is no function attribute {attribute}"));
        }
        _ => 0,
    };
    Ok(value as i32)
}

pub(super) fn of_pointer(region: &Region, address: usize) -> hipPointerAttribute_t {
    let kind = match region.space {
        Space::Device | Space::Variable => hipMemoryTypeDevice,
        Space::Managed => hipMemoryTypeManaged,
        Space::Pinned | Space::Registered => hipMemoryTypeHost,
    };
    hipPointerAttribute_t {
        type_: kind,
        device: region.device as _,
        devicePointer: region.on_device(address) as _,
        hostPointer: if kind == hipMemoryTypeDevice {
            ptr::null_mut()
        } else {
            on_host(address) as _
        },
        isManaged: (kind == hipMemoryTypeManaged).into(),
        allocationFlags: 0,
    }
}
