/* Clients that write and read throughout a simulation, and remember what they were promised. Each stays with a node for
 * as long as that answers, and then goes to the one that Sentinel names, or to any.
 *
 * They fail the test if a read shows a dead key, or if two nodes acknowledge writes in one term. */
#pragma once

#include "tests/sim/sentinel.h"

enum { VISITOR_COUNT = 3 };

typedef enum errand { NO_ERRAND, MARKING, LEASING, READING } errand;

typedef struct visitor {
    caller *caller;
    int node;
    errand errand;
    size_t number;    /* of its write */
    uint64_t term;    /* that the node led when it was asked, or 0 */
    bool is_promised; /* the node knew of voters when it was asked */
    int64_t asked_ms, rests_until_ms;
} visitor;

typedef struct crowd {
    const sentinel *sentinel;
    generator random;
    visitor all[VISITOR_COUNT];
    buffer marks;            /* a bool for each write of a bit: whether it has to be there */
    buffer leases;           /* an int64_t for each write of a key that expires: when it is dead for sure */
    buffer owners;           /* a byte for each term: one more than the node that has acknowledged writes in it */
    bool may_share_terms;    /* since a node has forgotten its votes, or has a copy that votes too */
    int64_t acknowledged_ms; /* when the latest acknowledged write was asked for */
} crowd;

void crowd_run(crowd *crowd);

/* Fails unless the node holds every acknowledged write. */
void crowd_expect_writes(const crowd *crowd, int node);

/* The writes so far, and those under way, may be lost. */
void crowd_waive_writes(crowd *crowd);

/* The cluster closes the connections. */
void crowd_free(crowd *crowd);
