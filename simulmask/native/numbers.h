// The model's number format. Arithmetic is always float32.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif
#define WORTH_THREADS 16384  // numbers

typedef float vector __attribute__((vector_size(4 * LANES), may_alias));

__attribute__((simd("notinbranch"))) float expf(float);  // glibc has it for vectors

#if BFLOAT16
typedef uint16_t number;

static inline float widened(number value) {
    uint32_t bits = (uint32_t)value << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}

static inline number rounded(float value) {  // ties to even, as torch does
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
#else
typedef float number;

static inline float widened(number value) { return value; }
static inline number rounded(float value) { return value; }
#endif
