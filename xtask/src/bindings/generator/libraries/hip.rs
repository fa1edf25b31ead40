//! What we bind of the HIP runtime.

use super::{Library, releases};

pub(super) const LIBRARY: Library = Library {
    name: "the HIP runtime",
    folder: "crates/se-rocm-sys/src/hip",
    header: "hip/hip_runtime_api.h",
    releases: releases::HIP,
    stem: "amdhip64",
    functions: "
        hipInit hipDriverGetVersion hipRuntimeGetVersion hipGetErrorName hipGetErrorString
        hipGetLastError hipPeekAtLastError

        hipGetDeviceCount hipGetDevice hipSetDevice hipDeviceGet hipDeviceGetName hipDeviceGetUuid
        hipDeviceTotalMem hipDeviceGetAttribute hipGetDevicePropertiesR0600 hipDeviceGetPCIBusId
        hipDeviceSynchronize hipDeviceGetStreamPriorityRange hipDeviceCanAccessPeer
        hipDeviceEnablePeerAccess

        hipMemGetInfo hipMalloc hipFree hipMallocManaged hipHostMalloc hipHostFree hipHostRegister
        hipHostUnregister hipHostGetDevicePointer hipMemGetAddressRange hipPointerGetAttribute
        hipPointerGetAttributes hipMallocAsync hipFreeAsync

        hipMemcpy hipMemcpyAsync hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD hipMemcpyHtoDAsync
        hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemcpyPeerAsync hipMemcpy2DAsync hipMemset
        hipMemsetAsync hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async

        hipStreamCreateWithFlags hipStreamCreateWithPriority hipStreamDestroy
        hipStreamGetPriority hipStreamGetFlags hipStreamGetDevice hipStreamQuery
        hipStreamSynchronize hipStreamWaitEvent hipStreamAddCallback hipLaunchHostFunc
        hipStreamWaitValue32 hipStreamWriteValue32

        hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery
        hipEventSynchronize hipEventElapsedTime

        hipModuleLoadData hipModuleLoadDataEx hipModuleUnload hipModuleGetFunction
        hipModuleGetGlobal hipFuncGetAttribute

        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
        hipModuleOccupancyMaxPotentialBlockSize

        hipModuleLaunchKernel hipModuleLaunchCooperativeKernel

        hipGraphCreate hipGraphDestroy hipGraphInstantiateWithFlags hipGraphLaunch
        hipGraphExecDestroy hipGraphExecUpdate

        hipStreamBeginCapture hipStreamBeginCaptureToGraph hipStreamEndCapture hipStreamIsCapturing
        hipStreamGetCaptureInfo_v2 hipThreadExchangeStreamCaptureMode",
    types: "hipComputeMode",
    constants: "
        hipStream(Default|NonBlocking|WaitValue.*) hipEvent[A-Z].* hipHostMalloc[A-Z].*
        hipHostRegister[A-Z].* hipMemAttach.* hipDeviceMalloc.* hipMallocSignalMemory
        hipDeviceSchedule.* hipDeviceMapHost hipOccupancyDefault",
    casts: "
        hipStreamPerThread:hipStream_t hipCpuDeviceId:hipDevice_t hipInvalidDeviceId:hipDevice_t
        HIP_LAUNCH_PARAM_END:*void HIP_LAUNCH_PARAM_BUFFER_POINTER:*void
        HIP_LAUNCH_PARAM_BUFFER_SIZE:*void",
    differences: &[
        // Counts of enumerators.
        ("HIP 6.4", "hipJitOptionNumOptions"),
        ("HIP 7.1", "hipJitOptionNumOptions"),
    ],
    ..Library::PLAIN
};
