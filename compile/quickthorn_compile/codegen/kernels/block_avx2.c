/* The block kernel for x86 with AVX2. */

#include "vector.h"

#if defined(__x86_64__)
#include <immintrin.h>

#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)

#define LANES 32
#define LOOKUP_ENTRIES 16
#define SCORE_BLOCK score_block_avx2

typedef uint8_t bytes __attribute__((vector_size(LANES), may_alias));

INLINE bytes shuffle(const uint8_t *table, bytes index) {
    return (bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                                      (__m256i)index);
}

/* The shuffle gives 0 for an index with its top bit set. */
INLINE bytes lookup(const uint8_t *table, bytes index) {
    return shuffle(table, __builtin_elementwise_add_sat(index, (bytes){} + 0x70));
}

#include "block.h"

#pragma clang attribute pop
#endif
