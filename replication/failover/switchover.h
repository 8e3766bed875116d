/* FAILOVER: a planned switch. The primary holds writes back, waits for a replica to catch up,
 * and invites it to run an election (election.h).
 *
 * An invited replica leads only with the primary's vote. Until the primary has cast that it can call the switch off,
 * and from then on it never takes a write again. So no abort, timeout or lost link leaves two primaries. */
#pragma once

#include "replication/failover/voter_set.h"

struct failover;

typedef enum switchover_state { NO_SWITCHOVER, AWAITING_SYNC, HAS_INVITED, HAS_VOTED } switchover_state;

typedef struct switchover {
    switchover_state state;
    endpoint wanted; /* its port is 0 if any replica will do */
    voter invited;
    bool is_forced;
    int64_t deadline_ms;
} switchover;

/* Both return NULL, or why not, in Redis's words. */
const char *switchover_begin(struct failover *failover, const switchover *plan);
const char *switchover_abort(struct failover *failover);

/* Both the primary's part and the replica's. It has to run before a primary that has voted would run for a new term. */
void switchover_run(struct failover *failover);

/* Whether this node's invitation to that candidate still holds. */
bool switchover_consents(const struct failover *failover, uint64_t candidate);
