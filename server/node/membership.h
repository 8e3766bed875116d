/* The leader's side of the voter set: it forms one, replaces voters that are gone, and says which writes they hold.
 *
 * It changes the voter set only when a quorum has saved the current one and holds all that was written before it. So
 * whoever asks a quorum of an older voter set hears of the newer, and the new voters lack no acknowledged write. */
#pragma once

#include "replication/sender.h"

struct node;

typedef struct voters {
    uint64_t changed_at_offset;          /* the node's, when the voter set last changed */
    bool is_first_term;                  /* in which there are voters */
    bool is_in_force;                    /* a quorum has agreed to some voter set of this term */
    int64_t present_ms[VOTER_SET_LIMIT]; /* when each was last there to vote */
    int64_t quorum_ms;                   /* and two of them */
} voters;

/* For a new term. */
void membership_restart(struct node *node);

/* On a leader, keeps the voter set. On any node, tells the dispatcher whether writes have to be refused. */
void membership_run(struct node *node);

/* The offset up to which a quorum holds the writes, or ALL_IS_SAFE if there are no voters. */
uint64_t membership_safe_offset(const struct node *node);

/* The link on which that node follows this one, or NULL. */
const sender *membership_link_of(const struct node *node, uint64_t id);
