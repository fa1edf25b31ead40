//! The peers: OpenCL called directly, and CLBlast. What they make lasts until the process ends.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use libloading::Library;
use opencl_sys::{self as sys, cl_function_types as types};
use se_core::Stream;

use crate::Result;

type Handle = *mut c_void;

/// `CLBlastSgemm`: a layout, two transpositions, m, n, k, alpha, A, B, beta, C, a queue and an event.
/// A matrix is a buffer, an offset and a pitch.
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    i32, i32, i32, usize, usize, usize, f32, Handle, usize, usize, Handle, usize, usize,
    f32, Handle, usize, usize, *mut Handle, *mut Handle,
) -> i32;
const ROW_MAJOR: i32 = 101;
const AS_IT_IS: i32 = 111;

/// A queue of its own, in the context of one of our streams.
pub(crate) struct Raw {
    library: Library,
    context: Handle,
    queue: Handle,
}

/// The function of this name in the ICD loader, with the type that `opencl-sys` has for it.
macro_rules! function {
    ($library:expr, $type:ident) => {{
        let name = stringify!($type).trim_end_matches("_t");
        (*$library.get::<types::$type>(name.as_bytes())?).ok_or(name)?
    }};
}

fn check(status: i32) -> Result {
    if status == 0 { Ok(()) } else { Err(format!("a peer's call failed with {status}").into()) }
}

/// The object of a call that puts its status where it is told to.
fn made(call: impl FnOnce(*mut i32) -> Handle) -> Result<Handle> {
    let mut status = 0;
    let handle = call(&mut status);
    check(status).map(|()| handle)
}

fn loader() -> Result<&'static std::path::Path> {
    Ok(se_opencl::libraries()[0].found().ok_or("there is no ICD loader")?.path())
}

impl Raw {
    pub(crate) fn beside(stream: &Stream, is_profiled: bool) -> Result<Self> {
        // SAFETY: the library is open already, the stream's handle is a queue, and each answer is a handle.
        unsafe {
            let library = Library::new(loader()?)?;
            let (ours, ask) =
                (stream.raw_handle() as Handle, function!(library, clGetCommandQueueInfo_t));
            let mut answers: [Handle; 2] = [null_mut(); 2];
            for (query, to) in
                [sys::CL_QUEUE_CONTEXT, sys::CL_QUEUE_DEVICE].into_iter().zip(&mut answers)
            {
                check(ask(
                    ours,
                    query,
                    size_of::<Handle>(),
                    std::ptr::from_mut(to).cast(),
                    null_mut(),
                ))?;
            }
            let ([context, device], create) =
                (answers, function!(library, clCreateCommandQueueWithProperties_t));
            let flags = if is_profiled { sys::CL_QUEUE_PROFILING_ENABLE } else { 0 };
            let properties = [sys::CL_QUEUE_PROPERTIES.into(), flags, 0];
            let queue = made(|status| create(context, device, properties.as_ptr(), status))?;
            Ok(Self { library, context, queue })
        }
    }

    pub(crate) fn kernel(&self, source: &str, name: &CStr) -> Result<Handle> {
        // SAFETY: the text comes with its length.
        unsafe {
            let create = function!(self.library, clCreateProgramWithSource_t);
            let mut text = source.as_ptr().cast();
            let program = made(|status| create(self.context, 1, &mut text, &source.len(), status))?;
            let build = function!(self.library, clBuildProgram_t);
            check(build(program, 0, null(), null(), None, null_mut()))?;
            let find = function!(self.library, clCreateKernel_t);
            made(|status| find(program, name.as_ptr(), status))
        }
    }

    /// Makes the calls of one of our launches `count` times, and waits.
    ///
    /// # Safety
    ///
    /// One block of `threads` of the kernel may run on this memory.
    pub(crate) unsafe fn launch(
        &self,
        kernel: Handle,
        pointers: [Handle; 3],
        threads: usize,
        count: u32,
    ) -> Result {
        // SAFETY: promised by the caller.
        unsafe {
            let set = function!(self.library, clSetKernelArgSVMPointer_t);
            let enqueue = function!(self.library, clEnqueueNDRangeKernel_t);
            let flush = function!(self.library, clFlush_t);
            for _ in 0..count {
                (0..)
                    .zip(pointers)
                    .try_for_each(|(index, pointer)| check(set(kernel, index, pointer)))?;
                check(enqueue(
                    self.queue,
                    kernel,
                    1,
                    null(),
                    &threads,
                    &threads,
                    0,
                    null(),
                    null_mut(),
                ))?;
                check(flush(self.queue))?;
            }
        }
        self.finish()
    }

    fn finish(&self) -> Result {
        // SAFETY: the queue is live.
        check(unsafe { function!(self.library, clFinish_t)(self.queue) })
    }

    /// CLBlast's product of two square matrices. The library is beside the ICD loader.
    pub(crate) fn clblast(&self, order: usize, a: &[f32], b: &[f32]) -> Result<Product<'_>> {
        // SAFETY: a library of that name is CLBlast, and each buffer is a copy of a whole matrix.
        unsafe {
            let library =
                Box::leak(Box::new(Library::new(loader()?.with_file_name("libclblast.so"))?));
            let create = function!(self.library, clCreateBuffer_t);
            let flags = sys::CL_MEM_READ_WRITE | sys::CL_MEM_COPY_HOST_PTR;
            let buffer = |data: &[f32]| {
                made(|status| {
                    create(self.context, flags, size_of_val(data), data.as_ptr() as Handle, status)
                })
            };
            let buffers = [buffer(a)?, buffer(b)?, buffer(a)?];
            Ok(Product { raw: self, sgemm: *library.get(b"CLBlastSgemm")?, order, buffers })
        }
    }
}

pub(crate) struct Product<'a> {
    raw: &'a Raw,
    sgemm: Sgemm,
    order: usize,
    buffers: [Handle; 3],
}

impl Product<'_> {
    pub(crate) fn run(&self) -> Result {
        let (n, [a, b, c], mut queue) = (self.order, self.buffers, self.raw.queue);
        // SAFETY: each buffer holds a matrix of that order.
        #[rustfmt::skip]
        let status = unsafe {
            (self.sgemm)(ROW_MAJOR, AS_IT_IS, AS_IT_IS, n, n, n, 1.0, a, 0, n, b, 0, n, 0.0, c, 0, n,
                &mut queue, null_mut())
        };
        check(status).and(self.raw.finish())
    }

    pub(crate) fn result(&self) -> Result<Vec<f32>> {
        let mut c = vec![0f32; self.order * self.order];
        let (queue, bytes, to) = (self.raw.queue, size_of_val(&c[..]), c.as_mut_ptr().cast());
        // SAFETY: both sides have that size, and the call blocks.
        check(unsafe {
            let read = function!(self.raw.library, clEnqueueReadBuffer_t);
            read(queue, self.buffers[2], sys::CL_TRUE, 0, bytes, to, 0, null(), null_mut())
        })?;
        Ok(c)
    }
}
