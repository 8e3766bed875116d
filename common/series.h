/* Writes the samples of one series in Prometheus's text format. */
#pragma once

#include "common/containers/buffer.h"
#include "common/containers/histogram.h"

typedef struct series {
    buffer *text;
    slice name;
    slice fixed_labels; /* as they are written between the braces */
    const char *labels; /* the names of the others, separated by commas; or NULL */
    int64_t per_unit;
    uint64_t bounds_us;
} series;

/* The label values of a sample, one for each name in `labels`. They may hold any UTF-8, and must come from a bounded
 * set. */
#define LABEL_VALUES(...) ((const char *const[]){__VA_ARGS__})

void series_add(series *series, const char *const *label_values, int64_t value);
void series_add_histogram(series *series, const char *const *label_values, const histogram *durations_us);
