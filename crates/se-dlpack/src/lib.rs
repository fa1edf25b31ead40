//! DLPack: tensors shared with other libraries, without a copy.
//!
//! A [`Tensor`] is memory with an element type, a shape and strides. It is
//! [exported](Tensor::export) as one of the structs of [`ffi`], or [imported](Tensor::import) from
//! one. In Python those travel in capsules, named [`ffi::CAPSULE`].
//!
//! ```
//! use se_dlpack::Tensor;
//!
//! let stream = se_host::platform().executor(0)?.stream()?;
//! let ours = Tensor::new(stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, &[2, 3])?;
//! // SAFETY: the consumer is this library again, which orders its own work.
//! let theirs = unsafe { Tensor::import(&stream, ours.export(&stream, None)?)? };
//! assert_eq!((theirs.shape(), theirs.strides()), (&[2, 3][..], &[3, 1][..]));
//! assert_eq!(theirs.as_slice::<f32>()?.device_ptr(), ours.as_slice::<f32>()?.device_ptr());
//! # Ok::<(), se_core::Error>(())
//! ```

mod device;
mod dtype;
mod export;
pub mod ffi;
mod import;
mod layout;
mod loans;
mod tensor;

pub use device::stream_argument;
pub use tensor::Tensor;
