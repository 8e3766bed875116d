/* FAILOVER: a planned switch where no Sentinel watches. The primary pauses writes, waits for a replica to catch up, and
 * invites it to campaign (election.h).
 *
 * An invited replica leads only with the primary's promise. Until the primary has given that it can call the switch
 * off, and from then on it never takes a write again. So no abort, timeout or lost link leaves two primaries. */
#pragma once

#include "common/metric.h"
#include "replication/failover/voter_set.h"
#include "server/dispatch/command.h"

struct node;

typedef enum switchover_state { NO_SWITCHOVER, AWAITING_SYNC, HAS_INVITED, HAS_VOTED } switchover_state;

typedef struct switchover {
    switchover_state state;
    endpoint wanted; /* its port is 0 if any replica will do */
    voter invited;
    bool is_forced;
    int64_t started_ms, deadline_ms;
} switchover;

/* Their context and module is the node. */
extern const command_family switchover_commands;
extern const metric switchover_metrics[];

/* Both the primary's part and the replica's. Comes before a primary that has promised would claim a new term. */
void switchover_run(struct node *node);

/* Whether this node still stands by its invitation to that candidate. */
bool switchover_consents(const struct node *node, uint64_t candidate);
