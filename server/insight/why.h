/* LAPSE WHY: why a key is gone, or when it will go.
 *
 * Every removal is noted in a ring, by the key's hash and not its name, so a note takes 32 bytes and an expiry storm
 * only writes memory in order. There is no index: a question searches the ring from its newest end. The callers of
 * commands are in a second ring, where many removals share one. Replicas keep a ring too, for when they are promoted.
 */
#pragma once

#include "common/containers/recent.h"
#include "server/insight/base.h"

/* The client whose command has removed a key. Long texts are cut. */
typedef struct removal_caller {
    const char *command;
    const char *within; /* the client's own request, such as "exec", if the command was a part of that; else NULL */
    int port;
    uint8_t host_length, user_length, name_length;
    char host[48], user[56], name[64];
} removal_caller;

enum { CALLER_CACHE_SLOTS = 256 };

typedef struct removal_log {
    insight_host *host;
    recent removals, callers;
    uint32_t caller_cache[CALLER_CACHE_SLOTS]; /* the numbers of recent callers, by client and command */
    int64_t maxmemory_bytes;                   /* for which the rings' limits were worked out */
    int64_t complete_since_ms;                 /* no removal after this time has been forgotten */
} removal_log;

extern const metric removal_log_metrics[];

/* It must not move afterwards. */
void removal_log_init(removal_log *log, insight_host *host);
void removal_log_free(removal_log *log);

/* Fits the rings to the budget, if `maxmemory` has changed. */
void removal_log_follow_budget(removal_log *log);

/* Times are Unix milliseconds. A number that is not known, or does not apply, is WHY_UNKNOWN. */
enum { WHY_UNKNOWN = -1 };

typedef struct why_answer {
    /* "exists", "expired", "evicted", "deleted", "renamed", "flushed", "swapped" or "unknown" */
    const char *status;
    bool exists;
    int64_t bytes, idle_ms; /* now, or at the removal */
    int64_t remembers_since_ms;

    /* For a key that is gone. */
    int64_t at_ms;
    bool is_certain;              /* false if a large database was flushed, which may not have held the key */
    const removal_caller *caller; /* or NULL. It is valid until the data changes. */

    /* For a key that exists. */
    int64_t expires_at_ms, ttl_ms;
    bool has_rule_ttl;
    double eviction_rank; /* the share of the evictable keys that would go before it; negative if it cannot go */
} why_answer;

/* The caller must have checked that the user may read the key. This is no use of the key. */
why_answer why_explain(removal_log *log, int database, slice key);

/* Writes the answer as a map. */
void why_reply(const why_answer *answer, reply *reply);

void why_command(removal_log *log, call *call);
