// inputs x weights + bias. linear.py lays the weights out, PER_WORD of a column to 32 bits:
// 1 is float32, 2 is bfloat16 and 4 is int8.
#if PER_WORD == 4 || BFLOAT16
#include <immintrin.h>  // which takes longer to compile than all the rest
#endif
#include <stdlib.h>

#include "kernels.h"

#define VECTORS (LANES / 4)  // across a panel
#define PANEL (VECTORS * LANES)
#if PER_WORD == 2 && LANES == 8
#define ROWS 4     // which leaves AVX2 the registers to widen the weights in
#else
#define ROWS 6     // with these, the sums fill three quarters of the registers
#endif
#define BAND 240   // the most rows that meet every panel while they are in the cache
#define GROUP 64   // int8 inputs that share a scale, so that an outlier blunts only these
#define STEPS 63   // seven bits: with eight, AVX2 overflows in its 16-bit sums
#define AHEAD 32   // vectors, which are fetched before their turn
#define UNROLLED _Pragma("GCC unroll 24")
#define INLINE static inline __attribute__((always_inline))

typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t whole __attribute__((vector_size(4 * LANES)));

const long panel_width = PANEL;

#if PER_WORD == 4
#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i integers;
#else
#define X86(name) _mm256_##name
typedef __m256i integers;
#endif

typedef struct {
    int32_t words[GROUP / 4];
    int32_t offset;  // takes back the 128 that was added to every weight
    float scale;
} input;

static inline void quantise(input *to, const number *from, long count) {
    float values[GROUP] = {0}, largest;
    uint32_t bits[GROUP], most = 0;
    for (long i = 0; i < count; i++) values[i] = widened(from[i]);
    memcpy(bits, values, sizeof bits);
    // By their bits, so that a NaN is the largest and shows in the result.
    for (int i = 0; i < GROUP; i++) most = (bits[i] << 1 >> 1) > most ? bits[i] << 1 >> 1 : most;
    memcpy(&largest, &most, sizeof most);
    const float factor = largest > 1e-30f && largest < 3e38f ? STEPS / largest : 0;
    int8_t steps[GROUP];
    int32_t sum = 0;
    for (int i = 0; i < GROUP; i++) values[i] = values[i] * factor + 0x1.8p23f;  // rounds
    memcpy(bits, values, sizeof bits);
    for (int i = 0; i < GROUP; i++) sum += steps[i] = (int8_t)bits[i];
    memcpy(to->words, steps, sizeof steps);
    to->offset = -128 * sum, to->scale = largest / STEPS;
}

INLINE whole dot(whole sums, words weights, int32_t four) {
    const integers one = (integers)weights, other = X86(set1_epi32)(four);
#if defined __AVX512VNNI__ && LANES == 16
    return (whole)_mm512_dpbusd_epi32((integers)sums, one, other);
#elif defined __AVXVNNI__ && LANES == 8
    return (whole)_mm256_dpbusd_avx_epi32((integers)sums, one, other);
#else
    return sums + (whole)X86(madd_epi16)(X86(maddubs_epi16)(one, other), X86(set1_epi16)(1));
#endif
}
#else
typedef number input;
#endif

// A full block is bound by arithmetic, and fetches a quarter of the next panel meanwhile.
// A smaller one is bound by memory.
INLINE void fetch(int rows, const words *now, const words *next) {
    if (rows == ROWS) __builtin_prefetch(next, 0, 2);
    else UNROLLED for (int i = 0; i < VECTORS; i += 16 / LANES) __builtin_prefetch(now + AHEAD + i);
}

// `rows` is a constant wherever this is inlined. A row has `length` inputs.
INLINE void block(int rows, long length, const input *inputs, const words *panel, const words *next,
                  vector *restrict results) {
#define EACH UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int i = 0; i < VECTORS; i++)
#if PER_WORD == 4
    EACH results[row * VECTORS + i] = (vector){0};
    for (const input *group = inputs; group < inputs + length; group++) {
        whole sums[ROWS][VECTORS];
        EACH sums[row][i] = (whole){0} + group[row * length].offset;
#pragma GCC unroll 1
        for (int word = 0; word < GROUP / 4; word++, panel += VECTORS) {
            fetch(rows, panel, next++);
            EACH sums[row][i] = dot(sums[row][i], panel[i], group[row * length].words[word]);
        }
        EACH results[row * VECTORS + i] +=
            __builtin_convertvector(sums[row][i], vector) * group[row * length].scale;
    }
#else
    vector sums[ROWS][VECTORS];
    EACH sums[row][i] = (vector){0};
    for (const input *at = inputs; at < inputs + length; at += PER_WORD, panel += VECTORS) {
        fetch(rows, panel, next++);
#if PER_WORD == 1
        EACH sums[row][i] += (vector)panel[i] * widened(at[row * length]);
#elif BFLOAT16 && defined __AVX512BF16__
        EACH {
            int two;
            memcpy(&two, at + row * length, sizeof two);
            sums[row][i] = _mm512_dpbf16_ps(sums[row][i], (__m512bh)_mm512_set1_epi32(two),
                                            (__m512bh)panel[i]);
        }
#else
        EACH sums[row][i] += (vector)(panel[i] << 16) * widened(at[row * length]);
        __asm__("" ::: "memory");  // or gcc keeps both halves in registers, and spills the sums
        EACH sums[row][i] += (vector)(panel[i] & 0xFFFF0000) * widened(at[row * length + 1]);
#endif
    }
    EACH results[row * VECTORS + i] = sums[row][i];
#endif
}

static void finish(const matrix *self, long rows, long column, const float *restrict results,
                   number *restrict outputs) {
    const long columns = self->width - column < PANEL ? self->width - column : PANEL;
    const float *scales = self->scales + column, *bias = self->bias + column;
    for (long row = 0; row < rows; row++, results += PANEL, outputs += self->width)
#pragma omp simd simdlen(LANES)
        for (long i = 0; i < columns; i++) outputs[i] = rounded(results[i] * scales[i] + bias[i]);
}

void linear(long threads, const matrix *self, long rows, const number *given, number *outputs) {
    const long depth = self->depth, width = self->width;
    // Bands of one size, so that each thread has the same work.
    const long bands = rows / BAND + 1, blocks = (rows + bands * ROWS - 1) / (bands * ROWS);
#if PER_WORD == 4
    const long length = (depth + GROUP - 1) / GROUP, height = length * GROUP / 4;
    input *inputs = malloc(rows * length * sizeof(input));
#pragma omp parallel for num_threads(threads) if (rows * depth > WORTH_THREADS)
    for (long row = 0; row < rows; row++)
        for (long i = 0; i < depth; i += GROUP)
            quantise(inputs + row * length + i / GROUP, given + row * depth + i,
                     depth - i < GROUP ? depth - i : GROUP);
#else
    const long length = depth, height = depth / PER_WORD;
    const input *inputs = given;
#endif
#pragma omp parallel for collapse(3) schedule(static) num_threads(threads)
    for (long band = 0; band < bands; band++)
        for (long column = 0; column < width; column += PANEL)
            for (long i = 0; i < blocks; i++) {
                const long row = (band * blocks + i) * ROWS;
                const long count = rows - row < ROWS ? rows - row : ROWS;
                const words *panel = (const words *)self->panels + column / LANES * height;
                const words *next = panel + (VECTORS + i % VECTORS) * height;
                vector results[ROWS * VECTORS];
#define BLOCK(size) if (size <= ROWS && count == size) \
    block(size, length, inputs + row * length, panel, next, results)
                BLOCK(1); BLOCK(2); BLOCK(3); BLOCK(4); BLOCK(5); BLOCK(6);
                if (count > 0) finish(self, count, column, (float *)results, outputs + row * width + column);
            }
#if PER_WORD == 4
    free(inputs);
#endif
}
