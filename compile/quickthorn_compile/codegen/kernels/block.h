/* Scores a block of rows with byte vectors, one row in each byte. A file for each CPU includes this one, and gives:
 *
 *   LANES, bytes           the size and type of a vector
 *   shuffle(table, index)  table[index] for each byte, where every index is below 16
 *   lookup(table, index)   table[index] where index < LOOKUP_ENTRIES, and 0 elsewhere
 *   SCORE_BLOCK            the name for the block_scorer
 *
 * First each value is reduced to a bin: the number of its feature's thresholds that lie below it. Then the twigs of
 * each tree take all rows to their leaves by comparing bins. Bins are stored less 128, since x86 compares signed bytes.
 */

enum { PARTS = BLOCK_ROWS / LANES };

typedef int8_t signed_bytes __attribute__((vector_size(LANES)));
typedef uint32_t words __attribute__((vector_size(LANES)));
typedef int32_t signed_words __attribute__((vector_size(LANES)));
typedef float floats __attribute__((vector_size(LANES), may_alias));

#define JOIN_2(a, b) __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7)
#define JOIN_4(a, b) __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define ZIP_2(i) i, i + LANES, i + 1, i + 1 + LANES
#define ZIP_8(i) ZIP_2(i), ZIP_2(i + 2), ZIP_2(i + 4), ZIP_2(i + 6)
#if LANES == 16
#define ZIP(i) ZIP_8(i)
#define JOIN(quad) quad(0)
#elif LANES == 32
#define ZIP(i) ZIP_8(i), ZIP_8(i + 16)
#define JOIN(quad) JOIN_2(quad(0), quad(1))
#else
#define ZIP(i) ZIP_8(i), ZIP_8(i + 16), ZIP_8(i + 32), ZIP_8(i + 48)
#define JOIN(quad) JOIN_4(JOIN_2(quad(0), quad(1)), JOIN_2(quad(2), quad(3)))
#endif

/* Interleave the bytes of `count` vectors, within each 16 bytes. For 16 vectors, that is a transposition. */
INLINE void interleave(bytes *vectors, const size_t count) {
    UNROLLED for (size_t done = 1; done < count; done *= 2) {
        bytes zipped[16];
        UNROLLED for (size_t i = 0; i < count / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(vectors[i], vectors[i + count / 2], ZIP(0));
            zipped[2 * i + 1] = __builtin_shufflevector(vectors[i], vectors[i + count / 2], ZIP(8));
        }
        UNROLLED for (size_t i = 0; i < count; i++)
            vectors[i] = zipped[i];
    }
}

/* The row that a byte of the block stands for. In this order, four interleaved planes are floats in row order. */
INLINE size_t row_of(size_t byte) {
    return byte / LANES * LANES + byte % 16 / 4 * (LANES / 4) + byte % LANES / 16 * 4 + byte % 4;
}

INLINE bytes choose(bytes mask, bytes yes, bytes no) { return (mask & yes) | (~mask & no); }

INLINE bytes greater(bytes a, bytes b) { return (bytes)((signed_bytes)a > (signed_bytes)b); }

/* The four bytes of entry `index`, from a table whose byte planes lie `stride` apart. */
INLINE void fetch(const uint8_t *planes, size_t stride, size_t entries, bytes index, bytes found[4]) {
    UNROLLED for (size_t p = 0; p < 4; p++)
        found[p] = entries <= 16 ? shuffle(planes + p * stride, index) : lookup(planes + p * stride, index);
    for (size_t first = LOOKUP_ENTRIES; first < entries; first += LOOKUP_ENTRIES) {
        index -= LOOKUP_ENTRIES;
        UNROLLED for (size_t p = 0; p < 4; p++)
            found[p] |= lookup(planes + p * stride + first, index);
    }
}

/* A binary search of all rows at once. Writes a column of bins with NaN lowest, and one with NaN highest. */
INLINE void find_bins(const struct search *search, const bytes keys[PARTS][16], bytes *bins) {
    const uint8_t *heap = (const uint8_t *)table(PLANES) + search->planes;
    size_t size = 1 << search->levels;
    bytes index[PARTS] = {};
    UNROLLED for (size_t entries = 1; entries < 256; entries *= 2) {
        if (entries == size) break;
        UNROLLED for (size_t part = 0; part < PARTS; part++) {
            bytes threshold[4];
            fetch(heap + entries, size, entries, index[part], threshold);
            /* From the lowest byte up. Where the bytes below were greater (-1), an equal byte is enough. */
            const bytes *key = keys[part] + 4 * search->place;
            bytes above = greater(key[0], threshold[0]);
            UNROLLED for (size_t p = 1; p < 4; p++)
                above = greater((bytes)__builtin_elementwise_sub_sat((signed_bytes)key[p], (signed_bytes)threshold[p]),
                                above);
            index[part] += index[part] - above;
        }
    }
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
        bins[part] = index[part] + 128;
        bins[PARTS + part] = index[part] + 127;
    }
}

INLINE void bin_rows(const float *const row[BLOCK_ROWS], bytes *bins) {
    const struct search *search = table(SEARCHES);
    for (const struct quad *quad = table(QUADS), *end = quad + plan()->quads; quad < end; quad++) {
        if (!quad->searches) continue;
        bytes keys[PARTS][16]; /* Byte p of the key of the quad's column c is at 4 c + p. */
        for (size_t part = 0; part < PARTS; part++) {
            UNROLLED for (size_t i = 0; i < 16; i++) {
#define QUAD(sixteen) *(const quad_keys *)(row[part * LANES + row_of(16 * sixteen + i)] + quad->column)
                words bits = JOIN(QUAD);
                keys[part][i] = (bytes)(KEYS_OF(bits, signed_words) ^ 0x80808080);
            }
            interleave(keys[part], 16);
        }
        for (size_t left = quad->searches; left; left--, bins += 2 * PARTS) find_bins(search++, keys, bins);
    }
}

/* Take the rows that are at this twig on to its exits. */
INLINE void climb(const struct twig *twig, const bytes *bins, bytes at[PARTS]) {
    const bytes zero = {};
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
#define BINS(split) ((const bytes *)((const uint64_t *)bins + twig->columns[split]))[part]
        bytes first = greater(BINS(1), shuffle(twig->heap, zero + 1));
        bytes node = 2 - first;
        bytes second = greater(choose(first, BINS(3), BINS(2)), shuffle(twig->heap, node));
        node += node - second;
        bytes bin = choose(second, choose(first, BINS(7), BINS(5)), choose(first, BINS(6), BINS(4)));
        node += node - greater(bin, shuffle(twig->heap, node));
        at[part] = choose((bytes)(at[part] == shuffle(twig->heap, zero)), shuffle(twig->heap, node), at[part]);
    }
}

INLINE void add_leaves(const struct tree *tree, const bytes at[PARTS], size_t width, floats *sums) {
    const uint8_t *planes = (const uint8_t *)table(PLANES) + tree->first_exit;
    size_t exits = tree->exits, stride = (exits + 15) & -16;
    for (; width; width--, planes += 4 * stride) {
        UNROLLED for (size_t part = 0; part < PARTS; part++) {
            bytes values[4];
            fetch(planes, stride, exits, at[part], values);
            interleave(values, 4);
            UNROLLED for (size_t i = 0; i < 4; i++)
                *sums++ += (floats)values[i];
        }
    }
}

/* Not inlined, so that the walk has all the registers to itself. */
__attribute__((noinline)) static void walk_below(const struct tree *tree, const uint8_t at[BLOCK_ROWS],
                                                 const uint32_t *keys, float *sums) {
    const uint32_t *exits = (const uint32_t *)table(EXITS) + tree->first_exit;
    const float *leaves = table(LEAVES);
    size_t width = plan()->width;
    uint32_t reached[BLOCK_ROWS];
    UNROLLED for (size_t byte = 0; byte < BLOCK_ROWS; byte++)
        reached[row_of(byte)] = exits[at[byte]];
    walk(reached, BLOCK_ROWS, keys, keys_per_row(), tree->steps_below);
    for (size_t k = 0; k < width; k++, sums += BLOCK_ROWS)
        for (size_t r = 0; r < BLOCK_ROWS; r++) sums[r] += leaves[reached[r] + k];
}

void SCORE_BLOCK(const float *rows, size_t stride, size_t count, float *scores) {
    const size_t width = plan()->width, outputs = shape()->outputs;
    const float *row[BLOCK_ROWS];
    for (size_t r = 0; r < BLOCK_ROWS; r++) row[r] = rows + (r < count ? r : 0) * stride;

    bytes bins[(2 * plan()->searches + 1) * PARTS];
    uint32_t keys[plan()->has_deep_trees ? keys_per_row() * BLOCK_ROWS : 1];
    bin_rows(row, bins);
    if (plan()->has_deep_trees)
        for (size_t r = 0; r < BLOCK_ROWS; r++) make_keys(row[r], keys + r * keys_per_row());

    double totals[outputs * BLOCK_ROWS];
    floats sums[width * PARTS * 4];
    for (size_t i = 0; i < outputs * BLOCK_ROWS; i++) totals[i] = 0;
    const struct tree *tree = table(TREES);
    const struct twig *twig = table(TWIGS);
    for (const struct run *run = table(RUNS), *end = run + plan()->runs; run < end; run++) {
        for (size_t i = 0; i < width * PARTS * 4; i++) sums[i] = (floats){};
        for (const struct tree *last = tree + run->trees; tree < last; tree++) {
            bytes at[PARTS] = {};
            for (const struct twig *next = twig + tree->twigs; twig < next; twig++) climb(twig, bins, at);
            if (tree->steps_below) {
                bytes stored[PARTS];
                UNROLLED for (size_t part = 0; part < PARTS; part++)
                    stored[part] = at[part];
                walk_below(tree, (const uint8_t *)stored, keys, (float *)sums);
            } else {
                add_leaves(tree, at, width, sums);
            }
        }
        for (size_t i = 0; i < width * BLOCK_ROWS; i++) totals[run->output * BLOCK_ROWS + i] += ((float *)sums)[i];
    }
    finish_forest(totals, BLOCK_ROWS, count, scores);
}
