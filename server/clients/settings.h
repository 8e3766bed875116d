/* The options of connections, users and notifications. */
#pragma once

#include "common/option.h"

typedef enum channel_default { ALL_CHANNELS, NO_CHANNELS } channel_default;

typedef enum replica_reads { REPLICA_READS_LOCAL, REPLICA_READS_FRESH } replica_reads;
typedef enum replica_writes { REFUSE_WRITES, FORWARD_WRITES } replica_writes;

typedef enum client_class { CLASS_NORMAL, CLASS_REPLICA, CLASS_PUBSUB, CLIENT_CLASSES } client_class;

/* A client is closed once this much waits to be sent to it: the hard limit at once, the soft one after so many seconds
 * on end. 0 is no limit. */
typedef struct output_limit {
    int64_t hard_bytes, soft_bytes, soft_seconds;
} output_limit;

enum { ZONE_BYTES = 256 };

typedef struct client_options {
    buffer password, user_file;
    channel_default new_channels;
    int64_t denial_log_length;
    bool protected_mode;
    int64_t max_clients, idle_timeout_seconds;
    int64_t argument_limit_bytes, input_limit_bytes;
    int64_t allowance_bytes; /* 0 is `auto` */
    output_limit output_limits[CLIENT_CLASSES];
    memory_share client_memory; /* maxmemory-clients */
    replica_writes replica_writes;
    int64_t forward_timeout_ms;
    int64_t tracked_key_limit;
    replica_reads replica_reads;
    int64_t fresh_timeout_ms;
    unsigned notifications; /* a bit for each letter of `notify-keyspace-events` */
    char zone[ZONE_BYTES];  /* availability-zone */
} client_options;

extern const option client_option_table[];
