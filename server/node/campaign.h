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

typedef enum campaign_phase {
    NO_CAMPAIGN,
    TAKING_OVER, /* the old primary is asked first, so that its last writes are acknowledged and none is left behind */
    CANVASSING,
    CATCHING_UP, /* it has promised the term itself */
    ANNOUNCING,  /* the term is open */
} campaign_phase;

typedef struct campaign {
    campaign_phase phase;
    candidacy candidacy;
    bool is_invited;
    uint64_t term;
    int64_t phase_started_ms;
    list_node ballots;     /* one for each node that it asks */
    struct ballot *source; /* the old primary's while taking over, and then the one that it catches up from */
    position goal;
} campaign;

static inline bool campaign_is_running(const campaign *campaign) {
    return campaign->phase != NO_CAMPAIGN && campaign->phase != ANNOUNCING;
}

void campaign_begin(struct node *node, candidacy candidacy);

/* As a successor that never passes over its primary, however long that is silent (switchover.h). */
void campaign_accept_invitation(struct node *node);

/* In any phase. A successor goes back to its primary. */
void campaign_cancel(struct node *node);

/* Takes over the link of a follower that has said hello. */
void campaign_recall(struct node *node, sender *sender);

/* Reads its links, and moves on as far as it can. */
void campaign_run(struct node *node);

/* Returns when it next has something to do, on the local clock. */
int64_t campaign_send(struct node *node);
