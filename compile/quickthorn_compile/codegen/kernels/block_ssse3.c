/* The block kernel for x86 with SSSE3: the Atoms and Celerons of many gateways. */

#include "vector.h"

#if defined(__x86_64__)
#include <immintrin.h>

#pragma clang attribute push(__attribute__((target("ssse3"))), apply_to = function)

#define LANES 16
#define LOOKUP_ENTRIES 16
#define SCORE_BLOCK score_block_ssse3

typedef uint8_t bytes __attribute__((vector_size(LANES), may_alias));

INLINE bytes shuffle(const uint8_t *table, bytes index) {
    return (bytes)_mm_shuffle_epi8(_mm_loadu_si128((const void *)table), (__m128i)index);
}

/* The shuffle gives 0 for an index with its top bit set. */
INLINE bytes lookup(const uint8_t *table, bytes index) {
    return shuffle(table, __builtin_elementwise_add_sat(index, (bytes){} + 0x70));
}

#include "block.h"

#pragma clang attribute pop
#endif
