/* What every back end shares: the library's interface and the way to the model's tables. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

/* The number of floats in a row, and of scores for each. */
EXPORT uint32_t quickthorn_columns(void);
EXPORT uint32_t quickthorn_outputs(void);
/* The name of the code that runs on this CPU. */
EXPORT const char *quickthorn_kernel(void);
/* Score `count` rows that lie one after another. NaN is a missing value. Keeps no state, so threads may share it. */
EXPORT void quickthorn_predict(const float *rows, size_t count, float *scores);

extern __attribute__((visibility("hidden"))) const unsigned char tables[];

INLINE const void *table(int index) { return tables + ((const uint32_t *)tables)[index]; }

/* The first table of every model. */
struct shape {
    uint32_t columns, outputs;
    uint32_t function; /* The last step of a forest: an `enum function`. */
};

/* The second table of a forest: for each output, what takes a sum of leaves to the function's argument. */
struct affine {
    double scale, offset;
};

enum { SHAPE, AFFINE };

INLINE const struct shape *shape(void) { return table(SHAPE); }
