// Operations on each channel of a batch: pooling and batch norm.
// variant: DTYPE=2 OTHER_DTYPE=2
// variant: DTYPE=3 OTHER_DTYPE=3
// variant: DTYPE=4 OTHER_DTYPE=4

#include "reduce.cuh"

// Batch, channels, depth, height and width. Elements are numbered in the order of memory: with the
// channels fastest if they are `inside`.
typedef struct {
    index_t sizes[5], strides[5], inside;
} Tensor;

typedef struct {
    index_t at[5];
} Position;

__device__ inline Position position(Tensor t, index_t number) {
    Position p;
    if (t.inside) {
        p.at[1] = number % t.sizes[1];
        number /= t.sizes[1];
    }
#pragma unroll
    for (int axis = 4; axis >= 2; axis--) {
        p.at[axis] = number % t.sizes[axis];
        number /= t.sizes[axis];
    }
    if (!t.inside) {
        p.at[1] = number % t.sizes[1];
        number /= t.sizes[1];
    }
    p.at[0] = number;
    return p;
}

__device__ inline index_t number_of(Tensor t, Position p) {
    index_t space = t.sizes[2] * t.sizes[3] * t.sizes[4];
    index_t place = (p.at[2] * t.sizes[3] + p.at[3]) * t.sizes[4] + p.at[4];
    return t.inside ? (p.at[0] * space + place) * t.sizes[1] + p.at[1]
                    : (p.at[0] * t.sizes[1] + p.at[1]) * space + place;
}

__device__ inline index_t offset(Tensor t, Position p) {
    index_t sum = 0;
#pragma unroll
    for (int axis = 0; axis < 5; axis++) sum += p.at[axis] * t.strides[axis];
    return sum;
}

// The numbers of `pooling` in channels.rs.
enum { MAXIMUM, AVERAGE, AVERAGE_WITH_PADDING };

// `split` has a sum for each element of y, and a term for each tap.
typedef struct {
    index_t mode, inputs;
    Tensor x, y;
    index_t window[3], stride[3], padding[3];
    Split split;
} Pooling;

// The part of a window that lies within x. It has fewer than 2^32 elements.
typedef struct {
    Position first;
    unsigned sizes[3], count;
} Window;

__device__ inline Window window_of(Pooling p, Position output) {
    Window w = {output, {0, 0, 0}, 1};
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        index_t start = output.at[axis + 2] * p.stride[axis];
        index_t end = start + p.window[axis] - p.padding[axis];
        start = start > p.padding[axis] ? start - p.padding[axis] : 0;
        w.first.at[axis + 2] = start;
        w.sizes[axis] = (unsigned)((end < p.x.sizes[axis + 2] ? end : p.x.sizes[axis + 2]) - start);
        w.count *= w.sizes[axis];
    }
    return w;
}

__device__ inline Position tap_of(Window w, unsigned tap) {
    w.first.at[4] += tap % w.sizes[2];
    w.first.at[3] += tap / w.sizes[2] % w.sizes[1];
    w.first.at[2] += tap / w.sizes[2] / w.sizes[1];
    return w.first;
}

extern "C" __global__ void pool(Pooling p, const element* x, element* y, unsigned* unused) {
    __shared__ real shared[REDUCTION];
    int maximum = p.mode == MAXIMUM;
    FOR_TURNS(turn, p.split) {
        Share share = share_of(p.split, turn);
        Position output = position(p.y, share.sum);
        Window w = window_of(p, output);
        real value = maximum ? -INFINITY : 0;
        if (share.end) share.end = w.count;
        FOR_TERMS(tap, share)
            value = combine(value, widen(x[offset(p.x, tap_of(w, (unsigned)tap))]), maximum);
        value = reduce(shared, value, (unsigned)p.split.teams, maximum);
        if (!maximum) value /= p.mode == AVERAGE ? w.count : p.split.terms;
        if (share.leads) y[offset(p.y, output)] = narrow(value);
    }
}

#define POOL_BACKWARD Pooling p, const element *x, const element *dy, element *dx, unsigned *winners

// Finds the first largest tap of each window, or its first NaN.
extern "C" __global__ void pool_winners(POOL_BACKWARD) {
    FOR_EACH(number, p.split.sums) {
        Window w = window_of(p, position(p.y, number));
        real best = -INFINITY;
        unsigned winner = 0;
        for (unsigned tap = 0; tap < w.count && best == best; tap++) {
            real value = widen(x[offset(p.x, tap_of(w, tap))]);
            if (value <= best) continue;
            best = value;
            winner = tap;
        }
        winners[number] = winner;
    }
}

// Each element of dx gathers from the windows that hold it.
extern "C" __global__ void pool_backward(POOL_BACKWARD) {
    FOR_EACH(number, p.inputs) {
        Position own = position(p.x, number), o = own;
        index_t first[3], end[3];
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            index_t padded = own.at[axis + 2] + p.padding[axis], window = p.window[axis];
            first[axis] = padded < window ? 0 : (padded - window) / p.stride[axis] + 1;
            end[axis] = padded / p.stride[axis] + 1;
            if (end[axis] > p.y.sizes[axis + 2]) end[axis] = p.y.sizes[axis + 2];
        }
        real sum = 0;
        for (o.at[2] = first[0]; o.at[2] < end[0]; o.at[2]++)
            for (o.at[3] = first[1]; o.at[3] < end[1]; o.at[3]++)
                for (o.at[4] = first[2]; o.at[4] < end[2]; o.at[4]++) {
                    Window w = window_of(p, o);
                    index_t tap = 0;
#pragma unroll
                    for (int axis = 0; axis < 3; axis++)
                        tap = tap * w.sizes[axis] + own.at[axis + 2] - w.first.at[axis + 2];
                    real gradient = widen(dy[offset(p.y, o)]);
                    if (p.mode != MAXIMUM)
                        sum += gradient / (p.mode == AVERAGE ? w.count : p.split.terms);
                    else if (winners[number_of(p.y, o)] == tap)
                        sum += gradient;
                }
        dx[offset(p.x, own)] = narrow(sum);
    }
}

// `split` has a sum for each channel. The other dimensions follow by falling stride, and `inner`
// of a channel's elements lie within one step of the channels.
typedef struct {
    Split split;
    setting epsilon;
    index_t channel_stride, inner, rank, sizes[7], strides[7];
} Norm;

#define LOCATE(at, channel, number)                        \
    index_t at = (channel) * n.channel_stride;             \
    {                                                      \
        index_t rest = (number);                           \
        for (int axis = (int)n.rank - 1; axis > 0; axis--) { \
            at += rest % n.sizes[axis] * n.strides[axis];  \
            rest /= n.sizes[axis];                         \
        }                                                  \
        at += rest * n.strides[0];                         \
    }

// The channel and the offset of the element with this number in the order of memory. A thread
// reads only the element that it writes, so an output may be an input.
#define ELEMENT(channel, at, i)                      \
    index_t channel = i / n.inner % n.split.sums;    \
    LOCATE(at, channel, i / n.inner / n.split.sums * n.inner + i % n.inner)

// The workspace has three sets of slots.
#define SLOTS(set) (partial + (set) * n.split.sums * n.split.parts)

extern "C" __global__ void batch_norm_inference(Norm n, const element* x, const real* gamma,
                                                const real* beta, const real* mean,
                                                const real* variance, element* y, real* unused) {
    FOR_EACH(i, n.split.sums * n.split.terms) {
        ELEMENT(c, at, i)
        real scale = gamma[c] / MATH(sqrt)(variance[c] + real_of(n.epsilon));
        y[at] = narrow((widen(x[at]) - mean[c]) * scale + beta[c]);
    }
}

#define TRAINING                                                                               \
    Norm n, const element *x, const real *gamma, const real *beta, element *y, real *mean,     \
        real *inv_std, real *partial

// Two sums for each part of each channel, into `first_set` and the last set. Their terms may use
// an element's offset `at`, and its `deviation` from `centre`.
#define PARTIAL_SUMS(centre, first_term, second_term, first_set)              \
    __shared__ real shared[REDUCTION];                                        \
    FOR_TURNS(turn, n.split) {                                                \
        Share share = share_of(n.split, turn);                                \
        real middle = (centre);                                               \
        Sum first = {0, 0}, second = {0, 0};                                  \
        FOR_TERMS(term, share) {                                              \
            LOCATE(at, share.sum, term)                                       \
            real deviation = widen(x[at]) - middle;                           \
            first = add(first, first_term);                                   \
            second = add(second, second_term);                                \
        }                                                                     \
        first.sum = team_sum(shared, first.sum, (unsigned)n.split.teams);     \
        second.sum = team_sum(shared, second.sum, (unsigned)n.split.teams);   \
        if (share.leads) SLOTS(first_set)[share.slot] = first.sum;            \
        if (share.leads) SLOTS(2)[share.slot] = second.sum;                   \
    }

#define AVERAGE_OF(set, channel) (gathered(n.split, SLOTS(set), channel) / n.split.terms)

// The deviations from this rough mean are small, and their own mean corrects it.
extern "C" __global__ void batch_norm_rough_mean(TRAINING) { PARTIAL_SUMS(0, deviation, 0, 0) }

extern "C" __global__ void batch_norm_deviations(TRAINING) {
    PARTIAL_SUMS(AVERAGE_OF(0, share.sum), deviation, deviation * deviation, 1)
}

extern "C" __global__ void batch_norm_statistics(TRAINING) {
    FOR_EACH(c, n.split.sums) {
        real correction = AVERAGE_OF(1, c), variance = AVERAGE_OF(2, c) - correction * correction;
        mean[c] = AVERAGE_OF(0, c) + correction;
        inv_std[c] = 1 / MATH(sqrt)((variance < 0 ? 0 : variance) + real_of(n.epsilon));
    }
}

extern "C" __global__ void batch_norm_training(TRAINING) {
    FOR_EACH(i, n.split.sums * n.split.terms) {
        ELEMENT(c, at, i)
        y[at] = narrow((widen(x[at]) - mean[c]) * (gamma[c] * inv_std[c]) + beta[c]);
    }
}

#define BACKWARD                                                                                \
    Norm n, const element *x, const real *gamma, const real *mean, const real *inv_std,         \
        const element *dy, element *dx, real *dgamma, real *dbeta, real *partial

extern "C" __global__ void batch_norm_products(BACKWARD) {
    PARTIAL_SUMS(mean[share.sum], widen(dy[at]), widen(dy[at]) * deviation, 1)
}

extern "C" __global__ void batch_norm_gradients(BACKWARD) {
    FOR_EACH(c, n.split.sums) {
        dbeta[c] = gathered(n.split, SLOTS(1), c);
        dgamma[c] = gathered(n.split, SLOTS(2), c) * inv_std[c];
    }
}

extern "C" __global__ void batch_norm_backward(BACKWARD) {
    FOR_EACH(i, n.split.sums * n.split.terms) {
        ELEMENT(c, at, i)
        real normal = (widen(x[at]) - mean[c]) * inv_std[c];
        real shared_part = (dbeta[c] + normal * dgamma[c]) / n.split.terms;
        dx[at] = narrow(gamma[c] * inv_std[c] * (widen(dy[at]) - shared_part));
    }
}
