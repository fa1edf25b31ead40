// What the translation to OpenCL C must rewrite. Each kernel writes an `int` for each of 64 threads.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

#define OWN (out[threadIdx.x])

// Names that OpenCL C has for itself, and types that it has otherwise.
struct Pair {
    int local, global;
};
enum Sign { MINUS = -1 };
const int constant = 3;
__device__ int select(Pair half) { return half.local - half.global; }
__device__ int dot(int a) { return a; }
__device__ int dot(int a, int b) { return a * b; }

extern "C" __global__ void __launch_bounds__(64) kernel(int out[]) {
    Pair pair = {(int)threadIdx.x, constant};
    Sign sign = MINUS;
    unsigned long long wide = ~0ull;
    int sum = 0;
#pragma unroll
    for (int i = 0; i < constant; i++) sum += -sign;
    OWN = select(pair) + dot(sum) + dot(sizeof(wide), sizeof(float3)) + (int)((wide + 2) >> 1) +
          min(threadIdx.x, 5) + (int)fmaxf(abs(-2), 1) + (int)pow(2.0f, 3) + (abs(-1) - 2 < 0);
}

// Shared memory in a function, in an inner block, at file scope, and as a pointer.
__shared__ int outer[64];
extern __shared__ __align__(16) int dynamic[];

__device__ int mirrored(int value) {
    __shared__ int staged[64], unused;
    staged[threadIdx.x] = value;
    __syncthreads();
    return staged[63 - threadIdx.x];
}
__device__ int from_either(const int* place) { return place[threadIdx.x ^ 1]; }
__device__ int indirectly() { return mirrored(outer[threadIdx.x]) + from_either(dynamic); }

extern "C" __global__ void shared(int* out) {
    __shared__ int* chosen;
    outer[threadIdx.x] = threadIdx.x, dynamic[threadIdx.x] = 100 * threadIdx.x, OWN = 7;
    if (threadIdx.x == 0) chosen = out;
    __syncthreads();
    int sum = from_either(chosen);
    {
        __shared__ int inner[64];
        int outer = 2;
        inner[threadIdx.x] = outer * threadIdx.x;
        __syncthreads();
        sum += from_either(inner);
    }
    OWN = sum + indirectly();
}

__device__ float warp_sum(float x) {
    for (int by = warpSize / 2; by > 0; by /= 2) x += __shfl_xor_sync(~0u, x, by);
    return x;
}

extern "C" __global__ void warps(int* out) {
    int own = threadIdx.x;
    OWN = (int)warp_sum(own) + 3 * __shfl_down_sync(~0u, own, 3, 8) + 5 * __shfl_up_sync(~0u, own, 2) +
          7 * (int)(__shfl_sync(~0u, (int64_t)own << 33, 5, 16) >> 33) +
          __popc(__ballot_sync(~0u, own % 5 == 0)) + __all_sync(~0u, own < 40) +
          2 * __any_sync(~0u, own == 40) + __syncthreads_count(own % 2);
}

__device__ unsigned long long total;
__constant__ int factors[] = {2, 3};
__device__ int factor(int index) { return factors[index % 2]; }

extern "C" __global__ void atomics(int* out) {
    __shared__ float sum;
    __shared__ int most;
    if (threadIdx.x == 0) sum = 0, most = -1;
    __syncthreads();
    atomicAdd(&sum, 0.5f * threadIdx.x);
    atomicMax(&most, (int)threadIdx.x * factor(threadIdx.x));
    atomicAdd(&total, 1ull << 32);
    __syncthreads();
    OWN = (int)sum + most + (int)(total >> 32);
}

extern "C" __global__ void halves(int* out) {
    float x = 1 + threadIdx.x / 2048.0f + threadIdx.x / 512.0f;
    half sum = __hadd(__float2half(x), __float2half(0.25f));
    OWN = __half_as_ushort(sum) << 16 | __bfloat16_as_ushort(__float2bfloat16(x));
}

typedef struct {
    char first;
    short last[3];
} Odd;

extern "C" __global__ void values(int* __restrict__ out, bool flag, size_t count, Odd odd, float) {
    out += threadIdx.x;
    *out = flag + (int)(count >> 32) + odd.first + odd.last[2];
}

// The first kernel stores an address, and the second follows it.
extern "C" __global__ void note(const int** table, const int* entry) { *table = entry; }
extern "C" __global__ void follow(int* out, const int* const* table) { OWN = (*table)[threadIdx.x]; }
