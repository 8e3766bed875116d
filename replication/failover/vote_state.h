/* What a node knows of the voters, and how it has voted: Raft's persistent state, and what limits its vote. Other
 * modules read the fields, and change them only through these functions. */
#pragma once

#include "replication/failover/voter_set.h"
#include "replication/history.h"

typedef enum save_progress { UNSAVED, BEING_SAVED, SAVED } save_progress;

typedef struct vote_state {
    uint64_t id;
    uint64_t run;        /* new at each start. It tells a node from one that began with a copy of its directory. */
    voter_set voter_set; /* the newest that it has heard of */
    uint64_t voted_term; /* it neither writes nor acknowledges in an older term */
    uint64_t voted_for, voted_for_run; /* a candidate's, or 0 */

    save_progress progress;
    /* What this run has put in the state file. A vote or an acknowledgement counts only as far as these go. */
    struct {
        uint64_t voted_term, term, revision;
    } saved;

    bool may_lack_acknowledged_writes; /* it has crashed or lost its data, and not caught up with a leader since */
    bool may_seed_primary; /* it has synced from this address before, or Sentinel has sent it there; so a primary that
                            * restarts there may recover from it */
    bool is_chained;       /* the node that it last synced from was a replica */
    bool was_placed;       /* an order or the configuration has named that node, and it has not led since */
    bool can_vote;         /* it can write its state file, may be promoted, and is not stopping */
} vote_state;

/* The contents of the state file. */
typedef struct saved_state {
    uint64_t id, voted_term;
    voter_set voter_set;
    endpoint followed;   /* the node's primary; its port is 0 if it had none */
    endpoint configured; /* `replicaof` when the node started */
    bool is_placed_in_chain;
    history clean_stop; /* its `end` is the node's last offset. Its id is empty unless the node stopped cleanly. */
} saved_state;

/* The state of a node that belongs to no group, with a new id. */
void vote_state_reset(vote_state *state, generator *generator);
void vote_state_restore(vote_state *state, const saved_state *saved);

/* Another running node has its id. It stays in the group, as a replica that is no voter. */
void vote_state_take_new_id(vote_state *state, generator *generator);

/* Whether it has voted in a term that it has not seen open yet. */
static inline bool vote_state_awaits_leader(const vote_state *state) {
    return state->voted_term != state->voter_set.term;
}

static inline bool vote_state_is_voter(const vote_state *state) {
    return voter_set_includes(&state->voter_set, state->id);
}

/* Else a node that follows a replica has been left behind, by a primary that stepped down. */
static inline bool vote_state_is_placed_in_chain(const vote_state *state) {
    return state->is_chained && state->was_placed;
}

/* Takes the voter set if it is newer than its own, or is the first of a group that this node hears of. */
void vote_state_learn(vote_state *state, const voter_set *voter_set);

/* The same for its primary's voter set. A node that knows of no voters has cast no vote that counts, so it takes even
 * an older term. */
void vote_state_learn_from_primary(vote_state *state, const voter_set *voter_set);

void vote_state_vote(vote_state *state, uint64_t term, uint64_t candidate, uint64_t run);

/* This node has won the term. */
void vote_state_open_term(vote_state *state, uint64_t term, bool keeps_voters);

/* Gives the node's group an id, unless it has one. */
void vote_state_name_group(vote_state *state, generator *generator);

/* A sync has begun from the node that this one was told to follow. */
void vote_state_note_welcome(vote_state *state, bool is_from_leader);

/* This has been written to the state file. */
void vote_state_note_saved(vote_state *state, const saved_state *written);

/* For changes to what else the state file holds. */
static inline void vote_state_note_change(vote_state *state) { state->progress = UNSAVED; }

static inline void vote_state_note_saving(vote_state *state) { state->progress = BEING_SAVED; }
static inline void vote_state_set_can_vote(vote_state *state, bool can_vote) { state->can_vote = can_vote; }
static inline void vote_state_set_may_seed(vote_state *state, bool may_seed) { state->may_seed_primary = may_seed; }
static inline void vote_state_set_placed(vote_state *state, bool was_placed) { state->was_placed = was_placed; }
static inline void vote_state_note_data_lost(vote_state *state) { state->may_lack_acknowledged_writes = true; }
static inline void vote_state_note_caught_up(vote_state *state) { state->may_lack_acknowledged_writes = false; }
