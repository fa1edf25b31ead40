//! The C structs of DLPack 1.x, and of the unversioned form before it.
//!
//! Their layout is the protocol's, and so their fields are public.

use std::ffi::{CStr, c_void};

/// The version that exports carry. Any with the same major number is imported.
pub const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 1 };

/// The flag of a tensor that must not be written.
pub const READ_ONLY: u64 = 1;

/// The name of a Python capsule that holds a [`DLManagedTensorVersioned`].
pub const CAPSULE: &CStr = c"dltensor_versioned";
/// The name that the consumer gives that capsule once it owns the tensor.
pub const USED_CAPSULE: &CStr = c"used_dltensor_versioned";
/// The name of a Python capsule that holds a [`DLManagedTensor`].
pub const LEGACY_CAPSULE: &CStr = c"dltensor";
/// The name that the consumer gives that capsule once it owns the tensor.
pub const USED_LEGACY_CAPSULE: &CStr = c"used_dltensor";

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLPackVersion {
    /// It changes with the layout of the structs.
    pub major: u32,
    /// It changes when codes are added.
    pub minor: u32,
}

/// Where memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLDevice {
    /// One of the constants here, or another of the protocol's.
    pub device_type: i32,
    /// A GPU's ordinal. For host, pinned and managed memory it is 0.
    pub device_id: i32,
}

impl DLDevice {
    /// Ordinary host memory.
    pub const CPU: i32 = 1;
    /// A CUDA device's memory.
    pub const CUDA: i32 = 2;
    /// Host memory that CUDA has pinned.
    pub const CUDA_HOST: i32 = 3;
    /// A ROCm device's memory.
    pub const ROCM: i32 = 10;
    /// Host memory that ROCm has pinned.
    pub const ROCM_HOST: i32 = 11;
    /// CUDA's unified memory.
    pub const CUDA_MANAGED: i32 = 13;
}

/// The type of an element, in the machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLDataType {
    /// One of the constants here, or another of the protocol's.
    pub code: u8,
    /// The bits in a lane. For a complex number they count both parts.
    pub bits: u8,
    /// The lanes of a vector type, or 1.
    pub lanes: u16,
}

impl DLDataType {
    /// A signed integer.
    pub const INT: u8 = 0;
    /// An unsigned integer.
    pub const UINT: u8 = 1;
    /// An IEEE 754 binary number.
    pub const FLOAT: u8 = 2;
    /// The upper half of an `f32`.
    pub const BFLOAT: u8 = 4;
    /// A real and an imaginary part.
    pub const COMPLEX: u8 = 5;
    /// A truth value.
    pub const BOOL: u8 = 6;
}

/// The description of a tensor. It owns nothing.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DLTensor {
    /// With `byte_offset`, the address of the element whose indices are all 0.
    pub data: *mut c_void,
    /// Where that lies.
    pub device: DLDevice,
    /// The number of axes.
    pub ndim: i32,
    /// The type of the elements.
    pub dtype: DLDataType,
    /// The size of each axis.
    pub shape: *mut i64,
    /// The step of each axis, in elements. Null means row-major without gaps.
    pub strides: *mut i64,
    /// What is added to `data`.
    pub byte_offset: u64,
}

/// A tensor that its producer keeps alive until the deleter is called.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    /// Under another major version, only the deleter may be used.
    pub version: DLPackVersion,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// Gives up the tensor, this struct included.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// A set of bits, such as [`READ_ONLY`].
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}

/// The form before version 1, which has no flags.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    /// The tensor.
    pub dl_tensor: DLTensor,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// Gives up the tensor, this struct included.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}
