// What layers.c needs to know of the other kernels. Every field takes 8 bytes, as `record` packs them.
#pragma once
#include "numbers.h"

typedef struct matrix matrix;
struct matrix {
    void (*apply)(long threads, const matrix *, long rows, const number *inputs, number *outputs);
    long depth, width;
    const void *panels;
    const float *scales, *bias;  // per output
};

// [tokens or blocks, heads, dim]
typedef struct {
    const number *start;
    long row_stride, head_stride;
} states;

// attention.py gives the shapes.
typedef struct {
    long streams, width, length;
    const long *rows, *counts, *blocks;
    const char *meets_turned;
    const float *mask;
    long mask_stream, mask_head, mask_query;
} tile;

typedef struct {
    double scale;
    long heads, kv_heads;
    states query, turned, key, value;
    number *output;
} attending;
