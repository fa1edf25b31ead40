//! An owner for the objects in which the libraries keep shapes and settings.

use std::ffi::c_uint;

use se_core::Result;
use se_loader::Missing;

use crate::driver::missing;

/// Makes a [`Descriptor`](crate::dnn::Descriptor) with two functions of a library's table, and the
/// `check` that is in scope. They must be the pair that creates and destroys one kind.
#[doc(hidden)]
#[macro_export]
macro_rules! descriptor {
    ($api:expr, $create:ident, $destroy:ident) => {
        $crate::dnn::Descriptor::new(
            |raw| $crate::vendor_call!($api, $create(raw)),
            $api.$destroy.ok_or(::se_loader::Missing::new(stringify!($destroy))),
        )
    };
}

type Destroy<T> = unsafe extern "C" fn(*mut T) -> c_uint;

/// A descriptor is the host's memory: it needs no device, and work that has been enqueued does not
/// need it.
pub struct Descriptor<T> {
    raw: *mut T,
    destroy: Destroy<T>,
}

// SAFETY: it is plain memory, which this owns.
unsafe impl<T> Send for Descriptor<T> {}

impl<T> Descriptor<T> {
    /// Creates one.
    ///
    /// # Safety
    ///
    /// `destroy` takes what `create` writes.
    pub unsafe fn new(
        create: impl FnOnce(*mut *mut T) -> Result<()>,
        destroy: Result<Destroy<T>, Missing>,
    ) -> Result<Self> {
        let (destroy, mut raw) = (destroy.map_err(missing)?, std::ptr::null_mut());
        create(&mut raw).map(|()| Self { raw, destroy })
    }

    /// What the library knows it by.
    pub fn get(&self) -> *mut T {
        self.raw
    }
}

impl<T> Drop for Descriptor<T> {
    fn drop(&mut self) {
        // SAFETY: it was made by the matching function, and this is its last use.
        let status = unsafe { (self.destroy)(self.raw) };
        if status != 0 {
            log::warn!("destroying a descriptor failed with status {status}");
        }
    }
}

impl<T> std::fmt::Debug for Descriptor<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Descriptor").field(&self.raw).finish()
    }
}
