//! Why a call fails, in terms that belong to no vendor.

/// A kind of failure. Each library maps it to a status of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    InvalidValue,
    InvalidPitch,
    InvalidPointer,
    InvalidSize,
    InvalidDevice,
    InvalidContext,
    InvalidHandle,
    InvalidClusterSize,
    InvalidImage,
    InvalidPtx,
    InvalidOption,
    InvalidWorkspace,
    IllegalState,
    OutOfMemory,
    NotInitialized,
    Deinitialized,
    NoDevice,
    ContextDestroyed,
    NoBinaryForGpu,
    UnsupportedPtxVersion,
    InvalidDirection,
    NotFound,
    NotReady,
    NotPermitted,
    NotSupported,
    PeerUnsupported,
    PeerAlreadyEnabled,
    AlreadyRegistered,
    NotRegistered,
    CooperativeTooLarge,
    IllegalAddress,
    LaunchFailed,
    CaptureUnsupported,
    CaptureInvalidated,
    CaptureMerge,
    CaptureUnmatched,
    CaptureUnjoined,
    CaptureIsolation,
    CaptureImplicit,
    CaptureWrongThread,
    CapturedEvent,
    UpdateFailure,
    Compilation,
    TooLateForName,
    TooEarlyForName,
    /// The answers of a call that only asks for its workspace.
    SizeIncreased,
    SizeUnchanged,
    Unknown,
    /// A status that a test chose, which every library returns as it is.
    Raw(u32),
}

/// A failed call. A real driver gives only the code.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) code: Code,
    pub(crate) reason: String,
    /// A real driver need not have noticed, so this is also recorded as a violation.
    pub(crate) is_undefined: bool,
}

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

/// A [`Refusal`] that the vendor documents.
macro_rules! refusal {
    ($code:ident, $($reason:tt)+) => {
        $crate::refusal::Refusal {
            code: $crate::refusal::Code::$code,
            reason: format!($($reason)+),
            is_undefined: false,
        }
    };
}

/// A [`Refusal`] of something whose effect the vendor leaves undefined.
macro_rules! undefined {
    ($($refusal:tt)+) => {
        $crate::refusal::Refusal { is_undefined: true, ..$crate::refusal::refusal!($($refusal)+) }
    };
}

/// Returns a documented refusal unless the condition holds.
macro_rules! require {
    ($condition:expr, $($refusal:tt)+) => {
        if !$condition {
            return Err($crate::refusal::refusal!($($refusal)+));
        }
    };
}

pub(crate) use {refusal, require, undefined};
