//! The calls that we make of MPI, in the two forms that its libraries have.
//!
//! They differ in their handles, which are integers in MPICH and addresses of exported variables
//! in Open MPI, and in a few constants. No status is ever read, so its layout does not matter.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;

use se_core::{Error, ErrorKind, Result};
use se_loader::{Library, Missing, Table};

pub(crate) const THREAD_SERIALIZED: c_int = 2;
pub(crate) const THREAD_MULTIPLE: c_int = 3;
/// The longest text that either ABI writes: MPICH's account of its version.
const TEXT: usize = 8192;

/// A handle in either ABI. MPI reads and writes as many of its first bytes as its own has.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Handle(usize);

impl Handle {
    fn integer(value: c_int) -> Self {
        let mut bytes = [0; size_of::<usize>()];
        bytes[..4].copy_from_slice(&value.to_ne_bytes());
        Self(usize::from_ne_bytes(bytes))
    }

    pub(crate) fn out<H>(&mut self) -> *mut H {
        (&raw mut self.0).cast()
    }
}

impl From<Handle> for c_int {
    fn from(handle: Handle) -> Self {
        let [a, b, c, d, ..] = handle.0.to_ne_bytes();
        Self::from_ne_bytes([a, b, c, d])
    }
}

impl From<Handle> for *mut c_void {
    fn from(handle: Handle) -> Self {
        std::ptr::with_exposed_provenance_mut(handle.0)
    }
}

macro_rules! abi {
    ($module:ident, $handle:ty) => {
        #[allow(dead_code, unreachable_pub)]
        pub(crate) mod $module {
            use std::ffi::{c_char, c_int, c_void};

            type H = $handle;

            se_loader::functions! {
                fn MPI_Get_library_version(text: *mut c_char, len: *mut c_int) -> c_int;
                fn MPI_Error_string(code: c_int, text: *mut c_char, len: *mut c_int) -> c_int;
                fn MPI_Initialized(flag: *mut c_int) -> c_int;
                fn MPI_Finalized(flag: *mut c_int) -> c_int;
                fn MPI_Init_thread(
                    argc: *mut c_int, argv: *mut c_void, required: c_int, provided: *mut c_int
                ) -> c_int;
                fn MPI_Query_thread(provided: *mut c_int) -> c_int;
                fn MPI_Finalize() -> c_int;
                fn MPI_Abort(comm: H, code: c_int) -> c_int;
                fn MPI_Comm_dup(comm: H, new: *mut H) -> c_int;
                fn MPI_Comm_split_type(
                    comm: H, kind: c_int, key: c_int, info: H, new: *mut H
                ) -> c_int;
                fn MPI_Comm_free(comm: *mut H) -> c_int;
                fn MPI_Comm_set_errhandler(comm: H, handler: H) -> c_int;
                fn MPI_Comm_rank(comm: H, rank: *mut c_int) -> c_int;
                fn MPI_Comm_size(comm: H, size: *mut c_int) -> c_int;
                fn MPI_Allgather(
                    from: *const c_void, sent: c_int, from_type: H,
                    to: *mut c_void, received: c_int, to_type: H, comm: H
                ) -> c_int;
                fn MPI_Isend(
                    from: *const c_void, count: c_int, ty: H,
                    peer: c_int, tag: c_int, comm: H, request: *mut H
                ) -> c_int;
                fn MPI_Irecv(
                    to: *mut c_void, count: c_int, ty: H,
                    peer: c_int, tag: c_int, comm: H, request: *mut H
                ) -> c_int;
                fn MPI_Iprobe(
                    peer: c_int, tag: c_int, comm: H, flag: *mut c_int, status: *mut c_void
                ) -> c_int;
                fn MPI_Test(request: *mut H, flag: *mut c_int, status: *mut c_void) -> c_int;
                fn MPI_Cancel(request: *mut H) -> c_int;
            }
        }
    };
}

abi!(mpich, c_int);
abi!(open_mpi, *mut c_void);

pub(crate) enum Functions {
    Mpich(mpich::Api),
    OpenMpi(open_mpi::Api),
}

/// An MPI library: its functions, and the constants of its ABI.
pub(crate) struct Mpi {
    pub(crate) functions: Functions,
    pub(crate) world: Handle,
    pub(crate) byte: Handle,
    pub(crate) errors_return: Handle,
    pub(crate) info_null: Handle,
    pub(crate) any_source: c_int,
    pub(crate) type_shared: c_int,
    status_ignore: usize,
}

/// Calls a function in the library's ABI, and gives its status or says that it is missing.
macro_rules! raw {
    ($mpi:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match &$mpi.functions {
            $crate::abi::Functions::Mpich(api) => api.$function($($argument),*),
            $crate::abi::Functions::OpenMpi(api) => api.$function($($argument),*),
        }
    };
}

/// Like `raw`, with a failure as an error.
macro_rules! call {
    ($mpi:expr, $function:ident $arguments:tt) => {
        $mpi.check(stringify!($function), $crate::abi::raw!($mpi, $function $arguments))
    };
}

pub(crate) use {call, raw};

impl Table for Mpi {
    unsafe fn resolve(library: &Library) -> Self {
        // A program that links Open MPI may hold the copy of a variable that the library uses.
        let variable = |name| {
            // SAFETY: only its address is taken.
            let own = unsafe { library.function::<NonNull<c_void>>(name) }?;
            Some(Handle(crate::os::global(name).unwrap_or(own).as_ptr().expose_provenance()))
        };
        let names = [
            "ompi_mpi_comm_world",
            "ompi_mpi_byte",
            "ompi_mpi_errors_return",
            "ompi_mpi_info_null",
        ];
        match names.map(variable) {
            [Some(world), Some(byte), Some(errors_return), Some(info_null)] => Self {
                // SAFETY: promised by the caller.
                functions: Functions::OpenMpi(unsafe { Table::resolve(library) }),
                world,
                byte,
                errors_return,
                info_null,
                any_source: -1,
                type_shared: 0,
                status_ignore: 0,
            },
            _ => Self {
                // SAFETY: promised by the caller.
                functions: Functions::Mpich(unsafe { Table::resolve(library) }),
                world: Handle::integer(0x4400_0000),
                byte: Handle::integer(0x4c00_010d),
                errors_return: Handle::integer(0x5400_0001),
                info_null: Handle::integer(0x1c00_0000),
                any_source: -2,
                type_shared: 1,
                status_ignore: 1,
            },
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        match &self.functions {
            Functions::Mpich(api) => api.missing(),
            Functions::OpenMpi(api) => api.missing(),
        }
    }
}

impl Mpi {
    pub(crate) fn no_status(&self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.status_ignore)
    }

    /// What the library says of itself. It needs no initialization.
    pub(crate) fn description(&self) -> String {
        // SAFETY: there is room for the longest text.
        text(|to, len| _ = unsafe { raw!(self, MPI_Get_library_version(to, len)) })
    }

    pub(crate) fn is_finalized(&self) -> Result<bool> {
        let mut flag = 0;
        // SAFETY: it writes one integer, at any time and on any thread.
        unsafe { call!(self, MPI_Finalized(&mut flag)) }.map(|()| flag != 0)
    }

    pub(crate) fn check(&self, function: &str, status: Result<c_int, Missing>) -> Result<()> {
        let code = status.map_err(|missing| Error::unsupported(missing.to_string()))?;
        if code == 0 {
            return Ok(());
        }
        // SAFETY: there is room for the longest text.
        let why = text(|to, len| _ = unsafe { raw!(self, MPI_Error_string(code, to, len)) });
        let error = Error::new(ErrorKind::Unavailable, format!("{function} failed"));
        Err(error.with_vendor(code.into(), why.replace('\n', " ")))
    }
}

fn text(write: impl FnOnce(*mut c_char, *mut c_int)) -> String {
    let (mut bytes, mut len) = (vec![0u8; TEXT], 0);
    write(bytes.as_mut_ptr().cast(), &mut len);
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(TEXT));
    String::from_utf8_lossy(&bytes).into_owned()
}
