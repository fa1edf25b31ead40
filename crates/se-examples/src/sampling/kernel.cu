// The portable form of the kernel that chooses a token. kernel.rs has the Rust form, and documents it.

// A device without f64 can't make a draw, so it gets here only at a temperature of zero.
#ifdef __SE_NO_F64__
#define double float
#endif

#define PARTS 256

// Whether the logit a at index i is preferred to b at j: NaN first, then the greater, then the earlier.
__device__ static bool is_preferred(float a, unsigned i, float b, unsigned j) {
    return b == b && (a != a || a > b || (a == b && i < j));
}

extern "C" __global__ void choose(unsigned* token, float* greatest, const float* logits,
                                  const double* draw, unsigned count, float temperature) {
    __shared__ float maxima[PARTS];
    __shared__ unsigned places[PARTS];
    __shared__ double sums[PARTS];
    unsigned thread = threadIdx.x, place = 0;
    float top = logits[0];
    for (unsigned i = thread; i < count; i += PARTS) {
        if (is_preferred(logits[i], i, top, place)) {
            top = logits[i];
            place = i;
        }
    }
    maxima[thread] = top;
    places[thread] = place;
    __syncthreads();
    for (unsigned span = PARTS / 2; span > 0; span /= 2) {
        unsigned other = thread + span;
        if (thread < span && is_preferred(maxima[other], places[other], maxima[thread], places[thread])) {
            maxima[thread] = maxima[other];
            places[thread] = places[other];
        }
        __syncthreads();
    }
    top = maxima[0];
    if (temperature == 0.0f || !isfinite(top)) {
        if (thread == 0) {
            *token = places[0];
            *greatest = top;
        }
        return;
    }

    unsigned size = (count + PARTS - 1) / PARTS;
    double sum = 0.0;
    for (unsigned i = thread * size; i < count && i < (thread + 1) * size; i++) {
        sum += (double)expf((logits[i] - top) / temperature);
    }
    sums[thread] = sum;
    __syncthreads();
    if (thread == 0) {
        double total = 0.0, before = 0.0, within = 0.0;
        for (unsigned i = 0; i < PARTS; i++) total += sums[i];
        double target = *draw * total;
        unsigned part = 0;
        while ((part + 1) * size < count && before + sums[part] < target) before += sums[part++];
        for (place = part * size; place + 1 < count; place++) {
            within += (double)expf((logits[place] - top) / temperature);
            if (before + within >= target) break;
        }
        *token = place;
        *greatest = top;
    }
}
