// Attention within one tile, without the work on its padding. DIM is the size of a head.
#include <stdlib.h>

#include "kernels.h"

#if LANES == 16
#define EVEN {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30}
#else
#define EVEN {0, 2, 4, 6, 8, 10, 12, 14}
#endif
#define PARTS ((DIM + LANES - 1) / LANES)
#define AHEAD 8  // blocks lie anywhere, so the CPU must be told which come next
#define NEGLIGIBLE -80.0f  // a score this far below the best has no weight; expf is slow there

typedef int order __attribute__((vector_size(4 * LANES)));
typedef union {
    vector parts[PARTS];
    float values[PARTS * LANES];
} head;

static inline const number *at(states all, long row, long head) {
    return all.start + row * all.row_stride + head * all.head_stride;
}

static inline void load(head *restrict to, const number *restrict from) {
#pragma omp simd simdlen(LANES)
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

static void score(vector *scores, const number *query, const head *keys, long count) {
    head asking;
    load(&asking, query);
    for (long first = 0; first < count; first += LANES)
        scores[first / LANES] = products(&asking, keys + first);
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

void attention(long threads, const attending *layer, const tile *own) {
    const long heads = layer->heads, kv_heads = layer->kv_heads, sharing = heads / kv_heads;
    const long length = own->length, room = (length + LANES - 1) / LANES * LANES;
#pragma omp parallel num_threads(threads)
    {
        head *keys = aligned_alloc(sizeof(vector), 2 * room * (sizeof(head) + sizeof(float)));
        head *values = keys + room;
        float *scores = (float *)(values + room), *turned = scores + room;
#pragma omp for schedule(dynamic)
        for (long job = 0; job < own->streams * kv_heads; job++) {
            const long stream = job / kv_heads, kv_head = job % kv_heads;
            const long *blocks = own->blocks + stream * length;
            long loaded = 0;
            for (long step = 0; step < own->counts[stream]; step++)
                for (long h = kv_head * sharing; h < (kv_head + 1) * sharing; h++) {
                    const float *mask = own->mask + stream * own->mask_stream +
                                        h * own->mask_head + step * own->mask_query;
                    long row = own->rows[stream * own->width + step], seen = length;
                    while (seen && mask[seen - 1] == -INFINITY) seen--;
                    for (; loaded < seen; loaded++) {
                        long ahead = blocks[loaded + AHEAD < seen ? loaded + AHEAD : loaded];
                        fetch(at(layer->key, ahead, kv_head));
                        fetch(at(layer->value, ahead, kv_head));
                        load(keys + loaded, at(layer->key, blocks[loaded], kv_head));
                        load(values + loaded, at(layer->value, blocks[loaded], kv_head));
                    }
                    for (long spare = loaded; spare % LANES; spare++) keys[spare] = (head){0};

                    score((vector *)scores, at(layer->query, row, h), keys, seen);
                    if (layer->turned.start) {
                        const char *meets = own->meets_turned + stream * length;
                        score((vector *)turned, at(layer->turned, row, h), keys, seen);
#pragma omp simd simdlen(LANES)
                        for (long key = 0; key < seen; key++)
                            scores[key] = meets[key] ? turned[key] : scores[key];
                    }
                    float total = seen ? weigh(scores, mask, seen, layer->scale) : 1;
                    mix(layer->output + (row * heads + h) * DIM, scores, values, seen, total);
                }
        }
        free(keys);
    }
}
