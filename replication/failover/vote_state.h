/* What a node knows of the voters, and how it has voted: Raft's persistent state, and what limits its vote. Other
 * modules read the fields, and change them only through these functions. */
#pragma once

#include "common/random.h"
#include "replication/failover/voter_set.h"

typedef struct vote_state {
    uint64_t id;
    voter_set voter_set; /* the newest that it has heard of */
    uint64_t voted_term; /* it neither writes nor acknowledges in an older term */
    uint64_t voted_for;  /* a candidate's id, or 0 */
    bool is_saved;       /* the state file is up to date */

    bool may_lack_acknowledged_writes; /* it has restarted or lost its data, and not caught up with a leader since */
    bool may_seed_primary; /* it has synced from this address before, or Sentinel has sent it there; so a primary that
                            * restarts there may recover from it */
    bool can_vote;         /* it has a state file, may be promoted, and is not stopping */
} vote_state;

/* The contents of the state file. */
typedef struct saved_state {
    uint64_t id, voted_term;
    voter_set voter_set;
    endpoint followed;   /* the node's primary; its port is 0 if it had none */
    endpoint configured; /* `replicaof` when the node started */
} saved_state;

/* The state of a node that belongs to no group, with a new id. */
void vote_state_reset(vote_state *state, generator *generator);
void vote_state_restore(vote_state *state, const saved_state *saved);

/* Whether it has voted in a term that it has not seen open yet. */
static inline bool vote_state_awaits_leader(const vote_state *state) {
    return state->voted_term != state->voter_set.term;
}

/* Takes the voter set if it is newer than its own. */
void vote_state_learn(vote_state *state, const voter_set *voter_set);

/* The same for its primary's voter set. A node that knows of no voters has cast no vote that counts, so it takes even
 * an older term. */
void vote_state_learn_from_primary(vote_state *state, const voter_set *voter_set);

void vote_state_vote(vote_state *state, uint64_t term, uint64_t candidate);

/* This node has won the term. */
void vote_state_open_term(vote_state *state, uint64_t term, bool keeps_voters);

static inline void vote_state_set_saved(vote_state *state, bool is_saved) { state->is_saved = is_saved; }
static inline void vote_state_set_can_vote(vote_state *state, bool can_vote) { state->can_vote = can_vote; }
static inline void vote_state_set_may_seed(vote_state *state, bool may_seed) { state->may_seed_primary = may_seed; }
static inline void vote_state_note_data_lost(vote_state *state) { state->may_lack_acknowledged_writes = true; }
static inline void vote_state_note_caught_up(vote_state *state) { state->may_lack_acknowledged_writes = false; }
