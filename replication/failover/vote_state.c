#include "replication/failover/vote_state.h"

void vote_state_reset(vote_state *state, generator *generator) {
    *state = (vote_state){.id = random_next(generator) | 1};
}

void vote_state_restore(vote_state *state, const saved_state *saved) {
    *state = (vote_state){saved->id, saved->voter_set, saved->voted_term, .may_lack_acknowledged_writes = true};
}

void vote_state_learn(vote_state *state, const voter_set *voter_set) {
    if (!voter_set_is_newer(voter_set, &state->voter_set)) return;
    state->voter_set = *voter_set;
    state->voted_term = MAX(state->voted_term, voter_set->term);
    state->is_saved = false;
}

void vote_state_learn_from_primary(vote_state *state, const voter_set *voter_set) {
    if (!state->voter_set.count && state->voted_term > voter_set->term) {
        state->voter_set = *voter_set;
        state->voted_term = voter_set->term;
        state->is_saved = false;
    }
    vote_state_learn(state, voter_set);
}

void vote_state_vote(vote_state *state, uint64_t term, uint64_t candidate) {
    state->voted_term = term;
    state->voted_for = candidate;
    state->is_saved = false;
}

void vote_state_open_term(vote_state *state, uint64_t term, bool keeps_voters) {
    if (!keeps_voters) state->voter_set.count = 0;
    state->voter_set.term = state->voted_term = term;
    state->voter_set.revision = 0;
    state->is_saved = state->may_lack_acknowledged_writes = false;
}
