/* Says which voters a node is waiting for, while it refuses commands for want of them: a leader that has lost its
 * quorum, or a candidate that cannot win. The log, errors, INFO and /readyz all take it from here. */
#pragma once

#include "replication/failover/voter_set.h"

struct failover;

typedef struct missing_voters {
    size_t count; /* 0 while nothing is refused */
    voter voters[VOTER_SET_LIMIT];
    /* The error reply. Behind its first word come the voters' addresses and the way out. */
    char error[sizeof(voter_names) + 256];
} missing_voters;

/* In each turn. */
void missing_voters_update(struct failover *failover);

/* The error without its first word, or NULL if there is none. */
static inline const char *missing_voters_text(const missing_voters *missing) {
    return missing->count ? strchr(missing->error, ' ') + 1 : NULL;
}

/* The voters that have not voted for this node in its election. */
voter_names missing_voters_in_election(const struct failover *failover);
