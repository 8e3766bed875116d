/* The options of measuring commands. */
#pragma once

#include "common/option.h"

enum { PERCENTILE_LIMIT = 32 };

typedef struct percentiles {
    size_t count;
    double values[PERCENTILE_LIMIT];
} percentiles;

typedef enum command_log_kind { SLOW_COMMANDS, LARGE_REQUESTS, LARGE_REPLIES, COMMAND_LOG_KINDS } command_log_kind;

typedef struct command_log_options {
    int64_t threshold; /* in microseconds or bytes; -1 logs nothing */
    int64_t length;
} command_log_options;

typedef struct monitor_options {
    command_log_options logs[COMMAND_LOG_KINDS];
    int64_t spike_ms;
    bool shows_latency;
    percentiles percentiles;
} monitor_options;

extern const option monitor_option_table[];
