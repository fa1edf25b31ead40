// Kernels whose barriers become loops on the host, with each way of keeping a variable.
typedef long long wide;

extern "C" __global__ void tree_sum(int* out, int n) {
    __shared__ int part[128];
    const int thread = threadIdx.x, first = blockIdx.x * blockDim.x;
    part[thread] = first + thread < n ? first + thread : 0;
    __syncthreads();
#pragma unroll
    for (unsigned step = blockDim.x / 2; step > 0; step >>= 1) {
        if (thread < step) part[thread] += part[thread + step];
        __syncthreads();
    }
    if (thread == 0) out[blockIdx.x] = part[0];
}

// Each turn passes every value to the next thread, which keeps a sum and the last two.
template <typename T, int TURNS> __global__ void ring(T* out, int start) {
    extern __shared__ int passed[];
    const int KEPT = 2;
    int threads = blockDim.x * blockDim.y * blockDim.z,
        thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    T last[KEPT] = {0, 0}, sum = 0, *newest = last + 1;
    out += (wide)3 * (blockIdx.x * threads + thread);
    start += thread;
    for (int turn = 0; turn < TURNS; ++turn) {
        int before = (thread + threads - 1) % threads;
        passed[thread] = start;
        __syncthreads();
        start = passed[before];
        if (turn % 2) __syncthreads();
        else {
            int same = start;
            __syncthreads();
            start = same;
        }
        last[0] = last[1], *newest = start, sum += start;
    }
    out[0] = last[0], out[1] = last[1], out[2] = sum;
}

template __global__ void ring<int, 5>(int*, int);

// Thread t returns in turn t, and nobody divides once all have gone.
extern "C" __global__ void leaving(int* out, int n) {
    if (n == 0) return;
    int turns = 12 / n;
    for (int turn = 0; turn < turns; ++turn) {
        if (threadIdx.x == turn) return;
        __syncthreads();
        out[threadIdx.x] += 1;
    }
}

extern "C" __global__ void trapping(int* out, int n) {
    int thread = threadIdx.x,
        mine = out[thread];
    __syncthreads();
    if (thread + mine == n) __trap();
}
