/* The leader's care of the voter set: it forms one, replaces voters that are gone, and says which writes they hold.
 *
 * It changes the set only when a quorum has saved the current one and holds all that was written before it. So a
 * candidate that asks a quorum of an older set hears of the newer, and the new voters lack no acknowledged write. */
#pragma once

#include "replication/sender.h"

struct failover;

typedef struct membership {
    uint64_t changed_at_offset;          /* the node's, when the voter set last changed */
    bool is_first_term;                  /* in which there are voters */
    bool is_in_force;                    /* a quorum has agreed to some voter set of this term */
    bool lacks_quorum;                   /* so the leader refuses writes */
    int64_t present_ms[VOTER_SET_LIMIT]; /* when each voter was last connected and answering */
    int64_t quorum_ms;                   /* and a quorum of them */
} membership;

/* For a new term. */
void membership_restart(struct failover *failover);

/* In each turn. It does nothing unless the node leads. */
void membership_run(struct failover *failover);

/* The offset up to which a quorum holds the writes, or UINT64_MAX if there are no voters. */
uint64_t membership_safe_offset(const struct failover *failover);

/* The link on which the node with this id follows this one, or NULL. */
const sender *membership_link_of(const struct failover *failover, uint64_t id);
