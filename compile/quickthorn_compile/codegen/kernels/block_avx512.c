/* The block kernel for x86 with AVX-512 VBMI. */

#include "vector.h"

#if defined(__x86_64__)
#include <immintrin.h>

#pragma clang attribute push(__attribute__((target("avx512bw,avx512vbmi"))), apply_to = function)

#define LANES 64
#define LOOKUP_ENTRIES 64
#define SCORE_BLOCK score_block_avx512

typedef uint8_t bytes __attribute__((vector_size(LANES), may_alias));

INLINE bytes shuffle(const uint8_t *table, bytes index) {
    return (bytes)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)), (__m512i)index);
}

INLINE bytes lookup(const uint8_t *table, bytes index) {
    return (bytes)_mm512_permutexvar_epi8((__m512i)index, _mm512_loadu_si512(table)) & (bytes)(index < 64);
}

#include "block.h"

#pragma clang attribute pop
#endif
