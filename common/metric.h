/* One row per figure that a node shows. INFO, /metrics and the reference page come from it.
 *
 * A module has a table of rows, ending in an empty one, which are read against the module's own struct.
 *
 * A counter or a gauge is also a Prometheus series: `lapse_` and its name, which for a counter loses a leading `total_`
 * and gains a trailing `_total`. Other rows are series if they name one: a constant has the value 1, and text needs
 * `read` or `collect`. A series is a histogram if its row has `bounds_us`, else a counter if its name ends in `_total`,
 * else a gauge. */
#pragma once

#include "common/series.h"

typedef enum metric_kind {
    METRIC_COUNTER,   /* a uint64_t at `offset` that only grows, until CONFIG RESETSTAT */
    METRIC_GAUGE,     /* the number that `read` returns */
    METRIC_SECONDS,   /* the microseconds that `read` returns, shown as seconds */
    METRIC_STATUS,    /* whether `read` returns 1 or 0, which INFO shows as `ok` or `err` */
    METRIC_CONSTANT,  /* the text in `constant` */
    METRIC_TEXT,      /* the text that `write` appends */
    METRIC_LINES,     /* whole `name:value` lines, each ending in CRLF, that `write` appends */
    METRIC_HISTOGRAM, /* a histogram of microseconds at `offset`, until CONFIG RESETSTAT; not in INFO */
    METRIC_FAMILY,    /* the samples that `collect` adds; not in INFO */
} metric_kind;

typedef struct metric {
    const char *section;
    const char *name; /* in INFO; NULL for a row that is only a series */
    metric_kind kind;
    size_t offset;
    int64_t (*read)(const void *module);
    void (*write)(const void *module, buffer *text);
    const char *constant;
    bool (*applies)(const void *module); /* NULL for always */

    /* The series' name after `lapse_`, in base units, or NO_SERIES. Rows that follow each other may share one, with
     * different labels: `expired_keys_total{cause="lazy"}`. */
    const char *series;
    const char *labels; /* the names of those that `collect` gives values for, separated by commas */
    void (*collect)(const void *module, series *series);
    int64_t per_unit;   /* how many of the row's numbers make one of the series', as 1000 for milliseconds; 0 is 1 */
    uint64_t bounds_us; /* each bit is a bucket's upper bound */

    const char *help;
} metric;

#define NO_SERIES ""

/* Each doubling from 64 µs to 67 s, for how far behind something is. */
#define DELAY_BOUNDS_US ((UINT64_C(1) << 27) - 64)
