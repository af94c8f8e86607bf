// RMS normalisation in one pass over memory. It rounds where the stock layers do.
#include <math.h>

#include "numbers.h"

#define WORTH_THREADS 16384  // numbers

void norm(long threads, double epsilon, long rows, long width, const number *restrict inputs,
          const number *restrict weight, number *restrict outputs) {
#pragma omp parallel for num_threads(threads) if (rows * width > WORTH_THREADS)
    for (long row = 0; row < rows; row++) {
        const number *own = inputs + row * width;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (long i = 0; i < width; i++) squares += widened(own[i]) * widened(own[i]);
        const float scale = 1 / sqrtf(squares / width + (float)epsilon);
        for (long i = 0; i < width; i++)
            outputs[row * width + i] =
                rounded(widened(weight[i]) * widened(rounded(widened(own[i]) * scale)));
    }
}
