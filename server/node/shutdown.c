#include "server/node/shutdown.h"

#include "server/dispatch/call.h"

/* Docker kills a process 10 s after it has asked it to stop, and a handover takes up to 3 s by default. */
enum { STOP_GRACE_MS = 5000, DRAIN_MS = 1000, RELINK_MS = 200, LOOK_EVERY_MS = 10 };

/* The feature level from which a leader tells a replica that it may leave. */
enum { MAY_LEAVE_LEVEL = 3 };

static int64_t now_ms(const shutdown_state *shutdown) { return shutdown->failover->clock->local_ms; }

/* One that has only just lost its link stays for the election that may be the cause. */
static bool is_needed_as_replica(const failover *failover) {
    const receiver *receiver = failover->receiver;
    const vote_state *state = &failover->stream->vote_state;
    if (election_is_running(&failover->election) || failover_is_in_election(failover)) return true;
    if (receiver->state == LOADING_SNAPSHOT || (state->is_chained && !vote_state_is_voter(state))) return false;
    if (receiver->state == FOLLOWING && (receiver->may_leave || receiver->primary_level < MAY_LEAVE_LEVEL))
        return false;
    return !discovery_is_lost(failover);
}

/* Replicas that are no voters stay with the old primary, as a chain, until they move on. Their clients would
 * wait if it went first. They lose their links for a moment when it resumes. */
static bool has_former_replicas(shutdown_state *shutdown) {
    const failover *failover = shutdown->failover;
    if (shutdown->clients->host.options->replica_writes == REFUSE_WRITES) return false;
    if (failover->role == ROLE_LEADER || (shutdown->followed_ms && !list_is_empty(&failover->stream->senders)))
        shutdown->followed_ms = now_ms(shutdown);
    return failover->receiver && shutdown->followed_ms && now_ms(shutdown) - shutdown->followed_ms < RELINK_MS;
}

/* Takes the next step, and returns whether the node has to stay. */
static bool hand_over(shutdown_state *shutdown) {
    const failover *failover = shutdown->failover;
    if (!failover_has_voters(failover)) return false;
    if (has_former_replicas(shutdown)) return true;
    if (failover->receiver) return is_needed_as_replica(failover);
    if (failover->role != ROLE_LEADER) return !discovery_is_lost(failover);
    if (vote_state_awaits_leader(&failover->stream->vote_state)) return true;
    if (membership_find_successor(failover) && switch_request_run(&shutdown->request, now_ms(shutdown))) return true;
    return membership_has_seats_to_move(failover);
}

static void end_handover(shutdown_state *shutdown) {
    switch_request_end(&shutdown->request);
    shutdown->is_leaving = false;
    shutdown->followed_ms = 0;
}

static void stop(shutdown_state *shutdown) {
    end_handover(shutdown);
    shutdown->is_stopping = true;
    shutdown->by_ms = now_ms(shutdown) + STOP_GRACE_MS;
    repl_stream_ask_for_acknowledgements(shutdown->failover->stream);
    persist_stop(shutdown->persist, shutdown->order.mode);
}

void shutdown_begin(shutdown_state *shutdown, stop_order order) {
    if (shutdown->is_stopping) return;
    shutdown->order = order;
    bool is_in_script = shutdown->clients->host.dispatcher->store->journal.group_depth != 0;
    bool is_needed = failover_has_voters(shutdown->failover) || !list_is_empty(&shutdown->forwarding->downlinks);
    if (order.is_now || is_in_script || !shutdown->failover->has_started || !is_needed) {
        stop(shutdown);
    } else if (!shutdown->is_leaving) {
        shutdown->is_leaving = true;
        shutdown->by_ms = now_ms(shutdown) + shutdown->failover->host.options->handover_timeout_ms;
        switch_request_begin(&shutdown->request);
    }
}

static void call_off(shutdown_state *shutdown) {
    end_handover(shutdown);
    shutdown->is_stopping = shutdown->forwarding->is_draining = false;
    persist_cancel_stop(shutdown->persist);
    list_each (each, &shutdown->waiting, client, wait.node)
        blocking_interrupt(each, "ERR Errors trying to SHUTDOWN. Check logs.");
}

static bool has_passed_writes_on(const shutdown_state *shutdown) {
    return !repl_stream_has_live_replica_behind(shutdown->failover->stream, 0) &&
           list_is_empty(&shutdown->clients->deferred.held);
}

int64_t shutdown_run(shutdown_state *shutdown) {
    if (shutdown->is_leaving) {
        if (!shutdown->forwarding->is_draining) {
            if (now_ms(shutdown) < shutdown->by_ms && hand_over(shutdown)) return now_ms(shutdown) + LOOK_EVERY_MS;
            shutdown->by_ms = now_ms(shutdown) + DRAIN_MS;
        }
        if (!forwarding_drain(shutdown->forwarding) && now_ms(shutdown) < shutdown->by_ms) return shutdown->by_ms;
        stop(shutdown);
        return 0;
    }
    if (!shutdown->is_stopping) return NEVER;
    const stop_order *order = &shutdown->order;
    if (shutdown->persist->has_failed_to_stop && !order->is_forced && order->mode != STOP_WITHOUT_SAVING) {
        log_write(shutdown->failover->logger, LOG_WARNING,
                  "Not stopping, because the data has not been saved. SHUTDOWN NOSAVE stops without it");
        call_off(shutdown);
        return 0;
    }
    bool has_waited = order->is_now || now_ms(shutdown) >= shutdown->by_ms || has_passed_writes_on(shutdown);
    shutdown->is_complete =
        persist_has_stopped(shutdown->persist) && has_waited && failover_finish_stopping(shutdown->failover);
    return now_ms(shutdown) + 1;
}

static const wait_kind for_the_end = {0};

static void abort_shutdown(call *call) {
    shutdown_state *shutdown = call->context;
    if (!shutdown->is_leaving) {
        reply_error(call->reply, "ERR No shutdown in progress.");
        return;
    }
    call_off(shutdown);
    reply_ok(call->reply);
}

static void shut_down(call *call) {
    shutdown_state *shutdown = call->context;
    stop_order order = {STOP_SAVING_BY_RULES};
    for (size_t i = 1; i < call->count; i++) {
        slice word = call->args[i];
        if (slice_is(word, "now")) {
            order.is_now = true;
        } else if (slice_is(word, "force")) {
            order.is_forced = true;
        } else if (slice_is(word, "save") && order.mode != STOP_WITHOUT_SAVING) {
            order.mode = STOP_SAVING;
        } else if (slice_is(word, "nosave") && order.mode != STOP_SAVING) {
            order.mode = STOP_WITHOUT_SAVING;
        } else if (slice_is(word, "abort") && call->count == 2) {
            abort_shutdown(call);
            return;
        } else if (slice_is(word, "failover")) {
            reply_error(call->reply, "ERR SHUTDOWN FAILOVER is only supported in cluster mode.");
            return;
        } else if (!slice_is(word, "safe")) { /* SAFE matters only in cluster mode */
            call_syntax_error(call);
            return;
        }
    }
    blocking_begin_call(call, &for_the_end, shutdown, 0);
    list_append(&shutdown->waiting, &client_of(call)->wait.node);
    shutdown_begin(shutdown, order);
}

static const command rows[] = {
    {"shutdown", shut_down, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING | WHILE_BUSY,
     .summary = "Stop the daemon, after handing over its role and seat, a snapshot, and a short wait for replicas that "
                "are behind."},
    {0},
};

const command_family shutdown_commands = {GROUP_SERVER, rows};
