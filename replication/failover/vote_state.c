#include "replication/failover/vote_state.h"

static uint64_t make_id(generator *generator) { return random_next(generator) | 1; }

void vote_state_reset(vote_state *state, generator *generator) {
    *state = (vote_state){.id = make_id(generator)};
    state->run = make_id(generator);
}

void vote_state_restore(vote_state *state, const saved_state *saved) {
    *state = (vote_state){saved->id,
                          state->run,
                          saved->voter_set,
                          saved->voted_term,
                          .may_lack_acknowledged_writes = true,
                          .is_chained = saved->is_placed_in_chain,
                          .was_placed = saved->is_placed_in_chain};
}

void vote_state_take_new_id(vote_state *state, generator *generator) {
    state->id = make_id(generator);
    memset(&state->saved, 0, sizeof state->saved);
    vote_state_note_change(state);
}

/* A leader of release 0.1.0 passes no group on. The terms that a node has led outside any group do not count. */
void vote_state_learn(vote_state *state, const voter_set *voter_set) {
    bool is_first_group = voter_set->count && voter_set->group && !state->voter_set.count && !state->voter_set.group;
    if (!is_first_group && !voter_set_is_newer(voter_set, &state->voter_set)) return;
    uint64_t group = voter_set->group ? voter_set->group : state->voter_set.group;
    state->voter_set = *voter_set;
    state->voter_set.group = group;
    state->voted_term = MAX(state->voted_term, voter_set->term);
    vote_state_note_change(state);
}

void vote_state_learn_from_primary(vote_state *state, const voter_set *voter_set) {
    if (!state->voter_set.count && state->voted_term > voter_set->term) {
        state->voter_set = *voter_set;
        state->voted_term = voter_set->term;
        vote_state_note_change(state);
    }
    vote_state_learn(state, voter_set);
}

void vote_state_vote(vote_state *state, uint64_t term, uint64_t candidate, uint64_t run) {
    state->voted_term = term;
    state->voted_for = candidate;
    state->voted_for_run = run;
    vote_state_note_change(state);
}

void vote_state_open_term(vote_state *state, uint64_t term, bool keeps_voters) {
    if (!keeps_voters) state->voter_set.count = 0;
    state->voter_set.term = state->voted_term = term;
    state->voter_set.revision = 0;
    state->may_lack_acknowledged_writes = state->is_chained = false;
    vote_state_note_change(state);
}

void vote_state_name_group(vote_state *state, generator *generator) {
    if (state->voter_set.group) return;
    state->voter_set.group = make_id(generator);
    vote_state_note_change(state);
}

/* A chain that has formed while there were no voters counts as placed. */
void vote_state_note_welcome(vote_state *state, bool is_from_leader) {
    bool was_placed_in_chain = vote_state_is_placed_in_chain(state);
    state->is_chained = !is_from_leader;
    state->was_placed = state->is_chained && (state->was_placed || !state->voter_set.count);
    if (vote_state_is_placed_in_chain(state) != was_placed_in_chain) vote_state_note_change(state);
}

void vote_state_note_saved(vote_state *state, const saved_state *written) {
    if (written->id != state->id) return;
    state->saved.voted_term = written->voted_term;
    state->saved.term = written->voter_set.term;
    state->saved.revision = written->voter_set.revision;
    if (state->progress == BEING_SAVED) state->progress = SAVED;
}
