#include "replication/failover/discovery.h"

#include "replication/failover/failover.h"
#include "replication/failover/probe.h"

enum { LOST_AFTER_MS = 1000, ROUND_EVERY_MS = 500, PROBE_LIMIT_MS = 3000, MOST_PROBES = 16 };

const endpoint *discovery_address_of(const failover *failover, const voter *voter) {
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++)
        if (voter->id && failover->discovery.moved[i].id == voter->id) return &failover->discovery.moved[i].address;
    return &voter->address;
}

/* A replica that was placed below another stays there, unless it is a voter and that one has no working primary. */
static bool is_in_touch(const failover *failover) {
    const vote_state *state = &failover->stream->vote_state;
    const receiver *receiver = failover->receiver;
    if (!failover_has_voters(failover) || *failover->host.is_stopping) return true;
    if (!receiver) return failover->role == ROLE_LEADER && !failover->membership.lacks_quorum;
    if (receiver->state == LOADING_SNAPSHOT) return true;
    if (!state->is_chained) return receiver->state == FOLLOWING;
    return state->was_placed && failover->host.options->may_chain &&
           (!vote_state_is_voter(state) || failover_hears_working_primary(failover));
}

bool discovery_is_lost(const failover *failover) {
    return !is_in_touch(failover) && failover->clock->local_ms - failover->discovery.in_touch_ms >= LOST_AFTER_MS;
}

/* Of two candidates in one term, the one with the lower id gives way, so that the voters are not split between them. */
static bool should_follow(const failover *failover, const probe_report *other) {
    const vote_state *state = &failover->stream->vote_state;
    uint64_t own_term = state->voter_set.term, term = other->voter_set.term;
    if (!other->is_primary || term < own_term || failover_is_in_election(failover)) return false;
    if (failover->receiver)
        return !election_is_running(&failover->election) && (!other->is_leader || term >= state->voted_term) &&
               !endpoint_equals(&other->address, &failover->primary);
    return term > own_term || (failover->role != ROLE_LEADER && (other->is_leader || other->id > state->id));
}

void discovery_hear(failover *failover, const probe_report *other) {
    const vote_state *state = &failover->stream->vote_state;
    if (other->run == state->run || !other->address.port || !discovery_is_lost(failover) ||
        !voter_sets_share_group(&state->voter_set, &other->voter_set))
        return;
    for (size_t i = 0; i < state->voter_set.count; i++)
        if (state->voter_set.voters[i].id == other->id)
            failover->discovery.moved[i] = (voter){other->id, other->address};
    if (should_follow(failover, other)) failover->discovery.found = other->address;
}

/* A probe stays on the list until the next round, so that no address is dialled twice in one. */
static void try_address(failover *failover, const endpoint *address) {
    size_t count = 0;
    list_each (each, &failover->discovery.probes, probe, node) {
        if (endpoint_equals(&each->address, address)) return;
        count++;
    }
    if (address->port && count < MOST_PROBES) probe_begin(failover, &failover->discovery.probes, address);
}

/* Release 0.1.0 does not answer probes. */
static void try_voters(failover *failover, const voter_set *voter_set) {
    for (const voter *each = voter_set->voters; each < voter_set->voters + voter_set->count; each++)
        if (each->feature_level) try_address(failover, &each->address);
}

static void take_answer(failover *failover, probe_report answer, const endpoint *dialled) {
    vote_state *state = &failover->stream->vote_state;
    if (answer.run == state->run || !voter_sets_share_group(&state->voter_set, &answer.voter_set)) return;
    if (answer.id == state->id && failover->role != ROLE_LEADER && !failover_is_in_election(failover)) {
        log_write(failover->logger, LOG_WARNING, "%s has this node's id, so this one takes a new id",
                  endpoint_named(dialled).text);
        vote_state_take_new_id(state, failover->stream->generator);
    }
    answer.address = *dialled;
    discovery_hear(failover, &answer);
    try_voters(failover, &answer.voter_set);
    try_address(failover, &answer.primary);
}

static void begin_round(failover *failover) {
    discovery *discovery = &failover->discovery;
    discovery->round_due_ms = failover->clock->local_ms + ROUND_EVERY_MS;
    list_each (each, &discovery->probes, probe, node)
        if (each->link->state == DISCONNECTED || failover->clock->local_ms - each->dialled_ms > PROBE_LIMIT_MS)
            probe_end(failover, each);
    try_voters(failover, &failover->stream->vote_state.voter_set);
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) try_address(failover, &discovery->moved[i].address);
    if (failover->stream->vote_state.voter_set.group) try_address(failover, &failover->saver.configured);
}

int64_t discovery_run(failover *failover) {
    discovery *discovery = &failover->discovery;
    if (is_in_touch(failover)) {
        discovery->in_touch_ms = failover->clock->local_ms;
        if (list_is_empty(&discovery->probes)) return NEVER;
        probes_end(failover, &discovery->probes);
        memset(discovery->moved, 0, sizeof discovery->moved);
        return NEVER;
    }
    if (!discovery_is_lost(failover)) return discovery->in_touch_ms + LOST_AFTER_MS;
    if (failover->clock->local_ms >= discovery->round_due_ms) begin_round(failover);
    list_each (each, &discovery->probes, probe, node) {
        const probe_report *answer = probe_run(failover, each);
        if (answer) take_answer(failover, *answer, &each->address);
    }
    return discovery->round_due_ms;
}
