/* Whether a node is a primary or a replica. This one value decides who may change the data, what Sentinel is told and
 * which commands are refused. Only failover.h changes it; the store and the stream read it through a pointer.
 *
 * Clients and Sentinel see the first three as `master`. Not every candidate in an election has ROLE_CANDIDATE: a
 * promoted replica stays ROLE_REPLICA until it leads. */
#pragma once

#include "common/basics.h"

typedef enum role {
    ROLE_CANDIDATE,  /* it has no primary, but has to win an election before it takes writes. Every node starts so. */
    ROLE_RECOVERING, /* a candidate that is loading its files, or taking newer data from another node */
    ROLE_LEADER,     /* the primary that takes writes */
    ROLE_REPLICA,
    ROLE_COUNT,
} role;

/* Whether the data changes only by records from a link or a file. Else this node makes the records. */
static inline bool role_applies_records(role role) { return role == ROLE_RECOVERING || role == ROLE_REPLICA; }

bool role_may_become(role from, role to);
