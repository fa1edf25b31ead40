//! Devices and streams, in our terms and the protocol's.

use se_core::{Capability, Error, Executor, MemorySpace, Result, Stream};

use crate::ffi::DLDevice;

/// The `stream` with which a consumer asks for no ordering.
const UNORDERED: i64 = -1;
/// CUDA's name for its null stream. The protocol forbids 0 there.
const CUDA_LEGACY: i64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Host,
    Cuda,
    Rocm,
}

/// What must wait for our work before a consumer may use a tensor.
pub(crate) enum Waiter {
    Nobody,
    /// The calling thread.
    Host,
    /// A stream of the driver.
    Stream(usize),
}

impl Family {
    pub(crate) fn of(executor: &Executor) -> Result<Self> {
        match executor.id().platform() {
            "cuda" => Ok(Self::Cuda),
            "rocm" => Ok(Self::Rocm),
            _ if executor.has(Capability::HostAccess) => Ok(Self::Host),
            other => Err(Error::unsupported(format!("{other} memory can't be shared by DLPack"))
                .with_help("copy it through the host")),
        }
    }

    /// The meaning of `__dlpack__`'s `stream`, for memory in `space`.
    pub(crate) fn waiter(self, space: MemorySpace, stream: Option<i64>) -> Result<Waiter> {
        let refuse = |value: i64, rule: &str| {
            Err(Error::invalid(format!("the consumer's stream is {value}, but {rule}")))
        };
        match (self, stream) {
            (_, Some(UNORDERED)) => Ok(Waiter::Nobody),
            (Self::Host, None) => Ok(Waiter::Host),
            (Self::Host, Some(value)) => refuse(value, "the host has no streams: give none"),
            // A consumer that names no stream may be one that reads such memory on the host.
            (_, None) if matches!(space, MemorySpace::Pinned | MemorySpace::Unified) => {
                Ok(Waiter::Host)
            }
            (Self::Cuda, None) => Ok(Waiter::Stream(CUDA_LEGACY as usize)),
            (Self::Rocm, None) => Ok(Waiter::Stream(0)),
            (Self::Cuda, Some(0)) => refuse(0, "CUDA's default streams are 1 and 2"),
            (Self::Rocm, Some(value @ (1 | 2))) => refuse(value, "ROCm's default stream is 0"),
            (_, Some(value)) => match usize::try_from(value) {
                Ok(raw) => Ok(Waiter::Stream(raw)),
                Err(_) => refuse(value, "that is neither a stream nor -1"),
            },
        }
    }
}

/// The `stream` to give a producer's `__dlpack__`, for a tensor that will be
/// [imported](crate::Tensor::import) on this stream. `None` is Python's.
pub fn stream_argument(stream: &Stream) -> Option<i64> {
    match (Family::of(stream.executor()).ok()?, stream.raw_handle()) {
        (Family::Host, _) => None,
        (Family::Cuda, 0) => Some(CUDA_LEGACY),
        (_, raw) => Some(raw as i64),
    }
}

pub(crate) fn encode(executor: &Executor, space: MemorySpace) -> Result<DLDevice> {
    let ordinal = executor.id().ordinal() as i32;
    let (device_type, device_id) = match (Family::of(executor)?, space) {
        (Family::Host, _) => (DLDevice::CPU, 0),
        (Family::Cuda, MemorySpace::Pinned) => (DLDevice::CUDA_HOST, 0),
        (Family::Cuda, MemorySpace::Unified) => (DLDevice::CUDA_MANAGED, 0),
        (Family::Cuda, _) => (DLDevice::CUDA, ordinal),
        (Family::Rocm, MemorySpace::Pinned) => (DLDevice::ROCM_HOST, 0),
        // The protocol has no code for ROCm's unified memory.
        (Family::Rocm, _) => (DLDevice::ROCM, ordinal),
    };
    Ok(DLDevice { device_type, device_id })
}

/// Checks that `executor` may be able to address memory on `device`. A GPU's driver has the last
/// word, since some producers describe pinned memory as the CPU's.
pub(crate) fn check_reachable(executor: &Executor, device: DLDevice) -> Result<()> {
    let (family, DLDevice { device_type, device_id }) = (Family::of(executor)?, device);
    let is_own = usize::try_from(device_id) == Ok(executor.id().ordinal());
    let (is_reachable, place) = match device_type {
        DLDevice::CPU => return Ok(()),
        DLDevice::CUDA_HOST | DLDevice::CUDA_MANAGED => (family != Family::Rocm, "cuda".to_owned()),
        DLDevice::ROCM_HOST => (family != Family::Cuda, "rocm".to_owned()),
        DLDevice::CUDA => (family == Family::Cuda && is_own, format!("cuda:{device_id}")),
        DLDevice::ROCM => (family == Family::Rocm && is_own, format!("rocm:{device_id}")),
        _ => {
            let message =
                format!("DLPack's device type {device_type} is not the CPU, CUDA or ROCm");
            return Err(Error::unsupported(message).with_help("copy the tensor to the CPU first"));
        }
    };
    if is_reachable {
        return Ok(());
    }
    Err(Error::invalid(format!("the tensor is on {place}"))
        .with_help("import it on a stream of that device"))
}
