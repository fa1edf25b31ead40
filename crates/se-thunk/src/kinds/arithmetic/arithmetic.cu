// One function of each pair of elements, whose types are known only at run time. mod.rs describes
// the job and gives the codes. Each element is widened to an integer of 64 bits, or to a double, in
// which the narrower floats' arithmetic rounds as their own does.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

// On a device without f64, mod.rs refuses that type, and the others are widened to a float.
#ifdef __SE_NO_F64__
#define double float
#endif

typedef unsigned long long word_t;

typedef struct {
    word_t len, op, from, to, a_step, b_step;
} Job;

enum { U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64 };
enum {
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, MINIMUM, MAXIMUM, EQUAL, NOT_EQUAL, LESS,
    LESS_EQUAL, GREATER, GREATER_EQUAL, AND, OR, NOT, CONVERT
};

__device__ word_t load_integer(const unsigned char* at, word_t type, word_t i) {
    if (type == U8) return at[i];
    if (type == I8) return (word_t)((const signed char*)at)[i];
    if (type == U16) return ((const unsigned short*)at)[i];
    if (type == I16) return (word_t)((const short*)at)[i];
    if (type == U32) return ((const unsigned*)at)[i];
    if (type == I32) return (word_t)((const int*)at)[i];
    return ((const word_t*)at)[i];
}

__device__ double load_float(const unsigned char* at, word_t type, word_t i) {
    if (type == F16) return __half2float(((const __half*)at)[i]);
    if (type == BF16) return __bfloat162float(((const __nv_bfloat16*)at)[i]);
    if (type == F32) return ((const float*)at)[i];
    return ((const double*)at)[i];
}

__device__ void store_integer(unsigned char* at, word_t type, word_t i, word_t x) {
    if (type <= I8) at[i] = (unsigned char)x;
    else if (type <= I16) ((unsigned short*)at)[i] = (unsigned short)x;
    else if (type <= I32) ((unsigned*)at)[i] = (unsigned)x;
    else ((word_t*)at)[i] = x;
}

__device__ void store_float(unsigned char* at, word_t type, word_t i, double x) {
    if (type == F16) ((__half*)at)[i] = __float2half((float)x);
    else if (type == BF16) ((__nv_bfloat16*)at)[i] = __float2bfloat16((float)x);
    else if (type == F32) ((float*)at)[i] = (float)x;
    else ((double*)at)[i] = x;
}

// Cuts towards 0, and clamps to an integer type.
__device__ word_t saturate(double x, word_t type) {
    int is_signed = (int)(type % 2), bits = (8 << (type / 2)) - is_signed;
    word_t most = ~(word_t)0 >> (64 - bits);
    double beyond = 2.0 * (double)(most / 2 + 1);
    if (x >= beyond) return most;
    if (x > 0) return (word_t)x;
    if (!is_signed || x != x) return 0;
    return x <= -beyond ? ~most : (word_t)(long long)x;
}

__device__ word_t passes(word_t op, int less, int equal, int greater, int a, int b) {
    if (op == EQUAL) return equal;
    if (op == NOT_EQUAL) return !equal;
    if (op == LESS) return less;
    if (op == LESS_EQUAL) return less || equal;
    if (op == GREATER) return greater;
    if (op == GREATER_EQUAL) return greater || equal;
    if (op == AND) return a && b;
    if (op == OR) return a || b;
    return !a;
}

__device__ double of_floats(word_t op, double a, double b) {
    if (op == ADD) return a + b;
    if (op == SUBTRACT) return a - b;
    if (op == MULTIPLY) return a * b;
    if (op == DIVIDE) return a / b;
    if (op == REMAINDER) return fmod(a, b);
    if (op == MINIMUM) return b < a || b != b ? b : a;
    if (op == MAXIMUM) return b > a || b != b ? b : a;
    if (op == CONVERT) return a;
    return (double)passes(op, a < b, a == b, a > b, a != 0, b != 0);
}

__device__ word_t of_integers(word_t op, int is_signed, word_t a, word_t b) {
    if (op == ADD) return a + b;
    if (op == SUBTRACT) return a - b;
    if (op == MULTIPLY) return a * b;
    if (op == DIVIDE || op == REMAINDER) {
        word_t quotient = 0;
        // The least number over -1 would trap.
        if (is_signed && b == ~(word_t)0) quotient = 0 - a;
        else if (b != 0) quotient = is_signed ? (word_t)((long long)a / (long long)b) : a / b;
        return op == DIVIDE ? quotient : a - quotient * b;
    }
    int less = is_signed ? (long long)a < (long long)b : a < b;
    if (op == MINIMUM) return less ? a : b;
    if (op == MAXIMUM) return less ? b : a;
    if (op == CONVERT) return a;
    return passes(op, less, a == b, !less && a != b, a != 0, b != 0);
}

extern "C" __global__ void arithmetic(Job job, const unsigned char* a, const unsigned char* b,
                                      unsigned char* result) {
    word_t step = (word_t)gridDim.x * blockDim.x;
    for (word_t i = (word_t)blockIdx.x * blockDim.x + threadIdx.x; i < job.len; i += step) {
        word_t at_a = i * job.a_step, at_b = i * job.b_step;
        if (job.from >= F16) {
            double x = of_floats(job.op, load_float(a, job.from, at_a), load_float(b, job.from, at_b));
            if (job.to >= F16) store_float(result, job.to, i, x);
            else store_integer(result, job.to, i, saturate(x, job.to));
        } else {
            int is_signed = (int)(job.from % 2);
            word_t x = of_integers(job.op, is_signed, load_integer(a, job.from, at_a),
                                   load_integer(b, job.from, at_b));
            if (job.to < F16) store_integer(result, job.to, i, x);
            else store_float(result, job.to, i, is_signed ? (double)(long long)x : (double)x);
        }
    }
}
