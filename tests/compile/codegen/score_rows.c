/* score_rows LIBRARY < rows > scores: loads a model's library as any program would, and names its kernel. */

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

static float rows[1 << 16], scores[1 << 16];

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fputs(dlerror(), stderr), 1;
    uint32_t (*columns)(void) = dlsym(library, "quickthorn_columns");
    uint32_t (*outputs)(void) = dlsym(library, "quickthorn_outputs");
    const char *(*kernel)(void) = dlsym(library, "quickthorn_kernel");
    void (*predict)(const float *, size_t, float *) = dlsym(library, "quickthorn_predict");

    size_t count = fread(rows, sizeof *rows * columns(), sizeof rows / sizeof *rows / columns(), stdin);
    predict(rows, count, scores);
    fwrite(scores, sizeof *scores * outputs(), count, stdout);
    fputs(kernel(), stderr);
    return 0;
}
