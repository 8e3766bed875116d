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

void why_command(removal_log *log, call *call);
