// Sums and maxima over the threads of a block.
#pragma once
#include "setting.cuh"

// The numbers of shared memory that a reduction needs.
#define REDUCTION (THREADS + 16)

// The maximum is NaN if either is.
__device__ inline real combine(real a, real b, int maximum) {
    return !maximum ? a + b : a >= b || a != a ? a : b;
}

// The sum or the maximum of `value` over a team: the threads whose numbers are equal modulo `teams`,
// which is a power of two. All threads of the block call it, and each gets its team's result.
// Two levels of 16 need fewer barriers than a binary tree, and no knowledge of the warp size.
__device__ inline real reduce(real* shared, real value, unsigned teams, int maximum) {
    if (teams == THREADS) return value;
    unsigned first = threadIdx.x % teams, end = THREADS;
    // An earlier call may still be read.
    __syncthreads();
    shared[threadIdx.x] = value;
    __syncthreads();
    if (teams < 16) {
        if (threadIdx.x < 16) {
            for (unsigned i = threadIdx.x + 16; i < THREADS; i += 16)
                value = combine(value, shared[i], maximum);
            shared[THREADS + threadIdx.x] = value;
        }
        __syncthreads();
        first += THREADS;
        end += 16;
    }
    value = shared[first];
    for (unsigned i = first + teams; i < end; i += teams) value = combine(value, shared[i], maximum);
    return value;
}

__device__ inline real team_sum(real* shared, real value, unsigned teams) {
    return reduce(shared, value, teams, 0);
}

// A sum that carries its rounding error along, so that its length does not cost accuracy.
typedef struct {
    real sum, error;
} Sum;

__device__ inline Sum add(Sum s, real term) {
    real corrected = term - s.error, sum = s.sum + corrected;
    Sum next = {sum, (sum - s.sum) - corrected};
    // An infinite sum would leave NaN as its error.
    if (!(next.error - next.error == 0)) next.error = 0;
    return next;
}

// How `sums` sums of `terms` terms each are dealt out: a block takes `teams` of them at a time, and
// one of `parts` runs of their terms. `Split` in split.rs has the same fields.
typedef struct {
    index_t sums, terms, teams, parts;
} Split;

// A thread's share of one turn of its block. It has no terms if its team has no sum.
typedef struct {
    index_t sum, first, end;
    unsigned step;
    // Whether it is the one of its team that writes the result, and where a partial result goes.
    int leads;
    index_t slot;
} Share;

__device__ inline index_t turns(Split s) { return (s.sums + s.teams - 1) / s.teams * s.parts; }

__device__ inline Share share_of(Split s, index_t turn) {
    unsigned teams = (unsigned)s.teams;
    index_t part = turn % s.parts, run = (s.terms + s.parts - 1) / s.parts;
    index_t sum = turn / s.parts * teams + threadIdx.x % teams, end = (part + 1) * run;
    int exists = sum < s.sums;
    Share share = {exists ? sum : 0,
                   part * run + threadIdx.x / teams,
                   exists ? (end < s.terms ? end : s.terms) : 0,
                   THREADS / teams,
                   exists && threadIdx.x < teams,
                   part * s.sums + sum};
    return share;
}

#define FOR_TURNS(turn, split) \
    for (index_t turn = blockIdx.x; turn < turns(split); turn += gridDim.x)
#define FOR_TERMS(term, share) \
    for (index_t term = share.first; term < share.end; term += share.step)

// One sum, from the partial results in their slots.
__device__ inline real gathered(Split s, const real* partial, index_t sum) {
    real total = 0;
    for (index_t part = 0; part < s.parts; part++) total += partial[part * s.sums + sum];
    return total;
}
