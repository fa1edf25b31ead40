//! AMD's libraries: their functions and their numbers.

// The vendor's constants are in mixed case, which is otherwise suspect in a pattern.
#![allow(non_upper_case_globals)]

mod attributes;
pub(crate) mod device;
pub(crate) mod graph;
pub(crate) mod hiprtc;
pub(crate) mod kernel;
pub(crate) mod memory;
pub(crate) mod miopen;
pub(crate) mod rccl;
pub(crate) mod rocblas;
pub(crate) mod rocfft;
pub(crate) mod rocrand;
pub(crate) mod rocsolver;
pub(crate) mod stream;

use std::cell::Cell;

use se_rocm_sys::hip::*;

use crate::engine::AMD;
use crate::ffi::status_names;
use crate::refusal::{Code, Outcome};

thread_local! {
    /// Stays until `hipGetLastError` reads it, so a library that leaves one behind confuses the
    /// next.
    static LAST_ERROR: Cell<hipError_t> = const { Cell::new(hipSuccess) };
}

fn call(name: &'static str, body: impl FnOnce() -> Outcome) -> hipError_t {
    let status = AMD.call(name, body).map_or_else(status, |()| hipSuccess);
    if !matches!(status, hipSuccess | hipErrorNotReady) {
        LAST_ERROR.set(status);
    }
    status
}

fn status(code: Code) -> hipError_t {
    match code {
        Code::InvalidValue => hipErrorInvalidValue,
        Code::InvalidPitch => hipErrorInvalidPitchValue,
        Code::InvalidPointer => hipErrorInvalidDevicePointer,
        Code::InvalidDirection => hipErrorInvalidMemcpyDirection,
        Code::InvalidDevice | Code::InvalidContext | Code::PeerUnsupported => hipErrorInvalidDevice,
        Code::InvalidHandle => hipErrorInvalidHandle,
        Code::InvalidImage => hipErrorInvalidImage,
        Code::OutOfMemory => hipErrorOutOfMemory,
        Code::NotInitialized => hipErrorNotInitialized,
        Code::Deinitialized => hipErrorDeinitialized,
        Code::NoDevice => hipErrorNoDevice,
        Code::NoBinaryForGpu => hipErrorNoBinaryForGpu,
        Code::NotFound => hipErrorNotFound,
        Code::NotReady => hipErrorNotReady,
        Code::NotSupported | Code::NotPermitted => hipErrorNotSupported,
        Code::PeerAlreadyEnabled => hipErrorPeerAccessAlreadyEnabled,
        Code::AlreadyRegistered => hipErrorHostMemoryAlreadyRegistered,
        Code::NotRegistered => hipErrorHostMemoryNotRegistered,
        Code::CooperativeTooLarge => hipErrorCooperativeLaunchTooLarge,
        Code::IllegalAddress => hipErrorIllegalAddress,
        Code::LaunchFailed => hipErrorLaunchFailure,
        Code::CaptureUnsupported => hipErrorStreamCaptureUnsupported,
        Code::CaptureInvalidated => hipErrorStreamCaptureInvalidated,
        Code::CaptureMerge => hipErrorStreamCaptureMerge,
        Code::CaptureUnmatched => hipErrorStreamCaptureUnmatched,
        Code::CaptureUnjoined => hipErrorStreamCaptureUnjoined,
        Code::CaptureIsolation => hipErrorStreamCaptureIsolation,
        Code::CaptureImplicit => hipErrorStreamCaptureImplicit,
        Code::CaptureWrongThread => hipErrorStreamCaptureWrongThread,
        Code::CapturedEvent => hipErrorCapturedEvent,
        Code::UpdateFailure => hipErrorGraphExecUpdateFailure,
        Code::IllegalState => hipErrorIllegalState,
        Code::Raw(status) => status,
        _ => hipErrorUnknown,
    }
}

status_names! { status_name:
    hipSuccess hipErrorInvalidValue hipErrorInvalidPitchValue hipErrorInvalidDevicePointer
    hipErrorInvalidMemcpyDirection hipErrorInvalidDeviceFunction hipErrorInvalidDevice
    hipErrorInvalidHandle hipErrorInvalidImage hipErrorOutOfMemory hipErrorNotInitialized
    hipErrorDeinitialized hipErrorNoDevice hipErrorNoBinaryForGpu hipErrorUnsupportedLimit
    hipErrorNotFound hipErrorNotReady hipErrorNotSupported hipErrorPeerAccessAlreadyEnabled
    hipErrorPeerAccessNotEnabled hipErrorHostMemoryAlreadyRegistered hipErrorHostMemoryNotRegistered
    hipErrorCooperativeLaunchTooLarge hipErrorIllegalAddress hipErrorLaunchFailure hipErrorUnknown
    hipErrorInvalidConfiguration hipErrorInsufficientDriver hipErrorLaunchOutOfResources
    hipErrorLaunchTimeOut hipErrorAssert hipErrorECCNotCorrectable
    hipErrorStreamCaptureUnsupported hipErrorStreamCaptureInvalidated hipErrorStreamCaptureMerge
    hipErrorStreamCaptureUnmatched hipErrorStreamCaptureUnjoined hipErrorStreamCaptureIsolation
    hipErrorStreamCaptureImplicit hipErrorStreamCaptureWrongThread hipErrorCapturedEvent
    hipErrorGraphExecUpdateFailure hipErrorIllegalState
}
