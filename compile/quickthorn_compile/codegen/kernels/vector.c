/* The vector back end: picks the block kernel for this CPU, and walks the rows that do not fill a block.
 * Both ways add the same leaves in the same order, so a row's score does not depend on its batch or its CPU. */

#include "vector.h"

struct kernel {
    const char *name;
    block_scorer *score_block;
    size_t fewest_rows; /* With fewer, walking each row is faster. */
};

block_scorer score_block_avx512, score_block_avx2, score_block_ssse3, score_block_neon;

#if defined(__x86_64__)
#include <cpuid.h>

static const struct kernel KERNELS[] = {
    {"vector/walk"},
    {"vector/ssse3", score_block_ssse3, 24},
    {"vector/avx2", score_block_avx2, 12},
    {"vector/avx512", score_block_avx512, 8},
};

static int best_kernel(void) {
    uint32_t a, b, c, d, saved; /* The registers that the operating system saves. */
    __cpuid(1, a, b, c, d);
    if (!(c & bit_SSSE3)) return 0;
    if (!(c & bit_OSXSAVE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 1;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!(b & bit_AVX2) || (saved & 0x06) != 0x06) return 1;
    return b & bit_AVX512F && b & bit_AVX512BW && c & bit_AVX512VBMI && (saved & 0xE0) == 0xE0 ? 3 : 2;
}
#else
static const struct kernel KERNELS[] = {{"vector/walk"}, {"vector/neon", score_block_neon, 24}};

#if defined(__arm__)
/* From the process's own C library, be it glibc or musl. */
__attribute__((weak, visibility("default"))) unsigned long getauxval(unsigned long type);
enum { AT_HWCAP = 16, HWCAP_NEON = 1 << 12 };

static int best_kernel(void) { return getauxval && getauxval(AT_HWCAP) & HWCAP_NEON; }
#else
static int best_kernel(void) { return 1; }
#endif
#endif

static const struct kernel *chosen;

static const struct kernel *kernel(void) {
    if (!__atomic_load_n(&chosen, __ATOMIC_RELAXED))
        __atomic_store_n(&chosen, KERNELS + best_kernel(), __ATOMIC_RELAXED);
    return chosen;
}

const char *quickthorn_kernel(void) { return kernel()->name; }

/* Go over to the next simpler kernel, to test or time it. Gives 0 if there is none. */
EXPORT int quickthorn_step_down(void) { return kernel() > KERNELS && chosen--; }

static void score_row(const float *row, float *scores) {
    const struct tree *tree = table(TREES);
    const float *leaves = table(LEAVES);
    const size_t width = plan()->width, outputs = shape()->outputs;
    uint32_t keys[keys_per_row()], reached[RUN_TREES];
    double totals[outputs];
    make_keys(row, keys);
    for (size_t k = 0; k < outputs; k++) totals[k] = 0;

    for (const struct run *run = table(RUNS), *end = run + plan()->runs; run < end; tree += run++->trees) {
        for (size_t t = 0; t < run->trees; t++) reached[t] = tree[t].root;
        walk(reached, run->trees, keys, 0, tree->depth); /* The first tree of a run is its deepest. */
        for (size_t k = 0; k < width; k++) {
            float sum = 0;
            for (size_t t = 0; t < run->trees; t++) sum += leaves[reached[t] + k];
            totals[run->output + k] += sum;
        }
    }
    finish_forest(totals, 1, 1, scores);
}

void quickthorn_predict(const float *rows, size_t count, float *scores) {
    const size_t columns = shape()->columns, outputs = shape()->outputs;
    const struct kernel *best = kernel();
    float padded[BLOCK_ROWS * 4];
    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        const float *block = rows + done * columns;
        size_t size = count - done < BLOCK_ROWS ? count - done : BLOCK_ROWS, stride = columns;
        if (columns < 4) { /* Values are read four at a time. */
            for (size_t i = 0; i < size * 4; i++) padded[i] = i % 4 < columns ? block[i / 4 * columns + i % 4] : 0;
            block = padded, stride = 4;
        }
        if (best->score_block && size >= best->fewest_rows)
            best->score_block(block, stride, size, scores + done * outputs);
        else
            for (size_t r = 0; r < size; r++) score_row(block + r * stride, scores + (done + r) * outputs);
    }
}
