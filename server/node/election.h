/* How a node comes to lead: it gathers promises of a new term, catches up from whoever holds the most, opens the term,
 * and tells the voters.
 *
 * A replica that has been promoted calls on its old primary and on the voters. A node that already shows itself as a
 * primary calls on nobody, so that it cannot undo a failover. It asks only the nodes that still come to follow it, and
 * does so by turning their links around.
 *
 * Without voters there is no quorum to wait for, and the same steps only keep what can be kept. */
#pragma once

#include "replication/sender.h"

struct node;

typedef enum candidacy { AS_INCUMBENT, AS_SUCCESSOR } candidacy;

typedef enum election_phase {
    NO_ELECTION,
    TAKING_OVER, /* the old primary is asked first, so that its last writes are acknowledged and none is left behind */
    REQUESTING_VOTES,
    CATCHING_UP, /* it has promised the term itself */
    ANNOUNCING,  /* the term is open */
} election_phase;

typedef struct election {
    election_phase phase;
    candidacy candidacy;
    bool is_invited;
    uint64_t term;
    int64_t phase_started_ms;
    list_node vote_links;     /* one for each node that it asks */
    struct vote_link *source; /* the old primary's while taking over, and then the one that it catches up from */
    position goal;
} election;

static inline bool election_is_running(const election *election) {
    return election->phase != NO_ELECTION && election->phase != ANNOUNCING;
}

void election_begin(struct node *node, candidacy candidacy);

/* As a successor that never passes over its primary, however long that is silent (switchover.h). */
void election_accept_invitation(struct node *node);

/* In any phase. A successor goes back to its primary. */
void election_cancel(struct node *node);

/* Takes over the link of a follower that has said hello. */
void election_recall(struct node *node, sender *sender);

/* Reads its links, and moves on as far as it can. */
void election_run(struct node *node);

/* Returns when it next has something to do, on the local clock. */
int64_t election_send(struct node *node);
