#include "server/node/role_commands.h"

#include "server/dispatch/call.h"

void role_control_start(role_control *control) {
    if (control->has_order) failover_obey(control->failover, &control->order);
}

void role_control_hold_commands(role_control *control) {
    static const pause_scope scopes[] = {[HOLD_WRITES] = PAUSE_WRITES, [HOLD_DATA] = PAUSE_DATA};
    failover_hold hold = failover_held_commands(control->failover);
    if (hold == control->hold) return;
    control->hold = hold;
    pause_end(control->clients, PAUSED_BY_FAILOVER);
    if (hold) pause_begin(control->clients, PAUSED_BY_FAILOVER, scopes[hold], NEVER);
}

static void replicaof(call *call) {
    role_control *control = call->context;
    failover *failover = control->failover;
    if (call->count > 4 || (call->count == 4 && !slice_is(call->args[3], "force"))) {
        call_arity_error(call);
        return;
    }
    /* Where no Sentinel has ever been, a transaction is only that, and must not make the old primary hand over. */
    bool is_watched = failover->saver.keeps_state || *failover->host.sentinel_count;
    role_order order = {.is_in_transaction = is_watched && call->origin == FROM_TRANSACTION,
                        .is_forced = call->count == 4};
    bool is_no_one = slice_is(call->args[1], "no") && slice_is(call->args[2], "one");
    const char *problem = is_no_one ? NULL : endpoint_parse(&order.primary, call->args[1], call->args[2]);
    if (!problem && takeover_is_running(control->takeover)) problem = "REPLICAOF not allowed while taking over.";
    if (!problem) problem = failover_check_order(failover, &order);
    if (problem) {
        reply_error(call->reply, "ERR %s", problem);
        return;
    }
    bool has_given_up = failover->receiver && failover->receiver->has_given_up;
    if (!is_no_one && !order.is_forced && !has_given_up &&
        endpoint_equals(&order.primary, &failover->host.options->replicaof)) {
        reply_status(call->reply, SLICE("OK Already connected to specified master"));
        return;
    }
    if (failover->has_started) {
        failover_obey(failover, &order);
    } else {
        control->has_order = true;
        control->order = order;
        failover->host.options->replicaof = order.primary; /* for CONFIG REWRITE, which may come next */
    }
    reply_ok(call->reply);
}

/* Returns false if it has replied with an error. A target that is no address gets a port that no replica has. */
static bool read_plan(call *call, switchover *plan) {
    for (size_t i = 1; i < call->count; i++) {
        int64_t number;
        if (slice_is(call->args[i], "timeout") && i + 1 < call->count && plan->deadline_ms == NEVER) {
            if (!call_integer(call, call->args[++i], &number)) return false;
            if (number <= 0) {
                reply_error(call->reply, "ERR FAILOVER timeout must be greater than 0");
                return false;
            }
            const role_control *control = call->context;
            plan->deadline_ms = MIN(saturating_add(control->failover->clock->local_ms, number), NEVER - 1);
        } else if (slice_is(call->args[i], "to") && i + 2 < call->count && !plan->wanted.port) {
            if (!call_integer(call, call->args[i + 2], &number)) return false;
            if (endpoint_parse(&plan->wanted, call->args[i + 1], call->args[i + 2]))
                plan->wanted = (endpoint){.port = -1};
            i += 2;
        } else if (slice_is(call->args[i], "force") && !plan->is_forced) {
            plan->is_forced = true;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

static void fail_over(call *call) {
    role_control *control = call->context;
    bool is_abort = call->count == 2 && slice_is(call->args[1], "abort");
    switchover plan = {AWAITING_SYNC, .deadline_ms = NEVER};
    if (!is_abort && !read_plan(call, &plan)) return;
    const char *refusal = is_abort ? switchover_abort(control->failover) : switchover_begin(control->failover, &plan);
    if (refusal)
        reply_error(call->reply, "ERR %s%s", is_abort ? "" : "FAILOVER ", refusal);
    else
        reply_ok(call->reply);
    role_control_hold_commands(control);
}

static void describe_primary(const failover *failover, reply *reply) {
    reply_array(reply, 3);
    reply_text(reply, "master");
    reply_integer(reply, (int64_t)repl_stream_offset(failover->stream));
    reply_array(reply, repl_stream_count_acknowledged(failover->stream, 0));
    list_each (each, &failover->stream->senders, sender, node) {
        if (!each->is_synced) continue;
        reply_array(reply, 3);
        reply_text(reply, each->replica.host);
        reply_bulk_integer(reply, each->replica.port);
        reply_bulk_integer(reply, (int64_t)each->acknowledged_offset);
    }
}

static void describe_replica(const failover *failover, reply *reply) {
    static const char *const states[] = {
        [DISCONNECTED] = "connect",       [UPGRADING] = "connecting",  [ELECTING] = "handshake",
        [AWAITING_WELCOME] = "handshake", [LOADING_SNAPSHOT] = "sync", [FOLLOWING] = "connected",
    };
    receiver_state state = failover->receiver->state;
    reply_array(reply, 5);
    reply_text(reply, "slave");
    reply_text(reply, failover->primary.host);
    reply_integer(reply, failover->primary.port);
    reply_text(reply, states[state]);
    reply_integer(reply, state == FOLLOWING ? (int64_t)failover_applied_offset(failover) : -1);
}

static void show_role(call *call) {
    const failover *failover = ((const role_control *)call->context)->failover;
    if (!call->store->journal.group_depth) repl_stream_seal(failover->stream);
    if (failover->role == ROLE_REPLICA)
        describe_replica(failover, call->reply);
    else
        describe_primary(failover, call->reply);
}

static void replicate(call *call) {
    client_of(call)->state = CLIENT_UPGRADES;
    reply_ok(call->reply);
}

static const command rows[] = {
    {"replicaof", replicaof, .arity = -3, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Follow a primary, or with NO ONE become one. With FORCE, leave the group to do so."},
    {"slaveof", replicaof, .arity = -3, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "The old name of REPLICAOF."},
    {"role", show_role, .arity = 1, .flags = NOT_IN_SCRIPT | WHILE_LOADING | FAST,
     .categories = ACL_ADMIN | ACL_DANGEROUS,
     .summary = "Show the node's role and offset, and its primary or replicas."},
    {"replicate", replicate, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING,
     .summary = "Turn this connection into a replication link. Replicas send it."},
    {"failover", fail_over, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Swap roles with a replica, losing no write."},
    {0},
};

const command_family role_commands = {GROUP_SERVER, rows};
