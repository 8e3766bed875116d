/* What both ends of a link take from their node. */
#pragma once

#include "common/clock.h"
#include "common/log.h"
#include "common/option.h"
#include "replication/dataset.h"
#include "replication/failover/role.h"

enum { PROTOCOL_VERSION = 1 };

/* A replica that is no voter acknowledges new records no more often than this. Being woken for acknowledgements costs
 * a primary as much as sending does, so one with many links asks for fewer. */
enum { ACKNOWLEDGE_EVERY_MS = 10, MANY_LINKS = 16, ACKNOWLEDGE_AMONG_MANY_MS = 100 };

static inline int64_t acknowledge_every_ms(bool is_one_of_many) {
    return is_one_of_many ? ACKNOWLEDGE_AMONG_MANY_MS : ACKNOWLEDGE_EVERY_MS;
}

/* A welcome has the key counts of no more databases than this. */
enum { COUNTED_DATABASES = 256 };

typedef struct replication_options {
    int64_t backlog_bytes, timeout_seconds, reads_bytes_per_second, max_staleness_ms;
    buffer user, password, announced_host;
    int64_t announced_port;
    bool serves_stale_data, is_announced;
    int64_t min_replicas, min_replicas_lag_seconds;
} replication_options;

extern const option replication_option_table[];

typedef struct replication_host {
    const replication_options *options;
    dataset *dataset;
    cluster_clock *clock;
    const logger *logger;
    meter *meter;
    const role *role;
    memory_account *account; /* whose `links` that meter is; NULL where only files are read */
} replication_host;
