/* Link and activation functions from plain arithmetic: there is no libm, and every CPU gets the same bits. */
#pragma once

#include "model.h"

/* In the order of FUNCTIONS in backends/shape.py. */
enum function { IDENTITY, SIGMOID, SOFTMAX, EXP, SOFTPLUS, SIGNED_SQUARE, STEP, RELU, TANH, SQUARE, SQRT, LOG };

#define LN2 0.6931471805599453
#define BITS(x) __builtin_bit_cast(uint64_t, (double)(x))
#define DOUBLE(bits) __builtin_bit_cast(double, (uint64_t)(bits))

/* e**x = 2**k * e**r with |r| <= ln(2)/2, to a relative 1e-12. Free of branches, so that loops vectorise. */
INLINE double exponential(double x) {
    x = x < -700 ? -700 : x;
    x = x > 700 ? 700 : x;
    const double rounder = 0x1.8p52; /* Adding it leaves the nearest integer in the low bits. */
    double shifted = x * (1 / LN2) + rounder;
    double r = x - (shifted - rounder) * LN2, r2 = r * r, r4 = r2 * r2;
    double low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
    double middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
    double high = (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800);
    return (low + r4 * (middle + r4 * high)) * DOUBLE((BITS(shifted) + 1023) << 52);
}

/* ln(m * 2**k) = 2 atanh((m - 1) / (m + 1)) + k ln(2). Takes x as at least the smallest normal double. */
INLINE double logarithm(double x) {
    if (!(x <= __DBL_MAX__)) return x;
    x = x < __DBL_MIN__ ? __DBL_MIN__ : x;
    int32_t k = (int32_t)(BITS(x * 0.7071067811865476) >> 52) - 1022;
    double m = DOUBLE(BITS(x) - ((uint64_t)k << 52));
    double s = (m - 1) / (m + 1), series = 0;
    for (int n = 17; n > 0; n -= 2) series = series * s * s + 1. / n;
    return 2 * s * series + k * LN2;
}

INLINE void softmax(double *values, size_t units, size_t rows) {
    double largest[rows], total[rows];
    for (size_t r = 0; r < rows; r++) largest[r] = values[r], total[r] = 0;
    for (double *unit = values; unit < values + units * rows; unit += rows)
        for (size_t r = 0; r < rows; r++) largest[r] = unit[r] > largest[r] ? unit[r] : largest[r];
    for (double *unit = values; unit < values + units * rows; unit += rows)
        for (size_t r = 0; r < rows; r++) total[r] += unit[r] = exponential(unit[r] - largest[r]);
    for (double *unit = values; unit < values + units * rows; unit += rows)
        for (size_t r = 0; r < rows; r++) unit[r] /= total[r];
}

/* Apply a function in place to values[units][rows]. */
INLINE void apply(enum function function, double *values, size_t units, size_t rows) {
#define EACH(expression)                        \
    for (size_t i = 0; i < units * rows; i++) { \
        double x = values[i];                   \
        values[i] = (expression);               \
    }                                           \
    return
    switch (function) {
    case IDENTITY: return;
    case SIGMOID: EACH(1 / (1 + exponential(-x)));
    case SOFTMAX: return softmax(values, units, rows);
    case EXP: EACH(exponential(x));
    case SOFTPLUS: EACH(x > 40 ? x : logarithm(1 + exponential(x)));
    case SIGNED_SQUARE: EACH(x * __builtin_fabs(x));
    case STEP: EACH(x > 0 ? 1. : 0.);
    case RELU: EACH(x < 0 ? 0 : x);
    case TANH: EACH(1 - 2 / (1 + exponential(2 * x)));
    case SQUARE: EACH(x * x);
    case SQRT: EACH(__builtin_sqrt(x < 0 ? 0 : x));
    case LOG: EACH(logarithm(x));
    }
#undef EACH
}

/* Write the first `count` rows of values[outputs][rows] as scores[count][outputs]. */
INLINE void write_scores(const double *values, size_t rows, size_t count, float *scores) {
    size_t outputs = shape()->outputs;
    for (size_t k = 0; k < outputs; k++)
        for (size_t r = 0; r < count; r++) scores[r * outputs + k] = (float)values[k * rows + r];
}

/* From a forest's sums of leaves, sums[outputs][rows], to the scores of the first `count` rows. */
INLINE void finish_forest(double *sums, size_t rows, size_t count, float *scores) {
    const struct affine *affine = table(AFFINE);
    size_t outputs = shape()->outputs;
    for (size_t k = 0; k < outputs; k++)
        for (size_t r = 0; r < rows; r++) sums[k * rows + r] = sums[k * rows + r] * affine[k].scale + affine[k].offset;
    apply(shape()->function, sums, outputs, rows);
    write_scores(sums, rows, count, scores);
}
