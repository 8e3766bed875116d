/* One row per figure that a node shows. INFO and the reference page come from it.
 *
 * A module has a table of rows, ending in an empty one, which are read against the module's own struct. */
#pragma once

#include "common/buffer.h"

typedef enum metric_kind {
    METRIC_COUNTER,  /* a uint64_t at `offset` that only grows, until CONFIG RESETSTAT */
    METRIC_GAUGE,    /* the number that `read` returns */
    METRIC_CONSTANT, /* the text in `constant` */
    METRIC_TEXT,     /* the text that `write` appends */
    METRIC_LINES,    /* whole `name:value` lines, each ending in CRLF, that `write` appends */
} metric_kind;

typedef struct metric {
    const char *section, *name;
    metric_kind kind;
    size_t offset;
    int64_t (*read)(const void *module);
    void (*write)(const void *module, buffer *text);
    const char *constant;
    bool (*applies)(const void *module); /* NULL for always */
    const char *help;
} metric;
