#include "server/node/switchover.h"

#include "server/node/node.h"

static switchover *switchover_of(node *node) { return &node->failover.switchover; }

bool switchover_consents(const node *node, uint64_t candidate) {
    const switchover *switchover = &node->failover.switchover;
    if (node->stream->vote_state.voted_for == candidate && node->role.receiver) return true;
    return switchover->state >= HAS_INVITED && switchover->invited.id == candidate && !failover_has_voters(node);
}

static void end(node *node) {
    switchover_of(node)->state = NO_SWITCHOVER;
    pause_end(node->clients, PAUSED_BY_SWITCHOVER);
}

static void call_off(node *node, const char *reason) {
    log_write(node->host.logger, LOG_WARNING, "FAILOVER is called off: %s", reason);
    end(node);
}

/* A replica that is frozen may well be at the right offset, so it has to have spoken since the command. */
static sender *find_successor(node *node, bool may_be_behind) {
    const switchover *switchover = switchover_of(node);
    repl_stream_seal(node->stream);
    list_each (each, &node->stream->senders, sender, node) {
        if (!each->is_synced || each->is_candidate) continue;
        if (switchover->wanted.port && !endpoint_equals(&each->replica, &switchover->wanted)) continue;
        bool is_ready =
            each->acknowledged_offset == repl_stream_offset(node->stream) && each->heard_ms > switchover->started_ms;
        if (is_ready || may_be_behind) return each;
    }
    return NULL;
}

static void invite(node *node, sender *successor) {
    switchover *switchover = switchover_of(node);
    switchover->state = HAS_INVITED;
    switchover->invited = (voter){successor->vote.id, successor->replica};
    successor->is_invited = true;
    sender_queue(successor, (Wire__Down)DOWN(INVITATION, invitation, true));
    log_write(node->host.logger, LOG_NOTICE, "Asking %s to take over", endpoint_named(&successor->replica).text);
}

/* An invitation may be lost with its link. */
static void seek_successor(node *node) {
    switchover *switchover = switchover_of(node);
    const sender *link = membership_link_of(node, switchover->invited.id);
    if (!link || !link->is_invited) switchover->state = AWAITING_SYNC;

    bool is_late = node->clock.local_ms >= switchover->deadline_ms, is_forcing = is_late && switchover->is_forced;
    sender *successor = switchover->state == AWAITING_SYNC ? find_successor(node, is_forcing) : NULL;
    if (successor) invite(node, successor);
    if (is_late && !(is_forcing && switchover->state == HAS_INVITED))
        call_off(node, "no replica has taken over in time");
}

/* If the successor falls silent, it may have opened its term all the same. */
static void await_leader_announcement(node *node) {
    if (!node->role.receiver && !failover_is_engaged(node))
        role_follow(node, switchover_of(node)->invited.address, true);
    if (node->role.receiver) end(node);
}

void switchover_run(node *node) {
    receiver *receiver = node->role.receiver;
    if (receiver && receiver->is_invited) {
        receiver->is_invited = false;
        election_accept_invitation(node);
    }

    switchover *switchover = switchover_of(node);
    const vote_state *vote_state = &node->stream->vote_state;
    if (switchover->state == NO_SWITCHOVER) return;
    bool has_voted = vote_state->voted_term != vote_state->voter_set.term;
    if (switchover->state == HAS_INVITED && has_voted && vote_state->voted_for == switchover->invited.id)
        switchover->state = HAS_VOTED;

    if (switchover->state == HAS_VOTED)
        await_leader_announcement(node);
    else if (!node->failover.is_leading || has_voted || failover_has_voters(node))
        call_off(node, "Sentinel has stepped in");
    else
        seek_successor(node);
}

static void abort_switchover(call *call) {
    node *node = call->context;
    if (switchover_of(node)->state == NO_SWITCHOVER) {
        reply_error(call->reply, "ERR No failover in progress.");
    } else if (switchover_of(node)->state == HAS_VOTED) {
        reply_error(call->reply, "ERR FAILOVER can no longer be aborted: the replica may already take writes.");
    } else {
        call_off(node, "FAILOVER ABORT");
        reply_ok(call->reply);
    }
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
            plan->deadline_ms = MIN(saturating_add(plan->started_ms, number), NEVER - 1);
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

static const char *find_refusal(node *node, const switchover *plan) {
    if (switchover_of(node)->state != NO_SWITCHOVER) return "already in progress.";
    if (node->role.receiver) return "is not valid when server is a replica.";
    if (failover_has_voters(node)) return "is not valid while Sentinel watches this node. Use SENTINEL FAILOVER.";

    const sender *any = NULL, *wanted = NULL;
    list_each (each, &node->stream->senders, sender, node) {
        if (!sender_is_replicating(each) || each->is_candidate) continue;
        any = each;
        if (endpoint_equals(&each->replica, &plan->wanted)) wanted = each;
    }
    if (!any) return "requires connected replicas.";
    if (plan->is_forced && (plan->deadline_ms == NEVER || !plan->wanted.port))
        return "with force option requires both a timeout and target HOST and IP.";
    if (plan->wanted.port && !wanted) return "target HOST and PORT is not a replica.";
    return plan->wanted.port && !wanted->is_synced ? "target replica is not online." : NULL;
}

static void fail_over(call *call) {
    node *node = call->context;
    if (call->count == 2 && slice_is(call->args[1], "abort")) {
        abort_switchover(call);
        return;
    }
    switchover plan = {AWAITING_SYNC, .started_ms = node->clock.local_ms, .deadline_ms = NEVER};
    if (!read_plan(call, &plan)) return;
    const char *refusal = find_refusal(node, &plan);
    if (refusal) {
        reply_error(call->reply, "ERR FAILOVER %s", refusal);
        return;
    }
    *switchover_of(node) = plan;
    pause_begin(node->clients, PAUSED_BY_SWITCHOVER, PAUSE_WRITES, NEVER);
    repl_stream_ask_for_acknowledgements(node->stream);
    reply_ok(call->reply);
}

static const command rows[] = {
    {"failover", fail_over, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Swap roles with a replica, losing no write, where no Sentinel watches."},
    {0},
};

const command_family switchover_commands = {"server", rows};

static void write_state(const void *module, buffer *text) {
    static const char *const names[] = {
        [NO_SWITCHOVER] = "no-failover",
        [AWAITING_SYNC] = "waiting-for-sync",
        [HAS_INVITED] = "failover-in-progress",
        [HAS_VOTED] = "failover-in-progress",
    };
    buffer_print(text, "%s", names[((const node *)module)->failover.switchover.state]);
}

const metric switchover_metrics[] = {
    {"Replication", "master_failover_state", METRIC_TEXT, .write = write_state,
     .help = "How far `FAILOVER` is: `no-failover`, `waiting-for-sync` or `failover-in-progress`."},
    {0},
};
