// Operations on rows: layer norm, softmax and attention. Every block has THREADS threads.
// variant: DTYPE=2 OTHER_DTYPE=2
// variant: DTYPE=3 OTHER_DTYPE=3
// variant: DTYPE=4 OTHER_DTYPE=4

#include "reduce.cuh"

// The mean of a row is `rough + correction`: the deviations from a rough mean are small, and their
// own mean corrects it.
typedef struct {
    real rough, correction, scale;
} Moments;

__device__ Moments moments(real* shared, const element* x, index_t columns, real epsilon) {
    Moments m;
    real sum = 0, squares = 0;
    for (index_t i = threadIdx.x; i < columns; i += THREADS) sum += widen(x[i]);
    m.rough = team_sum(shared, sum, 1) / columns;
    sum = 0;
    for (index_t i = threadIdx.x; i < columns; i += THREADS) {
        real deviation = widen(x[i]) - m.rough;
        sum += deviation;
        squares += deviation * deviation;
    }
    m.correction = team_sum(shared, sum, 1) / columns;
    real variance = team_sum(shared, squares, 1) / columns - m.correction * m.correction;
    m.scale = 1 / MATH(sqrt)((variance < 0 ? 0 : variance) + epsilon);
    return m;
}

__device__ inline real normalized(Moments m, element x) {
    return (widen(x) - m.rough - m.correction) * m.scale;
}

typedef struct {
    index_t rows, columns;
    setting epsilon;
    // A sum for each column.
    Split split;
} Norm;

// A block for each row. A thread writes only elements that it alone reads, so y may be x.
extern "C" __global__ void layer_norm(Norm n, const element* x, const element* gamma,
                                      const element* beta, element* y, real* unused) {
    __shared__ real shared[REDUCTION];
    for (index_t row = blockIdx.x; row < n.rows; row += gridDim.x) {
        index_t start = row * n.columns;
        Moments m = moments(shared, x + start, n.columns, real_of(n.epsilon));
        for (index_t i = threadIdx.x; i < n.columns; i += THREADS) {
            real value = normalized(m, x[start + i]);
            y[start + i] = narrow(gamma ? value * widen(gamma[i]) + widen(beta[i]) : value);
        }
    }
}

// The steps of the backward pass take the same operands. The first three are for dgamma and dbeta,
// and come before dx, which may be dy. `saved` has each row's moments, then two sets of slots.
#define NORM_BACKWARD                                                                              \
    Norm n, const element *x, const element *gamma, const element *dy, element *dx,                \
        element *dgamma, element *dbeta, real *saved

extern "C" __global__ void layer_norm_moments(NORM_BACKWARD) {
    __shared__ real shared[REDUCTION];
    for (index_t row = blockIdx.x; row < n.rows; row += gridDim.x) {
        Moments m = moments(shared, x + row * n.columns, n.columns, real_of(n.epsilon));
        if (threadIdx.x == 0) ((Moments*)saved)[row] = m;
    }
}

#define SLOTS(set) (saved + 3 * n.rows + (set) * n.split.sums * n.split.parts)

extern "C" __global__ void layer_norm_products(NORM_BACKWARD) {
    __shared__ real shared[REDUCTION];
    FOR_TURNS(turn, n.split) {
        Share share = share_of(n.split, turn);
        Sum weighted = {0, 0}, plain = {0, 0};
        FOR_TERMS(row, share) {
            index_t at = row * n.columns + share.sum;
            weighted = add(weighted, widen(dy[at]) * normalized(((Moments*)saved)[row], x[at]));
            plain = add(plain, widen(dy[at]));
        }
        weighted.sum = team_sum(shared, weighted.sum, (unsigned)n.split.teams);
        plain.sum = team_sum(shared, plain.sum, (unsigned)n.split.teams);
        if (share.leads) SLOTS(0)[share.slot] = weighted.sum;
        if (share.leads) SLOTS(1)[share.slot] = plain.sum;
    }
}

extern "C" __global__ void layer_norm_gradients(NORM_BACKWARD) {
    FOR_EACH(column, n.columns) {
        dgamma[column] = narrow(gathered(n.split, SLOTS(0), column));
        dbeta[column] = narrow(gathered(n.split, SLOTS(1), column));
    }
}

extern "C" __global__ void layer_norm_backward(NORM_BACKWARD) {
    __shared__ real shared[REDUCTION];
    for (index_t row = blockIdx.x; row < n.rows; row += gridDim.x) {
        index_t start = row * n.columns;
        Moments m = saved ? ((Moments*)saved)[row]
                          : moments(shared, x + start, n.columns, real_of(n.epsilon));
        real plain = 0, weighted = 0;
        for (index_t i = threadIdx.x; i < n.columns; i += THREADS) {
            real g = widen(dy[start + i]) * (gamma ? widen(gamma[i]) : 1);
            plain += g;
            weighted += g * normalized(m, x[start + i]);
        }
        plain = team_sum(shared, plain, 1) / n.columns;
        weighted = team_sum(shared, weighted, 1) / n.columns;
        for (index_t i = threadIdx.x; i < n.columns; i += THREADS) {
            real g = widen(dy[start + i]) * (gamma ? widen(gamma[i]) : 1);
            dx[start + i] = narrow((g - plain - normalized(m, x[start + i]) * weighted) * m.scale);
        }
    }
}

// A sum for each line of elements, which are `inner` apart. It is in one part.
typedef struct {
    Split split;
    index_t inner, logarithm;
} Softmax;

// Loops over the offsets of a thread's share of its line.
#define FOR_LINE(at, share)                                                              \
    for (index_t start = share.sum / s.inner * s.split.terms * s.inner + share.sum % s.inner, \
                 at = start + share.first * s.inner;                                     \
         at < start + share.end * s.inner; at += share.step * s.inner)

// A thread writes only elements that it alone reads, so y may be x.
extern "C" __global__ void softmax(Softmax s, const element* x, element* y, real* unused) {
    __shared__ real shared[REDUCTION];
    FOR_TURNS(turn, s.split) {
        Share share = share_of(s.split, turn);
        real top = -INFINITY, sum = 0;
        FOR_LINE(at, share) top = MATH(fmax)(top, widen(x[at]));
        top = reduce(shared, top, (unsigned)s.split.teams, 1);
        FOR_LINE(at, share) sum += MATH(exp)(widen(x[at]) - top);
        sum = team_sum(shared, sum, (unsigned)s.split.teams);
        real offset = MATH(log)(sum);
        FOR_LINE(at, share) {
            real shifted = widen(x[at]) - top;
            y[at] = narrow(s.logarithm ? shifted - offset : MATH(exp)(shifted) / sum);
        }
    }
}

extern "C" __global__ void softmax_backward(Softmax s, const element* y, const element* dy,
                                            element* dx, real* unused) {
    __shared__ real shared[REDUCTION];
    FOR_TURNS(turn, s.split) {
        Share share = share_of(s.split, turn);
        real sum = 0;
        FOR_LINE(at, share) sum += widen(dy[at]) * (s.logarithm ? 1 : widen(y[at]));
        sum = team_sum(shared, sum, (unsigned)s.split.teams);
        FOR_LINE(at, share) {
            real result = widen(y[at]), g = widen(dy[at]);
            dx[at] = narrow(s.logarithm ? g - MATH(exp)(result) * sum : result * (g - sum));
        }
    }
}

typedef struct {
    index_t batch, head, position;
} Strides;

typedef struct {
    index_t batch, heads, kv_heads, q_len, kv_len, head_dim;
    Strides q, k, v, out;
} Shape;

typedef struct {
    index_t batch, head, query, key;
} MaskStrides;

#define KEYS 64
#define LANES 16

// A block for each THREADS elements of each query's result. It goes through the keys KEYS at a time
// and never stores the scores: a thread's running sum is scaled down when a later key raises the
// top score.
extern "C" __global__ void attention(Shape s, setting scale, unsigned causal, const element* q,
                                     const element* k, const element* v, element* out,
                                     MaskStrides m, const element* mask, const int* lengths) {
    __shared__ real partial[KEYS * (LANES + 1)];
    __shared__ real scores[KEYS];
    __shared__ real weights[KEYS];
    unsigned lane = threadIdx.x % LANES;
    index_t parts = (s.head_dim + THREADS - 1) / THREADS;
    for (index_t piece = blockIdx.x; piece < s.batch * s.heads * s.q_len * parts;
         piece += gridDim.x) {
        index_t own = piece % parts * THREADS + threadIdx.x, number = piece / parts;
        index_t position = number % s.q_len, head = number / s.q_len % s.heads;
        index_t batch = number / s.q_len / s.heads, kv_head = head / (s.heads / s.kv_heads);
        const element* query = q + batch * s.q.batch + head * s.q.head + position * s.q.position;
        const element* keys = k + batch * s.k.batch + kv_head * s.k.head;
        const element* values = v + batch * s.v.batch + kv_head * s.v.head;
        index_t mask_row = batch * m.batch + head * m.head + position * m.query;
        index_t visible = s.kv_len, later = causal ? s.q_len - 1 - position : 0;
        if (lengths) {
            index_t given = lengths[batch] < 0 ? 0 : (index_t)lengths[batch];
            visible = given < visible ? given : visible;
        }
        visible = visible > later ? visible - later : 0;
        real top = -INFINITY, total = 0, sum = 0;
        for (index_t first = 0; first < visible; first += KEYS) {
            unsigned count = visible - first < KEYS ? (unsigned)(visible - first) : KEYS;
            // LANES neighbouring threads read one key together.
            for (unsigned j = threadIdx.x / LANES; j < count; j += THREADS / LANES) {
                real dot = 0;
                for (index_t d = lane; d < s.head_dim; d += LANES)
                    dot += widen(query[d]) * widen(keys[(first + j) * s.k.position + d]);
                partial[j * (LANES + 1) + lane] = dot;
            }
            __syncthreads();
            if (threadIdx.x < count) {
                real dot = 0;
                for (unsigned i = 0; i < LANES; i++) dot += partial[threadIdx.x * (LANES + 1) + i];
                real term = mask ? widen(mask[mask_row + (first + threadIdx.x) * m.key]) : 0;
                scores[threadIdx.x] = dot * real_of(scale) + term;
            }
            __syncthreads();
            real before = top;
            for (unsigned j = 0; j < count; j++) top = MATH(fmax)(top, scores[j]);
            // While every score is minus infinity, so is the top, and their difference is NaN.
            real shift = top == -INFINITY ? 0 : top;
            if (threadIdx.x < count) weights[threadIdx.x] = MATH(exp)(scores[threadIdx.x] - shift);
            __syncthreads();
            if (own >= s.head_dim) continue;
            real fade = MATH(exp)(before - shift);
            total *= fade;
            sum *= fade;
            for (unsigned j = 0; j < count; j++) {
                total += weights[j];
                sum += weights[j] * widen(values[(first + j) * s.v.position + own]);
            }
        }
        index_t at = batch * s.out.batch + head * s.out.head + position * s.out.position + own;
        if (own < s.head_dim) out[at] = narrow(total == 0 ? 0 : sum / total);
    }
}
