// RMS normalisation in one pass over memory. It rounds where the stock layers do.
#include "numbers.h"

static inline void normalise(double epsilon, long width, const number *input, const number *weight,
                             number *output) {
    float squares = 0;
#pragma omp simd reduction(+ : squares) simdlen(LANES)
    for (long i = 0; i < width; i++) squares += widened(input[i]) * widened(input[i]);
    const float scale = 1 / sqrtf(squares / width + (float)epsilon);
#pragma omp simd simdlen(LANES)
    for (long i = 0; i < width; i++)
        output[i] = rounded(widened(weight[i]) * widened(rounded(widened(input[i]) * scale)));
}

void norm(long threads, double epsilon, long rows, long width, const number *inputs,
          const number *weight, number *outputs) {
#pragma omp parallel for num_threads(threads) if (rows * width > WORTH_THREADS)
    for (long row = 0; row < rows; row++)
        normalise(epsilon, width, inputs + row * width, weight, outputs + row * width);
}
