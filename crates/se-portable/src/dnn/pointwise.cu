// Functions of single elements, and their sums. DTYPE is the type of the arithmetic, f32 or f64.
// The types in memory are arguments: the branch is uniform, and spares a compilation for each pair.
// variant: DTYPE=2 OTHER_DTYPE=2

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "activation.cuh"
#include "reduce.cuh"

// The numbers of `code` in pointwise.rs.
enum { SCALE, ACTIVATION, ACTIVATION_BACKWARD, EPILOGUE, BINARY, BACKWARD_A, BACKWARD_B };
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM };

// The strides of a, b, c and the output, or an offset in each.
typedef struct {
    index_t a, b, c, out;
} Offsets;

typedef struct {
    index_t size;
    Offsets strides;
} Axis;

// The first `kept` axes are the output's, and the rest up to `rank` are summed over.
typedef struct {
    index_t op, binary, in_type, out_type, kept, rank;
    Activation activation;
    Split split;
    Axis axes[8];
} Problem;

#define OPERANDS                                                                             \
    Problem p, const void *a, const void *b, const void *c, void *out, real *partial, setting s, \
        setting t

__device__ inline real load(index_t type, const void* from, index_t at) {
    if (!from) return 0;
    if (type == DTYPE_F16) return __half2float(((const __half*)from)[at]);
    if (type == DTYPE_BF16) return __bfloat162float(((const __nv_bfloat16*)from)[at]);
#if IS_DOUBLE
    if (type == DTYPE_F64) return ((const double*)from)[at];
#endif
    return ((const float*)from)[at];
}

__device__ inline void store(index_t type, void* to, index_t at, real value) {
    if (type == DTYPE_F16) ((__half*)to)[at] = __float2half((float)value);
    if (type == DTYPE_BF16) ((__nv_bfloat16*)to)[at] = __float2bfloat16((float)value);
    if (type == DTYPE_F32) ((float*)to)[at] = (float)value;
#if IS_DOUBLE
    if (type == DTYPE_F64) ((double*)to)[at] = value;
#endif
}

__device__ inline Offsets stepped(Offsets at, Offsets by, index_t steps) {
    Offsets next = {at.a + steps * by.a, at.b + steps * by.b, at.c + steps * by.c,
                    at.out + steps * by.out};
    return next;
}

// Moves `at` to the element with this number in the axes from `first` up to `end`. The outermost
// needs no division, so dense operands need none at all.
#define ADVANCE(at, number, first, end)                                      \
    do {                                                                     \
        index_t rest = (number);                                             \
        for (int axis = (int)(end) - 1; axis > (int)(first); axis--) {       \
            at = stepped(at, p.axes[axis].strides, rest % p.axes[axis].size); \
            rest /= p.axes[axis].size;                                       \
        }                                                                    \
        if ((end) > (first)) at = stepped(at, p.axes[first].strides, rest);  \
    } while (0)

__device__ inline real binary(int op, real u, real v) {
    switch (op) {
        case ADD: return u + v;
        case SUBTRACT: return u - v;
        case MULTIPLY: return u * v;
        case DIVIDE: return u / v;
        case MINIMUM: return u < v || u != u ? u : v;
        default: return u > v || u != u ? u : v;
    }
}

// `dy` times the derivative of op(u, v) by u, or else by v.
__device__ inline real gradient(int op, int by_u, real u, real v, real dy) {
    real own = by_u ? u : v, other = by_u ? v : u;
    if (op == MULTIPLY) return dy * other;
    if (op == DIVIDE) return by_u ? dy / v : -dy * (u / v / v);
    if (op == MINIMUM ? own > other : own < other) return 0;
    return own == other ? dy / 2 : dy;
}

__device__ inline real apply(int op, int kind, Activation f, real s, real t, real a, real b, real c) {
    switch (op) {
        case SCALE: return s * a;
        case ACTIVATION: return activate(f, a);
        case ACTIVATION_BACKWARD: return derivative(f, a) * b;
        case EPILOGUE: return activate(f, s * a + t * b + c);
        case BINARY: return binary(kind, s * a, t * b);
        case BACKWARD_A: return s * gradient(kind, 1, s * a, t * b, c);
        default: return t * gradient(kind, 0, s * a, t * b, c);
    }
}

#define VALUE(at)                                                                               \
    apply((int)p.op, (int)p.binary, p.activation, real_of(s), real_of(t), load(p.in_type, a, at.a), \
          load(p.in_type, b, at.b), load(p.in_type, c, at.c))

// A thread reads only the element that it writes, so the output may be an input.
extern "C" __global__ void pointwise(OPERANDS) {
    FOR_EACH(i, p.split.sums) {
        Offsets at = {0, 0, 0, 0};
        ADVANCE(at, i, 0, p.kept);
        store(p.out_type, out, at.out, VALUE(at));
    }
}

#define TILE 32

// Scales an input that is dense along the last axis but one into an output that is dense along the
// last. A tile goes through shared memory, so that both sides are coalesced.
extern "C" __global__ void transpose(OPERANDS) {
    __shared__ real tile[TILE][TILE + 1];
    Axis tall = p.axes[p.kept - 2], wide = p.axes[p.kept - 1];
    index_t down = (tall.size + TILE - 1) / TILE, across = (wide.size + TILE - 1) / TILE;
    index_t tiles = p.split.sums / tall.size / wide.size * down * across;
    unsigned lane = threadIdx.x % TILE;
    for (index_t piece = blockIdx.x; piece < tiles; piece += gridDim.x) {
        index_t column = piece % across * TILE, row = piece / across % down * TILE;
        Offsets at = {0, 0, 0, 0};
        ADVANCE(at, piece / across / down, 0, p.kept - 2);
        at = stepped(stepped(at, tall.strides, row), wide.strides, column);
        for (unsigned j = threadIdx.x / TILE; j < TILE; j += THREADS / TILE)
            if (row + lane < tall.size && column + j < wide.size)
                tile[j][lane] = load(p.in_type, a, at.a + lane * tall.strides.a + j * wide.strides.a);
        __syncthreads();
        for (unsigned i = threadIdx.x / TILE; i < TILE; i += THREADS / TILE)
            if (row + i < tall.size && column + lane < wide.size)
                store(p.out_type, out, at.out + i * tall.strides.out + lane * wide.strides.out,
                      real_of(s) * tile[lane][i]);
        __syncthreads();
    }
}

// Writes the output, or with several parts their results.
extern "C" __global__ void sum(OPERANDS) {
    __shared__ real shared[REDUCTION];
    FOR_TURNS(turn, p.split) {
        Share share = share_of(p.split, turn);
        Offsets start = {0, 0, 0, 0};
        ADVANCE(start, share.sum, 0, p.kept);
        Sum own = {0, 0};
        FOR_TERMS(term, share) {
            Offsets at = start;
            ADVANCE(at, term, p.kept, p.rank);
            own = add(own, VALUE(at));
        }
        real total = team_sum(shared, own.sum, (unsigned)p.split.teams);
        if (share.leads && partial) partial[share.slot] = total;
        if (share.leads && !partial) store(p.out_type, out, start.out, total);
    }
}

extern "C" __global__ void sum_parts(OPERANDS) {
    FOR_EACH(i, p.split.sums) {
        Offsets at = {0, 0, 0, 0};
        ADVANCE(at, i, 0, p.kept);
        store(p.out_type, out, at.out, gathered(p.split, partial, i));
    }
}
