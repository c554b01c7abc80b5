/* Puts the code that tl2cgen generates, which sums the leaves for one row, behind the library's interface. */

#include "functions.h"

union Entry {
    int missing; /* -1 for a missing value. A double made from a float never has those low bits. */
    double fvalue;
};

void predict(union Entry *row, int margin_only, double *sums);

const char *quickthorn_kernel(void) { return "tl2cgen"; }

void quickthorn_predict(const float *rows, size_t count, float *scores) {
    size_t columns = shape()->columns, outputs = shape()->outputs;
    union Entry entries[columns];
    double sums[outputs];
    for (; count; count--, rows += columns, scores += outputs) {
        for (size_t i = 0; i < columns; i++) {
            entries[i].fvalue = rows[i];
            if (rows[i] != rows[i]) entries[i].missing = -1;
        }
        for (size_t k = 0; k < outputs; k++) sums[k] = 0;
        predict(entries, 1, sums);
        finish_forest(sums, 1, 1, scores);
    }
}
