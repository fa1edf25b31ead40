//! Sums an array with a CUDA C kernel that reduces in shared memory. Every device compiles the same
//! source, the host too.

use stream_executor::prelude::*;

const THREADS: u32 = 256;

const SOURCE: &str = "
__global__ void sum(unsigned* total, const unsigned* x, unsigned n) {
    extern __shared__ unsigned part[];
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) part[t] += part[t + step];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, part[0]);
}";

pub(crate) fn main() -> Result<()> {
    let executor = stream_executor::open("auto")?;
    let stream = executor.stream()?;
    // The first run compiles it, and later ones find it in the cache on disk.
    let kernel = executor.load_kernel(&KernelSpec::source("sum", SOURCE))?;

    let n = 1000u32;
    let x = stream.upload(&Vec::from_iter(1..=n))?;
    let mut total = stream.alloc::<u32>(1)?; // new memory reads as zero

    let config = LaunchConfig::for_elements(x.len(), THREADS).with_shared_memory(4 * THREADS);
    // SAFETY: x has n elements, `part` has a word for each thread, barriers separate the steps, and
    // the total is changed atomically. The launch checks the arguments against the source.
    unsafe { stream.launch(&kernel, config, Args::new().write(&mut total).read(&x).value(n))? };

    let total = stream.download(&total)?[0];
    println!("1 + 2 + … + {n} = {total}");
    assert_eq!(total, n * (n + 1) / 2);
    Ok(())
}
