#include "replication/failover/failover.h"

#include "common/invariant.h"
#include "replication/failover/vote_handler.h"
#include "replication/handshake.h"

enum { REDIAL_MS = 100, SAVE_AGAIN_MS = 1000, ELECTION_STEP_MS = 10 };

void failover_init(failover *failover, repl_stream *stream, failover_host host) {
    *failover = (struct failover){host, stream, stream->host.clock, stream->host.logger, ROLE_CANDIDATE};
    list_init(&failover->election.vote_links);
    stream->vote_handler = vote_handler_for(failover);
}

static void destroy_receiver(failover *failover) {
    if (failover->receiver) receiver_destroy(failover->receiver);
    failover->receiver = NULL;
}

void failover_free(failover *failover) {
    election_cancel(failover);
    destroy_receiver(failover);
}

/* The moves between roles. */

static void become(failover *failover, role next) {
    role from = failover->role;
    INVARIANT(role_may_become(from, next));
    if (role_applies_records(next)) {
        repl_stream_seal(failover->stream);
        repl_stream_vouch(failover->stream);
    }
    failover->role = next;
    if (role_applies_records(next)) repl_stream_demote(failover->stream);
    failover->host.role_changed(failover->host.context, from);
}

static void step_down(failover *failover) {
    election_cancel(failover);
    vote_state_set_saved(&failover->stream->vote_state, false);
    if (failover->role == ROLE_LEADER) become(failover, ROLE_CANDIDATE);
}

void failover_begin_recovery(failover *failover) {
    if (failover->role == ROLE_CANDIDATE) become(failover, ROLE_RECOVERING);
}

/* What a node held as a primary is not served until the new primary has vouched for it. It is kept, in case the link
 * can resume. */
void failover_follow(failover *failover, endpoint primary, bool may_seed_primary) {
    step_down(failover);
    vote_handler_drop_candidates(failover);
    failover->host.options->replicaof = failover->primary = primary;
    vote_state_set_may_seed(&failover->stream->vote_state, may_seed_primary);
    if (failover->role == ROLE_REPLICA) {
        receiver_disconnect(failover->receiver, "this node now follows another");
    } else {
        failover->receiver = receiver_create(failover->stream, FROM_PRIMARY);
        become(failover, ROLE_REPLICA);
    }
    failover->dial_at_ms = 0;
    log_write(failover->logger, LOG_NOTICE, "Now a replica of %s", endpoint_named(&primary).text);
}

static void start_history(failover *failover) {
    repl_stream_promote(failover->stream);
    failover->stream->host.dataset->is_whole = true;
}

/* A node that starts with nothing to catch up on has a new history already, and need not keep records. */
void failover_lead(failover *failover, uint64_t term) {
    repl_stream *stream = failover->stream;
    dataset *dataset = stream->host.dataset;
    bool needs_history = role_applies_records(failover->role) || failover->has_led || failover_has_voters(failover);
    destroy_receiver(failover);
    failover->host.options->replicaof = failover->primary = (endpoint){0};
    if (!dataset->is_whole) dataset->operations->clear(dataset); /* a part of the data must not pass for all of it */
    become(failover, ROLE_LEADER);
    if (needs_history) {
        start_history(failover);
        log_write(failover->logger, LOG_NOTICE, "Now a primary, from offset %" PRIu64, repl_stream_offset(stream));
    }
    vote_state_open_term(&stream->vote_state, term, failover_has_voters(failover));
    repl_stream_set_term(stream, stream->vote_state.voter_set.count ? term : 0);
    failover->has_led = true;
    failover->changes_at_start = UINT64_MAX;
    membership_restart(failover);
}

/* Sentinel's promotion has to win a term first. An operator's takes the node out of its group, with what it holds. */
static void leave_primary(failover *failover, bool is_by_sentinel) {
    if (failover->role != ROLE_REPLICA) return;
    if (is_by_sentinel) {
        const election *election = &failover->election;
        if (!election_is_running(election) || election->is_invited) election_begin(failover, AS_REPLICA);
        return;
    }
    step_down(failover);
    vote_state_reset(&failover->stream->vote_state, failover->stream->generator);
    failover_lead(failover, 0);
}

void failover_obey(failover *failover, const role_order *order) {
    vote_state *vote_state = &failover->stream->vote_state;
    if (!order->primary.port) {
        leave_primary(failover, order->is_by_sentinel);
        return;
    }
    if (!order->is_by_sentinel) vote_state_reset(vote_state, failover->stream->generator);
    failover_follow(failover, order->primary, vote_state->voter_set.count != 0);
}

/* Starting, and the state file. */

/* Flags, and a file that Sentinel cannot rewrite, go on naming the first primary for ever. So the role that the node
 * last had counts for more than a `replicaof` that has not changed. */
void failover_restore(failover *failover, const saved_state *saved) {
    endpoint *primary = &failover->host.options->replicaof;
    bool had_voters = saved && saved->voter_set.count;
    failover->configured = *primary;
    failover->keeps_state = saved != NULL;
    if (saved) vote_state_restore(&failover->stream->vote_state, saved);
    if (had_voters && endpoint_equals(&saved->configured, primary)) *primary = saved->followed;
    if (primary->port) failover_follow(failover, *primary, had_voters && endpoint_equals(&saved->followed, primary));
}

/* What a node saved as a primary may hold writes that were lost in a failover. As after REPLICAOF, a replica does not
 * serve that until its primary has vouched for it. Nor does it serve a file of unknown age, whose keys may have died.
 */
void failover_finish_loading(failover *failover, const saved_clock *written) {
    failover->has_started = true;
    if (written && failover->role == ROLE_REPLICA) {
        failover->stream->is_unvouched = written->is_primary;
        failover->receiver->has_followed = !written->is_primary && clock_can_tell_time_since(failover->clock, written);
    } else if (written) {
        become(failover, ROLE_CANDIDATE);
        start_history(failover);
        repl_stream_record_for_a_while(failover->stream);
    }
}

bool failover_save(failover *failover) {
    vote_state *state = &failover->stream->vote_state;
    int64_t now_ms = failover->clock->local_ms;
    failover->keeps_state |= *failover->host.has_heard_sentinel || state->voter_set.count;
    if (state->is_saved || !failover->keeps_state || now_ms < failover->save_due_ms) return state->is_saved;

    buffer problem = {0};
    saved_state saved = {state->id, state->voted_term, state->voter_set, failover->host.options->replicaof,
                         failover->configured};
    vote_state_set_saved(state, failover->host.save_state(failover->host.context, &saved, &problem));
    if (!state->is_saved && !failover->save_due_ms)
        log_write(failover->logger, LOG_WARNING, "This node cannot vote, for want of a state file: %s",
                  buffer_text(&problem));
    failover->save_due_ms = state->is_saved ? 0 : now_ms + SAVE_AGAIN_MS;
    buffer_free(&problem);
    return state->is_saved;
}

/* Questions. */

bool failover_is_loading(const failover *failover) {
    if (!failover->has_started) return true;
    switch (failover->role) {
    case ROLE_LEADER: return false;
    case ROLE_CANDIDATE: return failover->hold != HOLD_DATA;
    case ROLE_REPLICA: return !failover->receiver->has_followed || !failover->stream->host.dataset->is_whole;
    default: return true;
    }
}

/* A voter without data comes last, but is not ruled out: it catches up before it leads, and Sentinel may be left with
 * nobody else, as when the nodes have come to follow each other in a ring. */
int64_t failover_priority(const failover *failover) {
    const vote_state *state = &failover->stream->vote_state;
    int64_t priority = failover->host.options->priority;
    if (!failover_is_loading(failover) || !priority) return priority;
    bool is_voter = failover_has_voters(failover) && voter_set_includes(&state->voter_set, state->id);
    return is_voter && failover->has_started ? INT32_MAX : 0;
}

bool failover_is_in_election(const failover *failover) {
    return failover->election.phase == CATCHING_UP || vote_handler_has_candidate(failover, NULL);
}

void failover_dial(failover *failover, receiver *receiver, const endpoint *address) {
    const failover_host *host = &failover->host;
    handshake_begin(receiver, host->dial(host->context, address), host->own_port(host->context));
}

endpoint failover_own_address(const failover *failover, const transport *transport) {
    const replication_options *options = failover->stream->host.options;
    endpoint own = transport->local;
    if (options->announced_host.length) snprintf(own.host, sizeof own.host, "%s", options->announced_host.data);
    own.port = options->announced_port ? (int)options->announced_port : failover->host.own_port(failover->host.context);
    return own;
}

/* A turn. */

/* Whether a node that is shown as a primary has no right to lead, and no candidate to wait for. */
static bool needs_election(const failover *failover) {
    if (failover->role == ROLE_REPLICA || election_is_running(&failover->election) || failover_is_in_election(failover))
        return false;
    return failover->role != ROLE_LEADER || failover->is_challenged ||
           vote_state_awaits_leader(&failover->stream->vote_state);
}

static void run_for_new_term(failover *failover) {
    step_down(failover);
    if (failover->has_led) repl_stream_drop_links(failover->stream, "this node has to win a new term");
    election_begin(failover, AS_PRIMARY);
}

static void update_can_vote(failover *failover) {
    const failover_options *options = failover->host.options;
    vote_state *state = &failover->stream->vote_state;
    bool can_vote = failover_save(failover) && options->priority > 0 && options->write_acks == WRITE_ACKS_AUTO &&
                    !*failover->host.is_stopping;
    if (can_vote != state->can_vote && failover->receiver) failover->receiver->owes_acknowledgement = true;
    vote_state_set_can_vote(state, can_vote);
}

static failover_hold choose_hold(const failover *failover) {
    switch (failover->role) {
    case ROLE_LEADER: return vote_state_awaits_leader(&failover->stream->vote_state) ? HOLD_WRITES : HOLD_NOTHING;
    case ROLE_CANDIDATE: return failover->clock->local_ms < failover->hold_data_until_ms ? HOLD_DATA : HOLD_WRITES;
    case ROLE_RECOVERING: return HOLD_WRITES;
    default: return HOLD_NOTHING;
    }
}

void failover_receive(failover *failover) {
    if (failover->receiver) receiver_receive(failover->receiver);
    repl_stream_receive(failover->stream);

    vote_handler_drop_silent_candidates(failover);
    if (failover->announced_leader.port) failover_follow(failover, failover->announced_leader, true);
    switchover_run(failover);
    if (needs_election(failover)) run_for_new_term(failover);
    failover->announced_leader.port = 0;
    failover->is_challenged = false;
    election_run(failover);
    update_can_vote(failover);
    membership_run(failover);
    failover->hold = choose_hold(failover);
    failover->stream->is_current =
        failover->role == ROLE_LEADER && !failover->hold && !failover->membership.lacks_quorum;
}

static int64_t send_to_primary(failover *failover) {
    if (failover->receiver->state == DISCONNECTED) {
        if (failover->clock->local_ms < failover->dial_at_ms) return failover->dial_at_ms;
        if (failover_is_in_election(failover)) return NEVER;
        failover->dial_at_ms = failover->clock->local_ms + REDIAL_MS;
        failover_dial(failover, failover->receiver, &failover->primary);
    }
    return receiver_send(failover->receiver);
}

int64_t failover_send(failover *failover) {
    failover_save(failover);
    int64_t election_ms = election_send(failover);
    if (election_is_running(&failover->election) || failover_held_commands(failover))
        election_ms = MIN(election_ms, failover->clock->local_ms + ELECTION_STEP_MS);
    int64_t down_ms = repl_stream_send(failover->stream),
            up_ms = failover->receiver ? send_to_primary(failover) : NEVER;
    return MIN(election_ms, MIN(down_ms, up_ms));
}
