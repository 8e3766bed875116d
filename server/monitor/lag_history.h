/* The last five minutes, for the lag page: each replica's highest lag in each second, the node's own figures, and when
 * it saw a failover. It takes 19 KB, and 1.5 KB for each of at most REPLICA_REGISTRY_LIMIT replicas. All times are on
 * the local clock. */
#pragma once

#include "replication/history.h"
#include "replication/lag/replica_registry.h"

enum { LAG_HISTORY_SECONDS = 300, FAILOVER_MARK_LIMIT = 32 };

typedef struct node_figures {
    uint64_t data_bytes, commands, hits, misses, expired, evicted;
    uint64_t compressing_us;
} node_figures;

/* The node at one moment. */
typedef struct lag_sample {
    int64_t ms;
    bool is_primary;
    const char *history_id; /* NULL while the node has not taken up its primary's */
    int64_t staleness_us;   /* negative if it is unknown */
    const buffer *replicas; /* replica_status */
    node_figures figures;
} lag_sample;

typedef struct lag_history {
    buffer seconds; /* a ring of the last figures of each second */
    buffer series;  /* pointers to the replicas' rings of lags, in the order of their names */
    buffer marks;   /* oldest first */
    bool was_primary;
    char history_id[HISTORY_ID_BYTES + 1];
} lag_history;

/* It holds no memory until the first sample. */
lag_history lag_history_make(meter *meter);

void lag_history_add(lag_history *history, const lag_sample *sample);

/* Appends the lines `mark`, `figures` and `lags` (see lag_page.h), the latter two only from `since_second` on. */
void lag_history_write(const lag_history *history, int64_t since_second, int64_t now_ms, buffer *text);

/* Leaves it empty. */
void lag_history_free(lag_history *history);
