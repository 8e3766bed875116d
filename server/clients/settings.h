/* The options of connections and notifications. */
#pragma once

#include "common/option.h"

typedef enum channel_default { ALL_CHANNELS, NO_CHANNELS } channel_default;

typedef struct client_options {
    buffer password, user_file;
    channel_default new_channels;
    int64_t denial_log_length;
    bool protected_mode;
    int64_t max_clients, idle_timeout_seconds;
    int64_t argument_limit_bytes, input_limit_bytes;
    int64_t tracked_key_limit;
    unsigned notifications; /* a bit for each letter of `notify-keyspace-events` */
} client_options;

extern const option client_option_table[];
