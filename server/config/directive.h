/* What one line of a file, or one flag, does to the registry, and the error if it is wrong.
 *
 * Errors quote a value only if it is the single word of a directive that holds no secret. Anywhere else, a slip could
 * have put a password among the words. */
#pragma once

#include "server/config/registry.h"

typedef struct directive {
    const char *origin; /* "path:line", or "command line" */
    slice name;
    const slice *values;
    size_t count;
} directive;

/* Sets the option that it names. `include`, `user` and `rename-command` are no options: load.c takes those. */
bool directive_apply(config *config, const directive *directive, buffer *problem);

/* Whether it has one value, or more if it takes many, and no comment after them. */
bool directive_check_count(const directive *directive, bool takes_many, buffer *problem);

/* Appends the origin and the message to `problem`, and returns false. */
bool fail_at(buffer *problem, const char *origin, const char *format, ...) PRINTF_LIKE(3);
