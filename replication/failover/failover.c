#include "replication/failover/failover.h"

#include "common/invariant.h"
#include "replication/failover/probe.h"
#include "replication/failover/vote_handler.h"
#include "replication/handshake.h"

enum { REDIAL_MS = 100, ELECTION_STEP_MS = 10, WORKING_PRIMARY_US = 1000 * 1000 };

void failover_init(failover *failover, repl_stream *stream, failover_host host) {
    *failover = (struct failover){host, stream, stream->host.clock, stream->host.logger, ROLE_CANDIDATE};
    list_init(&failover->election.vote_links);
    list_init(&failover->silence.probes);
    list_init(&failover->discovery.probes);
    stream->vote_handler = vote_handler_for(failover);
}

static void destroy_receiver(failover *failover) {
    repl_stream_record_redis_commands(failover->stream, false);
    if (failover->receiver) receiver_destroy(failover->receiver);
    failover->receiver = NULL;
}

void failover_free(failover *failover) {
    election_cancel(failover);
    probes_end(failover, &failover->silence.probes);
    probes_end(failover, &failover->discovery.probes);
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
    vote_state_note_change(&failover->stream->vote_state);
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
        repl_stream_record_redis_commands(failover->stream, false);
        failover->receiver->is_redis = failover->receiver->has_given_up = false;
    } else {
        failover->receiver = receiver_create(failover->stream, FROM_PRIMARY);
        become(failover, ROLE_REPLICA);
    }
    failover->dial_at_ms = 0;
    failover->discovery.in_touch_ms = failover->clock->local_ms;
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
    if (failover_has_voters(failover)) vote_state_name_group(&stream->vote_state, stream->generator);
    repl_stream_set_term(stream, stream->vote_state.voter_set.count ? term : 0);
    failover->has_led = true;
    failover->changes_at_start = UINT64_MAX;
    membership_restart(failover);
}

/* REPLICAOF. */

const char *failover_check_order(const failover *failover, const role_order *order) {
    if (failover->switchover.state) return "REPLICAOF not allowed while failing over.";
    if (order->primary.port || order->is_in_transaction || order->is_forced ||
        !failover->stream->vote_state.voter_set.count || !failover_hears_working_primary(failover))
        return NULL;
    return "This node's primary is working. To swap roles and lose no write, run FAILOVER on the primary, or SENTINEL "
           "FAILOVER. To leave the group and lead at once, run REPLICAOF NO ONE FORCE";
}

/* A node that leaves voters behind starts a group of its own, so that they cannot depose it when they come back. */
static void lead_alone(failover *failover) {
    vote_state *state = &failover->stream->vote_state;
    bool had_voters = state->voter_set.count != 0;
    if (failover->role == ROLE_LEADER && !had_voters) return;
    step_down(failover);
    vote_state_reset(state, failover->stream->generator);
    if (had_voters) vote_state_name_group(state, failover->stream->generator);
    failover_lead(failover, 0);
}

static void run_for_promotion(failover *failover) {
    const election *election = &failover->election;
    if (!election_is_running(election) || election->is_invited) election_begin(failover, AS_REPLICA);
}

void failover_obey(failover *failover, const role_order *order) {
    vote_state *state = &failover->stream->vote_state;
    bool stays_in_group =
        !order->is_forced && (state->voter_set.count || (order->is_in_transaction && !failover->stream->follows_redis));
    if (order->primary.port) {
        if (!stays_in_group) vote_state_reset(state, failover->stream->generator);
        failover_follow(failover, order->primary, order->is_in_transaction && state->voter_set.count);
        vote_state_set_placed(state, true);
    } else if (order->is_forced || (failover->role == ROLE_REPLICA && !stays_in_group)) {
        lead_alone(failover);
    } else if (failover->role == ROLE_REPLICA) {
        run_for_promotion(failover);
    }
}

/* Starting and stopping. */

/* Flags, and a file that Sentinel cannot rewrite, go on naming the first primary for ever. So the role that the node
 * last had counts for more than a `replicaof` that has not changed. */
void failover_restore(failover *failover, const saved_state *saved) {
    endpoint *primary = &failover->host.options->replicaof;
    bool had_voters = saved && saved->voter_set.count;
    failover->saver.configured = *primary;
    if (saved) {
        failover->saver.keeps_state = true;
        failover->saver.clean_stop = saved->clean_stop;
        vote_state_restore(&failover->stream->vote_state, saved);
    }
    if (had_voters && endpoint_equals(&saved->configured, primary))
        *primary = saved->followed;
    else
        vote_state_set_placed(&failover->stream->vote_state, true);
    if (primary->port) failover_follow(failover, *primary, had_voters && endpoint_equals(&saved->followed, primary));
}

static history describe_end(const repl_stream *stream) {
    history end = stream->lineage.histories[0];
    end.end = repl_stream_offset(stream);
    end.term = repl_stream_position(stream).term;
    return end;
}

/* The first write of the state file erases the mark, and the node neither votes nor acknowledges before that. */
static void use_clean_stop(failover *failover) {
    history *mark = &failover->saver.clean_stop, loaded = describe_end(failover->stream);
    if (strcmp(mark->id, loaded.id) == 0 && mark->end == loaded.end && mark->term == loaded.term)
        vote_state_note_caught_up(&failover->stream->vote_state);
    *mark = (history){0};
}

/* What a node saved as a primary may hold writes that were lost in a failover. As after REPLICAOF, a replica does not
 * serve that until its primary has vouched for it. Nor does it serve a file of unknown age, whose keys may have died.
 */
void failover_finish_loading(failover *failover, const saved_clock *written) {
    failover->has_started = true;
    failover->discovery.in_touch_ms = failover->clock->local_ms;
    use_clean_stop(failover);
    if (written && failover->role == ROLE_REPLICA) {
        failover->stream->is_unvouched = written->is_primary || !clock_can_tell_time_since(failover->clock, written);
        failover->receiver->has_followed = !failover->stream->is_unvouched;
    } else if (written) {
        become(failover, ROLE_CANDIDATE);
        start_history(failover);
        /* The end of recording drops the history, and with it the term that an election compares. */
        if (!failover->stream->vote_state.voter_set.count) repl_stream_record_for_a_while(failover->stream);
    }
}

static bool is_standing_still(const failover *failover) {
    return *failover->host.is_stopping && failover_has_voters(failover);
}

bool failover_finish_stopping(failover *failover) {
    repl_stream *stream = failover->stream;
    if (!failover->has_started) return true;
    if (is_standing_still(failover) && !*failover->saver.clean_stop.id && stream->host.dataset->is_whole &&
        !stream->vote_state.may_lack_acknowledged_writes) {
        failover->saver.clean_stop = describe_end(stream);
        vote_state_note_change(&stream->vote_state);
        state_saver_run(failover);
    }
    return state_saver_is_done(failover);
}

/* Questions. */

bool failover_hears_working_primary(const failover *failover) {
    return failover->receiver && failover->receiver->state == FOLLOWING &&
           repl_stream_staleness_us(failover->stream) < WORKING_PRIMARY_US;
}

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
 * nobody else, as when the nodes have come to follow each other in a ring. So does a node that would refuse writes. */
int64_t failover_priority(const failover *failover) {
    int64_t priority = failover->host.options->priority;
    bool has_voters = failover_has_voters(failover);
    if (!priority || failover->stream->follows_redis || *failover->host.is_leaving) return 0;
    if (has_voters && failover->saver.has_failed) return 0;
    if (!failover_is_loading(failover)) return *failover->host.disk_refusal ? INT32_MAX : priority;
    return has_voters && vote_state_is_voter(&failover->stream->vote_state) && failover->has_started ? INT32_MAX : 0;
}

vote failover_own_vote(const failover *failover) {
    const repl_stream *stream = failover->stream;
    bool may_forget = stream->vote_state.may_lack_acknowledged_writes || !stream->host.dataset->is_whole ||
                      failover->saver.has_failed;
    return may_forget ? FORGETFUL_VOTE : FULL_VOTE;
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
    if (failover->role == ROLE_REPLICA || election_is_running(&failover->election) ||
        failover_is_in_election(failover) || is_standing_still(failover))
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
    bool can_save = !failover->saver.has_failed && (failover->saver.has_saved || state->voter_set.count);
    bool is_staying = !*failover->host.is_leaving && !*failover->host.is_stopping;
    bool can_vote = can_save && options->priority > 0 && options->write_acks == WRITE_ACKS_AUTO && is_staying;
    vote_state_set_can_vote(state, can_vote);
}

static failover_hold choose_hold(const failover *failover) {
    switch (failover->role) {
    case ROLE_LEADER:
        return vote_state_awaits_leader(&failover->stream->vote_state) || is_standing_still(failover) ? HOLD_WRITES
                                                                                                      : HOLD_NOTHING;
    case ROLE_CANDIDATE: return failover->clock->local_ms < failover->hold_data_until_ms ? HOLD_DATA : HOLD_WRITES;
    case ROLE_RECOVERING: return HOLD_WRITES;
    default: return HOLD_NOTHING;
    }
}

static bool is_ready(const failover *failover) {
    const receiver *receiver = failover->receiver;
    if (!receiver) return failover->role == ROLE_LEADER && membership_is_settled(failover);
    if (receiver->state != FOLLOWING) return false;
    uint64_t welcomed_at = receiver->load.lineage.histories[0].end;
    return receiver->has_settled ||
           (!failover_has_voters(failover) && repl_stream_offset(failover->stream) >= welcomed_at);
}

static void stand_still(failover *failover) {
    if (election_is_running(&failover->election)) election_cancel(failover);
    if (failover->receiver) receiver_disconnect(failover->receiver, "this node is stopping");
}

static void follow_what_was_heard(failover *failover) {
    endpoint primary = failover->announced_leader.port ? failover->announced_leader : failover->discovery.found;
    if (!primary.port) return;
    failover_follow(failover, primary, true);
    vote_state_set_placed(&failover->stream->vote_state, false);
    failover->announced_leader.port = failover->discovery.found.port = 0;
}

void failover_receive(failover *failover) {
    if (is_standing_still(failover)) stand_still(failover);
    if (failover->receiver && !failover->receiver->is_redis) receiver_receive(failover->receiver);
    repl_stream_receive(failover->stream);
    int64_t silence_ms = silence_watch_run(failover), discovery_ms = discovery_run(failover);
    failover->wake_ms = MIN(silence_ms, discovery_ms);

    vote_handler_drop_silent_candidates(failover);
    follow_what_was_heard(failover);
    switchover_run(failover);
    if (needs_election(failover)) run_for_new_term(failover);
    failover->is_challenged = false;
    election_run(failover);
    update_can_vote(failover);
    membership_run(failover);
    missing_voters_update(failover);
    failover->has_been_ready = failover->has_been_ready || is_ready(failover);
    failover->hold = choose_hold(failover);
    failover->stream->is_current =
        failover->role == ROLE_LEADER && !failover->hold && !failover->membership.lacks_quorum;
}

static int64_t send_to_primary(failover *failover) {
    if (failover->receiver->is_redis) return NEVER;
    if (failover->receiver->state == DISCONNECTED) {
        if (failover->clock->local_ms < failover->dial_at_ms) return failover->dial_at_ms;
        if (failover_is_in_election(failover) || is_standing_still(failover)) return NEVER;
        failover->dial_at_ms = failover->clock->local_ms + REDIAL_MS;
        failover_dial(failover, failover->receiver, &failover->primary);
    }
    return receiver_send(failover->receiver);
}

int64_t failover_send(failover *failover) {
    int64_t saver_ms = state_saver_run(failover);
    vote_handler_send_replies(failover);
    int64_t election_ms = election_send(failover);
    if (election_is_running(&failover->election) || failover_held_commands(failover))
        election_ms = MIN(election_ms, failover->clock->local_ms + ELECTION_STEP_MS);
    int64_t down_ms = repl_stream_send(failover->stream),
            up_ms = failover->receiver ? send_to_primary(failover) : NEVER;
    return MIN(MIN(failover->wake_ms, saver_ms), MIN(election_ms, MIN(down_ms, up_ms)));
}
