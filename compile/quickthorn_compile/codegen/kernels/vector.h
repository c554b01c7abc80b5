/* The vector back end: its tables, which backends/vector.py writes, and the branch-free walk down a tree.
 *
 * A value becomes a key: an unsigned integer in the same order, with NaN at 0. Every split is then "right if
 * key > threshold". A split that sends NaN right reads key - 1 instead, in which NaN has wrapped round to the top.
 */
#pragma once

#include "functions.h"

enum { PLAN = AFFINE + 1, QUADS, SEARCHES, RUNS, TREES, NODES, LEAVES, TWIGS, EXITS, PLANES };

enum {
    BLOCK_ROWS = 64,
    RUN_TREES = 32, /* The most trees in a run. */
};

struct plan {
    uint32_t quads, searches, runs;
    uint32_t width; /* How many outputs each leaf adds to. */
    uint32_t has_deep_trees;
};

/* Four neighbouring columns of a row, of which the model uses at least one. */
struct quad {
    uint32_t column, searches;
};

/* Finds a key's bin among up to 255 thresholds, which are stored as byte planes of a heap. */
struct search {
    uint32_t place; /* In the quad. */
    uint32_t levels, planes;
};

/* Trees that add to the same outputs. A run is summed as floats, and the runs as doubles. */
struct run {
    uint32_t trees, output;
};

/* The twigs take a row to one of `exits`. These are all leaves, with their values in PLANES from `first_exit`,
 * unless the tree goes `steps_below` further down. Then they are nodes, listed in EXITS from `first_exit`. */
struct tree {
    uint32_t root, depth;
    uint32_t twigs, exits, first_exit, steps_below;
};

/* A leaf reads the key that is always 0 and jumps to itself. Its threshold is the place of its values in LEAVES. */
struct node {
    uint32_t threshold;
    uint16_t key, jump; /* From this node to its left child, which the right child follows. */
};

/* Three levels of a tree, as a heap. An exit is numbered by the leftmost leaf below it, and so is the twig. */
struct twig {
    uint8_t heap[16];    /* The twig's number, 7 thresholds as bins, 8 exits. */
    uint16_t columns[8]; /* Where the bins of each of the 7 splits are, in units of 8 bytes. */
};

/* Scores up to BLOCK_ROWS rows that are `stride` floats apart, and at least four floats long. */
typedef void block_scorer(const float *rows, size_t stride, size_t count, float *scores);

typedef uint32_t quad_keys __attribute__((vector_size(16), aligned(4), may_alias));

#define UNROLLED _Pragma("unroll")

#define KEYS_OF(bits, signed_type)                                         \
    (((bits) ^ ((typeof(bits))((signed_type)(bits) >> 31) | 0x80000000)) & \
     (typeof(bits))((signed_type)((bits) & 0x7FFFFFFF) <= 0x7F800000))

INLINE const struct plan *plan(void) { return table(PLAN); }

INLINE size_t keys_per_row(void) { return 4 + 8 * plan()->quads; }

/* Four zeros for the leaves to read, then for each quad its keys, and its keys less one. */
INLINE void make_keys(const float *row, uint32_t *keys) {
    typedef int32_t signed_keys __attribute__((vector_size(16)));
    quad_keys *out = (quad_keys *)keys;
    *out++ = (quad_keys){0};
    for (const struct quad *quad = table(QUADS), *end = quad + plan()->quads; quad < end; quad++) {
        quad_keys bits = *(const quad_keys *)(row + quad->column), key = KEYS_OF(bits, signed_keys);
        *out++ = key;
        *out++ = key - 1;
    }
}

/* Take each walker from its node down to its leaf, and give the place of that leaf's values instead. They go a
 * level at a time, so that none waits for its own loads. The keys of one walker are `stride` after the last one's. */
INLINE void walk(uint32_t *at, size_t walkers, const uint32_t *keys, size_t stride, uint32_t steps) {
    const struct node *nodes = table(NODES);
    for (uint32_t moved = 1; steps && moved; steps--) {
        const uint32_t *own = keys;
        moved = 0;
#pragma clang loop vectorize(disable) unroll_count(4)
        for (size_t w = 0; w < walkers; w++, own += stride) {
            struct node node = nodes[at[w]];
            moved |= node.jump;
            at[w] += node.jump + (node.threshold < own[node.key]);
        }
    }
#pragma clang loop vectorize(disable)
    for (size_t w = 0; w < walkers; w++) at[w] = nodes[at[w]].threshold;
}
