//! NCCL's statuses and configuration.

use std::ffi::c_int;

use se_gpu::{collectives, statuses};

use crate::Cuda;
use crate::sys::nccl::*;

statuses! {
    ncclResult_t, "an NCCL error", ncclSuccess | ncclInProgress;
    Unavailable: ncclSystemError ncclRemoteError;
    Timeout: ncclTimeout;
    Internal: ncclUnhandledCudaError ncclInternalError ncclInvalidArgument ncclInvalidUsage;
}

collectives!(Nccl, Cuda, "nccl");

/// The header's initializer, but for `blocking`. An older library reads only what it knows.
fn config() -> ncclConfig_t {
    const UNSET: c_int = c_int::MIN;
    ncclConfig_t {
        size: size_of::<ncclConfig_t>(),
        magic: NCCL_API_MAGIC,
        version: NCCL_VERSION_CODE,
        blocking: 0,
        cgaClusterSize: UNSET,
        minCTAs: UNSET,
        maxCTAs: UNSET,
        netName: std::ptr::null(),
        splitShare: UNSET,
        trafficClass: UNSET,
        commName: std::ptr::null(),
        collnetEnable: UNSET,
        CTAPolicy: UNSET,
        shrinkShare: UNSET,
        nvlsCTAs: UNSET,
        nChannelsPerNetPeer: UNSET,
        nvlinkCentricSched: UNSET,
        graphUsageMode: UNSET,
        numRmaCtx: UNSET,
        maxP2pPeers: UNSET,
        graphStreamOrdering: UNSET,
        launchOrderImplicit: UNSET,
        numRmaSig: UNSET,
        rmaEagerInit: UNSET,
        hostCftMode: UNSET,
        nvlsHostMode: UNSET,
    }
}
