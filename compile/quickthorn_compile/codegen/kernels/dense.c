/* Layers of weights, in double precision. Rows go through side by side, so that the inner loops vectorise. */

#include "functions.h"

enum { NETWORK = SHAPE + 1, LAYERS, UNITS, WEIGHTS };
enum { GROUP_ROWS = 8, GROUP_MAX_UNITS = 2048 /* Wider layers go row by row, to spare the stack. */ };

struct network {
    uint32_t layers, widest;
};

struct layer {
    uint32_t units, function, minus_row;
};

/* A unit has weights for `inputs` inputs from `first` on, and then its bias. */
struct unit {
    uint32_t first, inputs;
};

INLINE void score_group(const float *rows, const size_t group, float *scores) {
    const struct network *network = table(NETWORK);
    const struct layer *layer = table(LAYERS);
    const struct unit *unit = table(UNITS);
    const double *weight = table(WEIGHTS);
    size_t columns = shape()->columns;
    double buffers[2][network->widest * group], *in = buffers[0], *out = buffers[1];

    for (size_t i = 0; i < columns; i++)
        for (size_t r = 0; r < group; r++) in[i * group + r] = rows[r * columns + i];
    for (uint32_t left = network->layers; left; left--, layer++) {
        for (size_t u = 0; u < layer->units; u++, unit++, weight++) {
            double sums[GROUP_ROWS] = {0};
            const double *input = in + unit->first * group;
            for (size_t i = 0; i < unit->inputs; i++, weight++, input += group)
                for (size_t r = 0; r < group; r++) sums[r] += *weight * input[r];
            for (size_t r = 0; r < group; r++) out[u * group + r] = sums[r] + *weight;
            if (layer->minus_row)
                for (size_t r = 0; r < group; r++) out[u * group + r] -= rows[r * columns + u];
        }
        apply(layer->function, out, layer->units, group);
        double *done = out;
        out = in, in = done;
    }
    write_scores(in, group, group, scores);
}

const char *quickthorn_kernel(void) { return "dense"; }

void quickthorn_predict(const float *rows, size_t count, float *scores) {
    size_t columns = shape()->columns, outputs = shape()->outputs, done = 0;
    if (((const struct network *)table(NETWORK))->widest <= GROUP_MAX_UNITS)
        for (; done + GROUP_ROWS <= count; done += GROUP_ROWS)
            score_group(rows + done * columns, GROUP_ROWS, scores + done * outputs);
    for (; done < count; done++) score_group(rows + done * columns, 1, scores + done * outputs);
}
