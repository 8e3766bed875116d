/* Reports a broken invariant, and aborts. */
#include "common/invariant.h"

#include <stdio.h>
#include <stdlib.h>

void invariant_broken(const char *what, const char *file, int line) {
    fprintf(stderr, "lapsed: broken invariant at %s:%d: %s\n", file, line, what);
    abort();
}
