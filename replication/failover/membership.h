/* The leader's care of the voter set: it forms one, replaces voters that are gone, and says which writes they hold.
 *
 * It changes the set only when a quorum has saved the current one and holds all that was written before it. So a
 * candidate that asks a quorum of an older set hears of the newer, and the new voters lack no acknowledged write.
 *
 * A replica that is about to stop says that it cannot vote, and goes on acknowledging until it is told that it may
 * leave. One without a seat waits for that too, since it may just have been given one. */
#pragma once

#include "replication/sender.h"

struct failover;

typedef struct membership {
    uint64_t changed_at_offset; /* the node's, when the voter set last changed */
    bool is_first_term;         /* in which there are voters */
    bool is_in_force;           /* a quorum has agreed to some voter set of this term */
    bool lacks_quorum;          /* so the leader refuses writes */
    bool is_agreed;             /* a quorum has saved the current set, and no voter is being replaced */
    bool has_checked_address;   /* the leader's own, in the voter set */
    int64_t began_ms;           /* the term */
    int64_t quorum_ms;          /* when a quorum was last connected and answering */
} membership;

/* For a new term. */
void membership_restart(struct failover *failover);

/* In each turn. It does nothing unless the node leads. */
void membership_run(struct failover *failover);

/* The offset up to which a quorum holds the writes, or UINT64_MAX if there are no voters. */
uint64_t membership_safe_offset(const struct failover *failover);

/* Whether the leader and the voters for whose links `agrees` is true are a quorum in this term. */
bool membership_quorum_agrees(const struct failover *failover, bool (*agrees)(const sender *link, const void *context),
                              const void *context);

/* Whether that voter, which may be this node, is there to acknowledge writes. */
bool membership_is_present(const struct failover *failover, uint64_t id);

/* Whether no change to the voters is under way that could finish. */
bool membership_is_settled(const struct failover *failover);

/* Whether a leader that is stopping has yet to change the voters: a change is under way, a replica that is stopping
 * waits for one, or the voters that stay need spares that may still come. */
bool membership_has_seats_to_move(const struct failover *failover);

/* A replica that is in sync and could take over, or NULL. */
const sender *membership_find_successor(const struct failover *failover);

/* The link on which the node with this id follows this one, or NULL. */
const sender *membership_link_of(const struct failover *failover, uint64_t id);
