//! What we bind of the CUDA driver.

use super::{Library, releases};

pub(super) const LIBRARY: Library = Library {
    name: "the CUDA driver",
    folder: "crates/se-cuda-sys/src/driver",
    header: "cuda.h",
    releases: releases::CUDA,
    stem: "cuda",
    functions: "
        cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString cuGetProcAddress_v2

        cuDeviceGet cuDeviceGetCount cuDeviceGetName cuDeviceGetUuid_v2 cuDeviceTotalMem_v2
        cuDeviceGetAttribute cuDeviceGetPCIBusId cuDeviceCanAccessPeer cuDevicePrimaryCtxRetain
        cuDevicePrimaryCtxRelease_v2

        cuCtxGetCurrent cuCtxSetCurrent cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuCtxGetDevice
        cuCtxSynchronize cuCtxGetStreamPriorityRange cuCtxEnablePeerAccess

        cuMemGetInfo_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemAllocManaged cuMemHostAlloc
        cuMemAllocHost_v2 cuMemFreeHost cuMemHostRegister_v2 cuMemHostUnregister
        cuMemHostGetDevicePointer_v2 cuMemGetAddressRange_v2 cuPointerGetAttribute
        cuPointerGetAttributes cuMemAllocAsync cuMemFreeAsync

        cuMemcpy cuMemcpyAsync cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyDtoD_v2
        cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemcpyPeerAsync
        cuMemcpy2DAsync_v2 cuMemsetD8_v2 cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async

        cuStreamCreate cuStreamCreateWithPriority cuStreamDestroy_v2 cuStreamGetPriority
        cuStreamGetFlags cuStreamGetCtx cuStreamQuery cuStreamSynchronize cuStreamWaitEvent
        cuStreamAddCallback cuLaunchHostFunc cuStreamWaitValue32_v2 cuStreamWriteValue32_v2

        cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventQuery cuEventSynchronize
        cuEventElapsedTime cuEventElapsedTime_v2

        cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuModuleUnload
        cuModuleGetFunction cuModuleGetGlobal_v2 cuFuncGetAttribute cuFuncSetAttribute
        cuFuncSetCacheConfig cuFuncGetParamInfo

        cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxPotentialBlockSize
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyMaxActiveClusters

        cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel

        cuTensorMapEncodeTiled

        cuGraphCreate cuGraphDestroy cuGraphAddEmptyNode cuGraphAddNode
        cuGraphConditionalHandleCreate cuGraphInstantiateWithFlags cuGraphLaunch
        cuGraphExecDestroy cuGraphExecUpdate_v2

        cuStreamBeginCapture_v2 cuStreamBeginCaptureToGraph cuStreamEndCapture cuStreamIsCapturing
        cuStreamGetCaptureInfo_v2 cuThreadExchangeStreamCaptureMode",
    types: "
        CUctx_flags CUstream_flags CUevent_flags CUevent_wait_flags CUmemAttach_flags
        CUcomputemode CUshared_carveout CUstreamWaitValue_flags CUstreamWriteValue_flags
        CUoccupancy_flags CUdriverProcAddress_flags",
    constants: "
        CU_MEMHOSTALLOC_.* CU_MEMHOSTREGISTER_.* CU_TENSOR_MAP_NUM_QWORDS CU_GRAPH_COND_ASSIGN_.*",
    casts: "
        CU_STREAM_LEGACY:CUstream CU_STREAM_PER_THREAD:CUstream CU_DEVICE_CPU:CUdevice
        CU_DEVICE_INVALID:CUdevice CU_LAUNCH_PARAM_END:*void
        CU_LAUNCH_PARAM_BUFFER_POINTER:*void CU_LAUNCH_PARAM_BUFFER_SIZE:*void",
    differences: &[
        // Counts of enumerators.
        ("CUDA 13.0", "CU_DEVICE_ATTRIBUTE_MAX CU_JIT_NUM_OPTIONS"),
        // Aligned to 128 bytes instead of 64, so callers must align it to 128.
        ("CUDA 13.0", "CUtensorMap_st"),
    ],
    ..Library::PLAIN
};
