// Kernels with a planted bug each, and right ones that look like them.
#define KERNEL(name) extern "C" __global__ void name(int* out, const int* in, int n)
#define T threadIdx.x

KERNEL(read_at) { out[blockIdx.x * 64 + T] = in[T == 5 && blockIdx.x == 1 ? n : 0]; }
KERNEL(write_at) { if (T == 5) out[n] = 1; }
KERNEL(read_wide) { if (T == 0) *(int4*)out = *(const int4*)(in + n); }
KERNEL(copy_bytes) { if (T == 0) memcpy(out, in, n); }
KERNEL(write_input) { if (T == 0) ((int*)in)[n] = 3; }

__shared__ int outer[64];
KERNEL(shared_at) {
    __shared__ int first[64];
    __shared__ int second[64];
    first[T] = second[T] = outer[T] = 1;
    __syncthreads();
    out[T] = first[T] + second[(int)T + n] + outer[T];
}
extern __shared__ int everywhere[];
KERNEL(dynamic_at) {
    extern __shared__ int dynamic[];
    dynamic[T + n] = 1;
    if (n == 0 && blockIdx.x == 0) out[T] = everywhere[T];
}
KERNEL(unwritten_shared) {
    __shared__ int values[64];
    if (blockIdx.x == 0) values[T] = 1;
    else out[T] = values[T];
}

KERNEL(early_return) {
    if (T >= n) return;
    __syncthreads();  // one
}
KERNEL(late_return) {
    if (T >= n) __syncthreads();  // two
}
KERNEL(two_barriers) {
    if (T < n) __syncthreads();  // three
    else __syncthreads_or(1);
}

// With `n`, each has the barrier that it needs.
KERNEL(neighbour) {
    __shared__ int values[64];
    values[T] = T;
    if (n) __syncthreads();
    out[T] = values[(T + 63) % 64];
}
KERNEL(lockstep) {
    volatile __shared__ int values[64];
    values[T] = __shfl_xor_sync(0xffffffffu, T, 1);
    if (n) __syncwarp();
    out[T] = values[T ^ 1];
}
KERNEL(across_warps) {
    outer[T] = T;
    if (n) __syncthreads();
    else __syncwarp();
    out[T] = outer[T ^ 32];
}
KERNEL(histogram) {
    __shared__ int bins[2];
    if (T < 2) bins[T] = 0;
    __syncthreads();
    atomicAdd(&bins[T % 2], 1);
    if (n) __syncthreads();
    out[T] = bins[1 - T % 2];
}
KERNEL(sum) { if (n) atomicAdd(out + 2, 1); else out[2] += 1; }
KERNEL(each_block) { if (T == 0) out[n ? blockIdx.x : 0] = blockIdx.x + 1; }

// All of these are right.
KERNEL(same_value) { out[0] = 7; out[1] = out[0]; }
KERNEL(single_bytes) { ((unsigned char*)out)[blockIdx.x * 64 + T] = 1; }
KERNEL(peek) {
    int value = (T * 37 + blockIdx.x) % 100;
    if (value > out[0]) atomicMax(out, value);
    atomicAdd((float*)out + 1, 0.5f);
}
__device__ unsigned finished;
KERNEL(last_block) {
    __shared__ bool is_last;
    if (T == 0) {
        out[1 + blockIdx.x] = 10 + blockIdx.x;
        __threadfence();
        is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && T == 0) out[0] = out[1] + out[2];
}
KERNEL(locked) {
    if (T) return;
    while (atomicCAS(out + 1, 0, 1)) {}
    out[0] += 3;
    atomicExch(out + 1, 0);
}
KERNEL(own_heap) {
    int* own = (int*)malloc(8);
    own[1] = 4;
    out[blockIdx.x * 64 + T] = own[1];
    free(own);
}
