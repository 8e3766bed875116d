/* How a node becomes the leader, as in Raft: it asks the voters for their votes in a new term. Sentinel picks the
 * candidate, so the winner may be behind. It then catches up from the node that holds the most, opens the term, and
 * announces that to the voters.
 *
 * A replica that Sentinel has promoted dials its old primary and the voters. A node that already shows itself as a
 * primary dials nobody, so that it cannot undo a failover. It asks only the nodes that still connect to follow it, by
 * turning their links around.
 *
 * Without voters there is no quorum to wait for, and the same steps only keep the writes that can be kept. */
#pragma once

#include "replication/sender.h"

struct failover;

/* What the node shows itself as while it runs: a primary that has started or been challenged, or a replica that is
 * being promoted. */
typedef enum candidacy { AS_PRIMARY, AS_REPLICA } candidacy;

/* In the order in which they are passed. */
typedef enum election_phase {
    NO_ELECTION,
    TAKING_OVER, /* the old primary is asked first, so that its last writes are acknowledged and none is left behind */
    REQUESTING_VOTES,
    CATCHING_UP, /* it has won, and voted for itself */
    ANNOUNCING,  /* the term is open */
} election_phase;

typedef struct election {
    election_phase phase;
    candidacy candidacy;
    bool is_invited; /* by the primary, for FAILOVER */
    uint64_t term;
    int64_t phase_started_ms;
    list_node vote_links;     /* one for each node that it asks */
    struct vote_link *source; /* the old primary's while taking over, and then the one that it catches up from */
    position goal;            /* of catching up */
} election;

static inline bool election_is_running(const election *election) {
    return election->phase != NO_ELECTION && election->phase != ANNOUNCING;
}

void election_begin(struct failover *failover, candidacy candidacy);

/* As a replica that never goes on without its primary's vote, however long that is silent (switchover.h). */
void election_accept_invitation(struct failover *failover);

/* In any phase. A replica goes back to its primary. */
void election_cancel(struct failover *failover);

/* Turns the link of a replica that has said hello around, to ask it for its vote. */
void election_recall(struct failover *failover, sender *sender);

/* How that voter, which may be this node, has voted in this election so far. */
vote election_vote_of(const struct failover *failover, uint64_t id);

/* Reads its links, and moves on as far as it can. */
void election_run(struct failover *failover);

/* Returns when it next has something to do, on the local clock. */
int64_t election_send(struct failover *failover);
