/* The block kernel for ARM with NEON. The armv7 library must load without NEON, which arm_neon.h does not allow. */

#include "vector.h"

#if defined(__aarch64__) || defined(__arm__)
#if defined(__arm__)
#define FEATURES "neon,d32"
#else
#define FEATURES "neon"
#endif
#pragma clang attribute push(__attribute__((target(FEATURES))), apply_to = function)

#define LANES 16
#define LOOKUP_ENTRIES 16
#define SCORE_BLOCK score_block_neon

typedef uint8_t bytes __attribute__((vector_size(LANES), may_alias));

INLINE bytes lookup(const uint8_t *table, bytes index) {
    bytes found, entries;
    __builtin_memcpy(&entries, table, sizeof entries);
#if defined(__aarch64__)
    __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(found) : "w"(entries), "w"(index));
#else
    __asm__("vtbl.8 %e0, {%e1, %f1}, %e2\n\tvtbl.8 %f0, {%e1, %f1}, %f2" : "=&w"(found) : "w"(entries), "w"(index));
#endif
    return found;
}

INLINE bytes shuffle(const uint8_t *table, bytes index) { return lookup(table, index); }

#include "block.h"

#pragma clang attribute pop
#endif
