//! Compiles a kernel for an element type that is chosen at run time, to transpose any matrix.

use stream_executor::prelude::*;

const SOURCE: &str = "
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void transpose(T* y, const T* x, unsigned rows, unsigned columns) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * columns) y[i] = x[i % rows * columns + i / rows];
}";

/// The memory is bytes, and `dtype` tells what they hold.
fn transpose(stream: &Stream, dtype: DType, x: &Buffer<u8>, rows: u32) -> Result<Buffer<u8>> {
    let len = u32::try_from(x.len() / dtype.size()).map_err(|_| Error::invalid("x is too long"))?;
    let columns = len.checked_div(rows).unwrap_or(0);

    // A macro works on OpenCL too, which has no templates. Each type is compiled once; a framework
    // would also keep the `Kernel`, to save looking it up.
    let image = Image::source(SOURCE).with_define("T", dtype.c_name());
    let kernel = stream.executor().load_kernel(&KernelSpec::new("transpose", image))?;

    let mut y = stream.alloc::<u8>(x.len())?;
    let mut args = Args::new();
    args.write(&mut y).read(x).value(rows).value(columns);
    // SAFETY: x and y hold at least rows × columns elements, and each thread writes its own.
    unsafe { stream.launch(&kernel, LaunchConfig::for_elements(len as usize, 256), &args)? };
    Ok(y)
}

pub(crate) fn main() -> Result<()> {
    let stream = stream_executor::open("auto")?.stream()?;
    let tokens = stream.upload(&[1i64, 2, 3, 4, 5, 6])?.into_bytes();
    let transposed =
        stream.download(&transpose(&stream, DType::I64, &tokens, 2)?.cast::<i64>()?)?;
    println!("{transposed:?}");
    assert_eq!(transposed, [1, 4, 2, 5, 3, 6]);
    Ok(())
}
