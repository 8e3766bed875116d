/* How the nodes of a group find their primary after addresses or roles have changed.
 *
 * A node that has been without a working primary for a second is lost. So is one whose primary has stepped down:
 * Sentinel learns of replicas only from the primary, and would never move one that it had not seen by then.
 *
 * A lost node probes the voters, the primary that it was configured with, and the addresses that those name. If it
 * hears of a primary of its group, whichever of the two has dialled, it follows that one. It chooses no primary: that
 * stays Sentinel's job. */
#pragma once

#include "common/containers/list.h"
#include "replication/probe_report.h"

struct failover;

typedef struct discovery {
    list_node probes;
    int64_t in_touch_ms; /* when the node was last not lost */
    int64_t round_due_ms;
    voter moved[VOTER_SET_LIMIT]; /* where it has found voters while it was lost, by their place in the voter set */
    endpoint found;               /* the primary to follow; its port is 0 if there is none */
} discovery;

/* In each turn. Returns when it next has something to do, on the local clock. */
int64_t discovery_run(struct failover *failover);

/* Whether the node has been without a working primary for a second. */
bool discovery_is_lost(const struct failover *failover);

/* Another node has probed this one, or answered its probe. */
void discovery_hear(struct failover *failover, const probe_report *other);

/* The newest address that it knows for the voter. */
const endpoint *discovery_address_of(const struct failover *failover, const voter *voter);
