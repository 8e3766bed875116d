/* A model of a quorum of Sentinels. It gives its orders as they do, on connections of its own, but reads what INFO
 * would say straight from the nodes. Unlike them it chooses a replica blindly, and it has far less patience. */
#pragma once

#include "tests/sim/cluster.h"

#define SENTINEL_HELLO "PUBLISH __sentinel__:hello 127.0.0.1,26379,0a1b2c3d,0,cache,127.0.0.1,7000,0"

typedef struct watched {
    caller *caller;
    bool is_hidden; /* Sentinel cannot reach it */
    int64_t seen_ms, greeted_ms;
    int followed; /* as it last said, and since when */
    int64_t followed_since_ms;
    bool is_promotable;
    int64_t repoint_at_ms;
} watched;

typedef struct sentinel {
    cluster *cluster;
    generator random;
    watched nodes[NODE_LIMIT];
    int primary, chosen; /* the second is NOBODY unless a failover is under way */
    int64_t down_after_ms, failover_timeout_ms, demote_after_ms;
    int64_t look_at_ms, failover_started_ms;
} sentinel;

/* Greets the nodes. It does no more unless it is run or told to. */
sentinel sentinel_start(cluster *cluster, uint64_t seed);

/* Looks at the nodes if that is due, and acts on what it sees. */
void sentinel_run(sentinel *sentinel);

/* SENTINEL FAILOVER. */
void sentinel_fail_over(sentinel *sentinel);

/* Sends the transaction that makes a node follow another, or NOBODY. */
void sentinel_order(sentinel *sentinel, int node, int followed);

enum { VACANT_ADDRESS = NODE_LIMIT };

/* The node at the address that a node's INFO names as its primary's, or VACANT_ADDRESS. NOBODY for a primary. */
int followed_by(const cluster *cluster, int node);

/* Whether the node's INFO says `role:master` and `write_acks:quorum`, and it takes writes. */
bool leads_voters(const cluster *cluster, int node);
