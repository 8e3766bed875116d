/* The connections on which MIGRATE sends keys, and a pool of idle ones. Without the pool, a tool that moves one key at
 * a time would use up the machine's ports. */
#pragma once

#include "common/clock.h"
#include "common/containers/list.h"
#include "replication/link.h"

typedef struct target_link {
    list_node in_pool;
    frame_link link;
    endpoint address;
    buffer greeting; /* the AUTH and SELECT with which it began; only a caller that gives the same may use it again */
    int64_t idle_since_ms;
} target_link;

typedef struct target_pool {
    const cluster_clock *clock;
    meter *meter;
    /* Never fails at once: the transport is congested until it has connected, or else it ends. */
    transport *(*dial)(void *context, const endpoint *address);
    void *context;

    list_node idle; /* oldest first; it needs list_init */
    size_t idle_count;
} target_pool;

/* A reply of one line may be this long. */
enum { TARGET_REPLY_LIMIT_BYTES = 4 * KIB };

/* A new connection, with the greeting in its output. */
target_link *target_link_open(target_pool *pool, const endpoint *address, slice greeting);
void target_link_close(target_pool *pool, target_link *link);

/* An idle connection on which this greeting has been accepted, or NULL. */
target_link *target_pool_take(target_pool *pool, const endpoint *address, slice greeting);

/* Keeps a connection whose requests have all been answered. */
void target_pool_keep(target_pool *pool, target_link *link);

/* Closes the idle connections that are old or have ended. Returns when to do so again, on the local clock. */
int64_t target_pool_sweep(target_pool *pool);

void target_pool_free(target_pool *pool);
