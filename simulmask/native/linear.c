// inputs x weights + bias, in bfloat16 with AVX-512. linear.py lays the weights out.
#include <immintrin.h>

#include "numbers.h"

#define LANES 16
#define VECTORS 4  // across a panel
#define PANEL (VECTORS * LANES)
#define ROWS 6     // with these, the sums fill 24 of the 32 registers
#define BAND 240   // the most rows that meet every panel while they are in the cache

// `rows` is a constant wherever this is inlined. Meanwhile, what lies `ahead` is fetched.
static inline __attribute__((always_inline)) void
block(int rows, long pairs, long width, long columns, const number *inputs, const __m512bh *panel,
      const float *bias, number *outputs, const __m512bh *ahead) {
    __m512 sums[ROWS][VECTORS];
#pragma GCC unroll 24
    for (int i = 0; i < rows * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = _mm512_loadu_ps(bias + i % VECTORS * LANES);
    for (long pair = 0; pair < pairs; pair++) {
        __builtin_prefetch(ahead + pair, 0, 2);
#pragma GCC unroll 6
        for (int row = 0; row < rows; row++) {
            int two;
            memcpy(&two, inputs + 2 * (row * pairs + pair), sizeof two);
#pragma GCC unroll 4
            for (int i = 0; i < VECTORS; i++)
                sums[row][i] = _mm512_dpbf16_ps(sums[row][i], (__m512bh)_mm512_set1_epi32(two),
                                                panel[pair * VECTORS + i]);
        }
    }
    const uint64_t wanted = columns < PANEL ? (1ull << columns) - 1 : -1;
#pragma GCC unroll 24
    for (int i = 0; i < rows * VECTORS; i++) {
        const int row = i / VECTORS, first = i % VECTORS * LANES;
        _mm256_mask_storeu_epi16(outputs + row * width + first, wanted >> first,
                                 (__m256i)_mm512_cvtneps_pbh(sums[row][i % VECTORS]));
    }
}

void linear(long threads, long rows, long pairs, long width, const number *inputs,
            const __m512bh *weights, const float *bias, number *outputs) {
    // Bands of one size, so that each thread has the same work.
    const long bands = rows / BAND + 1, blocks = (rows + bands * ROWS - 1) / (bands * ROWS);
#pragma omp parallel for collapse(3) schedule(static) num_threads(threads)
    for (long band = 0; band < bands; band++)
        for (long column = 0; column < width; column += PANEL)
            for (long i = 0; i < blocks; i++) {
                const long row = (band * blocks + i) * ROWS;
                const __m512bh *panel = weights + column / LANES * pairs;
                // Each block fetches a quarter of the next panel.
                const __m512bh *ahead = panel + (VECTORS + i % VECTORS) * pairs;
#define BLOCK(count)                                                            \
    block(count, pairs, width, width - column, inputs + 2 * row * pairs, panel, \
          bias + column, outputs + row * width + column, ahead)
                switch (rows - row < ROWS ? rows - row : ROWS) {
                    case 1: BLOCK(1); break;
                    case 2: BLOCK(2); break;
                    case 3: BLOCK(3); break;
                    case 4: BLOCK(4); break;
                    case 5: BLOCK(5); break;
                    case ROWS: BLOCK(ROWS);
                }
            }
}
