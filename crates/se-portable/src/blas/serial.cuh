// The product for a CPU device, whose sums are floats. It follows the first half of gemm.cu.
//
// There a block's threads take turns on one core, and each barrier sends their sums to memory and
// back. So a block is one thread, which keeps a patch of sums in vector registers.
#pragma once

// The square of C that a block computes. gemm.rs has the same number. With RUN terms at a time, what
// a thread stages stays in a core's own cache.
#define SIDE 128
#define RUN 64
// A patch has ROWS rows of two vectors.
#define ROWS 4
#define LANES 16
#define COLUMNS (2 * LANES)
// Where vector `i` of a patch is among the sums.
#define AT(i) ((i) / 2 * (SIDE / LANES) + (i) % 2)

typedef float lanes __attribute__((vector_size(4 * LANES)));

// Stages `count` lines of `length` elements, and pads them with zeros to `rows` lines of `width`.
// It reads along whichever direction has the shorter stride.
__device__ inline void stage(float* to, unsigned pitch, unsigned rows, unsigned width,
                             const stored* from, unsigned count, index_t line_stride,
                             unsigned length, index_t stride) {
    if (count < rows || length < width)
        for (unsigned i = 0; i < rows; i++)
            for (unsigned j = 0; j < width; j++) to[i * pitch + j] = 0;
    if (stride == 1)
        for (index_t i = 0; i < count; i++)
            for (index_t j = 0; j < length; j++) to[i * pitch + j] = from_stored(from[i * line_stride + j]);
    else
        for (index_t j = 0; j < length; j++)
            for (index_t i = 0; i < count; i++)
                to[i * pitch + j] = from_stored(from[i * line_stride + j * stride]);
}

// Adds `depth` terms to the patch of `sums` that begins there, or starts it with them.
__device__ inline void patch(lanes* sums, int starts, const float* a, const lanes* b, unsigned depth) {
    lanes own[ROWS][2], zero = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
#pragma unroll
    for (int i = 0; i < 2 * ROWS; i++) own[i / 2][i % 2] = starts ? zero : sums[AT(i)];
    for (index_t p = 0; p < depth; p++)
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) own[i / 2][i % 2] += a[i / 2 * RUN + p] * b[2 * p + i % 2];
#pragma unroll
    for (int i = 0; i < 2 * ROWS; i++) sums[AT(i)] = own[i / 2][i % 2];
}

__device__ inline unsigned at_most(index_t count, unsigned most) {
    return count < most ? (unsigned)count : most;
}

// It needs at least one term.
extern "C" __global__ void gemm_serial(PARAMETERS) {
    lanes sums[SIDE * SIDE / LANES], b_strip[RUN * COLUMNS / LANES];
    float a_tile[SIDE * RUN];
    index_t across = (s.n + SIDE - 1) / SIDE, down = (s.m + SIDE - 1) / SIDE;
    for (index_t piece = blockIdx.x; piece < s.batches * down * across; piece += gridDim.x) {
        index_t left = piece % across * SIDE, top = piece / across % down * SIDE;
        index_t batch = piece / across / down;
        unsigned height = at_most(s.m - top, SIDE), width = at_most(s.n - left, SIDE);
        Entry e = entry(list, batch, a, b, bias, c);
        for (index_t start = 0; start < s.k; start += RUN) {
            unsigned depth = at_most(s.k - start, RUN);
            stage(a_tile, RUN, (height + ROWS - 1) / ROWS * ROWS, depth,
                  e.a + place(s.a, batch, top, start), height, s.a.row, depth, s.a.column);
            for (unsigned j = 0; j < width; j += COLUMNS) {
                stage((float*)b_strip, COLUMNS, depth, COLUMNS, e.b + place(s.b, batch, start, left + j),
                      depth, s.b.row, at_most(width - j, COLUMNS), s.b.column);
                for (unsigned i = 0; i < height; i += ROWS)
                    patch(sums + (i * SIDE + j) / LANES, start == 0, a_tile + i * RUN, b_strip, depth);
            }
        }
        for (unsigned i = 0; i < height; i++)
            for (unsigned j = 0; j < width; j++)
                finish(s, f, e, batch, top + i, left + j, ((const float*)sums)[i * SIDE + j]);
    }
}
