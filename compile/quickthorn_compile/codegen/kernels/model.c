#include "model.h"

uint32_t quickthorn_columns(void) { return shape()->columns; }

uint32_t quickthorn_outputs(void) { return shape()->outputs; }
