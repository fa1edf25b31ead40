//! What we bind of NCCL.

use super::{Library, releases};

pub(super) const LIBRARY: Library = Library {
    name: "NCCL",
    folder: "crates/se-cuda-sys/src/nccl",
    bases: &["driver", "cublas"],
    header: "nccl.h",
    releases: releases::NCCL,
    stem: "nccl",
    functions:
        "
        ncclGetVersion ncclGetUniqueId ncclCommInitRankConfig ncclCommFinalize ncclCommDestroy
        ncclCommAbort ncclCommGetAsyncError ncclGetErrorString ncclGetLastError ncclAllReduce
        ncclBroadcast ncclReduceScatter ncclAllGather ncclSend ncclRecv ncclGroupStart ncclGroupEnd",
    constants: "NCCL_UNIQUE_ID_BYTES NCCL_VERSION_CODE NCCL_API_MAGIC",
    ..Library::PLAIN
};
