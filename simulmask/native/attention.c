// Attention within one tile, without the work on its padding. DIM is the size of a head.
#include <math.h>
#include <stdlib.h>

#include "numbers.h"

#ifdef __AVX512F__
#define LANES 16
#define EVEN {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30}
#else
#define LANES 8
#define EVEN {0, 2, 4, 6, 8, 10, 12, 14}
#endif
#define PARTS ((DIM + LANES - 1) / LANES)
#define AHEAD 8  // blocks lie anywhere, so the CPU must be told which come next
#define NEGLIGIBLE -80.0f  // a score this far below the best has no weight; expf is slow there

typedef float vector __attribute__((vector_size(4 * LANES)));
typedef int order __attribute__((vector_size(4 * LANES)));
typedef union {
    vector parts[PARTS];
    float values[PARTS * LANES];
} head;

__attribute__((simd("notinbranch"))) float expf(float);  // glibc has it for vectors

static inline void load(head *restrict to, const number *restrict from) {
    for (int i = 0; i < PARTS * LANES; i++) to->values[i] = i < DIM ? widened(from[i]) : 0;
}

static inline void fetch(const number *from) {
    for (int i = 0; i < DIM; i += 64 / sizeof(number)) __builtin_prefetch(from + i);
}

// A query's products with LANES keys. Summing them in pairs leaves each key's in its own lane.
static inline vector products(const head *query, const head *keys) {
    const order even = EVEN;
    vector sums[LANES] = {0};
    for (int key = 0; key < LANES; key++)
        for (int i = 0; i < PARTS; i++) sums[key] += query->parts[i] * keys[key].parts[i];
#pragma GCC unroll 4
    for (int left = LANES / 2; left; left /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < left; i++)
            sums[i] = __builtin_shuffle(sums[2 * i], sums[2 * i + 1], even) +
                      __builtin_shuffle(sums[2 * i], sums[2 * i + 1], even + 1);
    return sums[0];
}

// Scores become weights that have yet to be divided by the result.
static inline float weigh(float *scores, const float *mask, long count, float scale) {
    float best = -INFINITY, total = 0;
#pragma omp simd reduction(max : best) simdlen(LANES)
    for (long key = 0; key < count; key++) {
        scores[key] = scores[key] * scale + mask[key];
        best = scores[key] > best ? scores[key] : best;
    }
    long whole = (count + LANES - 1) / LANES * LANES;
    for (long key = count; key < whole; key++) scores[key] = -INFINITY;
#pragma omp simd reduction(+ : total) simdlen(LANES)
    for (long key = 0; key < whole; key++) {
        float below = scores[key] - best, weight = expf(below < NEGLIGIBLE ? NEGLIGIBLE : below);
        total += scores[key] = below < NEGLIGIBLE ? 0 : weight;
    }
    return total;
}

static inline void mix(number *output, const float *weights, const head *values, long count,
                       float total) {
    head sum = {0};
    for (long key = 0; key < count; key++)
        for (int i = 0; i < PARTS; i++) sum.parts[i] += weights[key] * values[key].parts[i];
    for (int i = 0; i < DIM; i++) output[i] = rounded(sum.values[i] / total);
}

// attention.py gives the shapes. Each tensor's address is followed by its strides.
void attention(long threads, double scale, long streams, long width, long heads, long kv_heads,
               long length, const long *rows, const long *counts, const long *blocks,
               number *output,
               const number *query, long query_row, long query_head,
               const number *key, long key_block, long key_head,
               const number *value, long value_block, long value_head,
               const float *mask, long mask_stream, long mask_head, long mask_query) {
    const long sharing = heads / kv_heads, room = (length + LANES - 1) / LANES * LANES;
#pragma omp parallel num_threads(threads)
    {
        head *keys = aligned_alloc(sizeof(vector), room * (2 * sizeof(head) + sizeof(float)));
        head *values = keys + room;
        vector *scores = (vector *)(values + room);
#pragma omp for schedule(dynamic)
        for (long job = 0; job < streams * kv_heads; job++) {
            const long stream = job / kv_heads, kv_head = job % kv_heads;
            const number *own_keys = key + kv_head * key_head;
            const number *own_values = value + kv_head * value_head;
            const long *own_blocks = blocks + stream * length;
            long loaded = 0;
            for (long step = 0; step < counts[stream]; step++)
                for (long h = kv_head * sharing; h < (kv_head + 1) * sharing; h++) {
                    const float *own_mask =
                        mask + stream * mask_stream + h * mask_head + step * mask_query;
                    long row = rows[stream * width + step], seen = length;
                    while (seen && own_mask[seen - 1] == -INFINITY) seen--;
                    for (; loaded < seen; loaded++) {
                        long ahead = own_blocks[loaded + AHEAD < seen ? loaded + AHEAD : loaded];
                        fetch(own_keys + ahead * key_block);
                        fetch(own_values + ahead * value_block);
                        load(keys + loaded, own_keys + own_blocks[loaded] * key_block);
                        load(values + loaded, own_values + own_blocks[loaded] * value_block);
                    }
                    for (long spare = loaded; spare % LANES; spare++) keys[spare] = (head){0};

                    head asking;
                    load(&asking, query + row * query_row + h * query_head);
                    for (long first = 0; first < seen; first += LANES)
                        scores[first / LANES] = products(&asking, keys + first);
                    float total = seen ? weigh((float *)scores, own_mask, seen, scale) : 1;
                    mix(output + (row * heads + h) * DIM, (float *)scores, values, seen, total);
                }
        }
        free(keys);
    }
}
