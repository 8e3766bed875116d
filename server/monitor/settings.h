/* The options of measuring commands. */
#pragma once

#include "common/option.h"

enum { PERCENTILE_LIMIT = 32 };

typedef struct percentiles {
    size_t count;
    double values[PERCENTILE_LIMIT];
} percentiles;

typedef struct monitor_options {
    int64_t slow_us, slowlog_length;
    int64_t spike_ms;
    bool shows_latency;
    percentiles percentiles;
} monitor_options;

extern const option monitor_option_table[];
