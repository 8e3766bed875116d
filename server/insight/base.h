/* What the modules that explain the cache share: their view of the node, their memory budget, the events that they
 * learn from, and the rules for who may see a key's name. */
#pragma once

#include "server/acl/user.h"
#include "server/dispatch/dispatcher.h"

typedef struct insight_host {
    store *store;
    dispatcher *dispatcher;
    cluster_clock *clock;
    meter memory; /* for all that these modules allocate. It counts against neither `maxmemory` nor the allowance. */
    uint64_t replica_reads;  /* the hits and misses that replicas have reported, of all keys */
    uint64_t replica_misses; /* the misses among them */
} insight_host;

/* Each module's percentage of the budget. */
typedef enum insight_share {
    SHARE_MISSES = 40,
    SHARE_WHY = 30,
    SHARE_PATTERNS = 20,
    SHARE_HOT_KEYS = 10
} insight_share;

/* The budget is 1% of `maxmemory`, or 2 MB if that is more. So it can change at any time. */
static inline size_t insight_budget_bytes(const insight_host *host, insight_share share) {
    return MAX((size_t)host->store->host.options->maxmemory_bytes / 100, (size_t)2000000) / 100 * share;
}

/* The hits and misses of the whole group, sampled or not, since the start or CONFIG RESETSTAT. */
static inline uint64_t insight_total_reads(const insight_host *host) {
    return host->store->counters.hits + host->store->counters.misses + host->replica_reads;
}

/* What has happened to a key, on this primary or on a replica below it. It is valid only during the callback. */
typedef struct key_event {
    key_event_kind kind;
    int database;
    slice key;
    uint64_t hash, rank; /* the table's hash, and key_sample_rank of it. Neither depends on the database. */
    uint32_t count;      /* the events that it stands for */

    /* The key as the primary has it now, or just before its removal; else NULL, 0 and NEVER. A replica's report comes
     * late, so its hit may have no entry, and its miss may have one. */
    const entry *entry;
    size_t entry_bytes;
    int64_t deadline_ms;

    uint64_t traffic_bytes; /* only in the sample of requests: of all `count` requests and their replies */
} key_event;

key_event key_event_of(const key_ref *key, key_event_kind kind, uint32_t count);

/* The flags in the row of each command that explains the cache. */
enum { INSIGHT_FLAGS = ADMIN | NEEDS_PRIMARY | NOT_IN_SCRIPT };

/* Each such command begins with this. On a replica, it replies with the primary's address and returns false. */
bool insight_admits(call *call);

/* The user whose rights decide which names the call may show, or NULL if it may read every key. */
const user *insight_viewer(const call *call);

/* `viewer` may be NULL, as above. */
bool insight_may_show(const user *viewer, int database, slice key);
