#include "server/node/role.h"

#include "server/node/lag.h"
#include "server/node/node.h"
#include "server/node/position_wait.h"
#include "server/node/vote_handler.h"
#include "server/node/wait.h"

enum { RECONNECT_MS = 100 };

bool role_counts_good_replicas(const void *module) {
    const node_options *options = &((const node *)module)->settings->node;
    return options->min_replicas && options->min_replicas_lag_seconds;
}

int64_t role_good_replica_count(const void *module) {
    const node *node = module;
    int64_t count = 0, most_seconds = node->settings->node.min_replicas_lag_seconds;
    list_each (each, &node->stream->senders, sender, node)
        count += each->is_synced && sender_is_replicating(each) &&
                 (node->clock.local_ms - each->heard_ms) / 1000 <= most_seconds;
    return count;
}

/* A transaction is judged by its start, even if it sets these options itself. */
static void require_good_replicas(node *node) {
    if (node->store->journal.group_depth) return;
    node->dispatcher->lacks_good_replicas =
        role_counts_good_replicas(node) && role_good_replica_count(node) < node->settings->node.min_replicas;
}

void role_guard_data(node *node) {
    const receiver *receiver = node->role.receiver;
    dispatcher *dispatcher = node->dispatcher;
    dispatcher->is_loading = !node->startup.is_over || failover_is_recovering(node) ||
                             (receiver && !(receiver->has_followed && node->dataset.dataset.is_whole));
    dispatcher->is_primary_down = receiver && receiver->state != FOLLOWING && !node->settings->node.serves_stale_data;
    dispatcher->fresh_until_ms = lag_fresh_until_ms(node);
    require_good_replicas(node);
}

/* The connections are closed too, so that their clients look for the new primary. */
static void dismiss(list_node *waiting) {
    list_each (each, waiting, client, wait.node) {
        blocking_interrupt(
            each, "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)");
        if (each->fate == CLIENT_LIVES) each->fate = CLIENT_QUITS;
    }
}

static void report_read(void *reads, const key_ref *found) {
    read_reports_add(reads, found->keyspace->database, found->key, found->hash);
}

void role_stop_writing(node *node) {
    repl_stream_demote(node->stream);
    node->store->is_replica = true;
    dismiss(&node->role.waiting);
    dismiss(&node->clients->key_waits.waiting);
}

/* Until the primary has vouched for it, what a node held as a primary is not served. It is kept, in case it resumes. */
void role_follow(node *node, endpoint primary, bool may_seed_primary) {
    role *role = &node->role;
    failover_step_down(node);
    vote_handler_drop_candidates(node);
    node->settings->node.primary = role->primary = primary;
    node->stream->vote_state.may_seed_primary = may_seed_primary;
    if (role->receiver) {
        receiver_disconnect(role->receiver, "this node now follows another");
    } else {
        role_stop_writing(node);
        role->receiver = receiver_create(node->stream);
        node->store->uses = (read_listener){report_read, &role->receiver->read_reports};
    }
    role->connect_at_ms = 0;
    role_guard_data(node);
    log_write(node->host.logger, LOG_NOTICE, "Now a replica of %s", endpoint_named(&primary).text);
}

void role_start_history(node *node) {
    repl_stream_promote(node->stream);
    node->dataset.dataset.is_whole = true;
    node->store->is_replica = false;
    eviction_restart(node->store);
}

void role_promote(node *node) {
    role_stop(node);
    node->settings->node.primary = node->role.primary = (endpoint){0};
    /* What is left of data that was only partly there must not pass for a cache. */
    for (int i = 0; !node->dataset.dataset.is_whole && i < node->store->database_count; i++)
        store_flush(node->store, i);
    role_start_history(node);
    log_write(node->host.logger, LOG_NOTICE, "Now a primary, from offset %" PRIu64, repl_stream_offset(node->stream));
}

void role_start(node *node) {
    if (node->settings->node.primary.port)
        role_follow(node, node->settings->node.primary, node->stream->vote_state.may_seed_primary);
}

void role_stop(node *node) {
    if (node->role.receiver) receiver_destroy(node->role.receiver);
    node->role.receiver = NULL;
    node->store->uses = (read_listener){0};
}

void role_receive(node *node) {
    if (node->role.receiver) receiver_receive(node->role.receiver);
    role_guard_data(node);
    repl_stream_receive(node->stream);
    require_good_replicas(node);
    failover_run(node);
    position_wait_serve(node);
    wait_serve(node);
}

static int own_port(const node *node) { return settings_port(node->settings, node->settings->tls.secures_replication); }

void role_dial(node *node, receiver *receiver, const endpoint *address) {
    transport *transport = node->host.connect(node->host.context, address);
    clients_number(node->clients, transport);
    receiver_connect(receiver, transport, own_port(node));
}

endpoint role_own_address(const node *node, const transport *transport) {
    const replication_options *options = &node->settings->replication;
    endpoint own = transport->local;
    if (options->announced_host.length) snprintf(own.host, sizeof own.host, "%s", options->announced_host.data);
    own.port = options->announced_port ? (int)options->announced_port : own_port(node);
    return own;
}

static int64_t send_up(node *node) {
    role *role = &node->role;
    if (role->receiver->state == DISCONNECTED) {
        if (node->clock.local_ms < role->connect_at_ms) return role->connect_at_ms;
        if (failover_is_engaged(node)) return NEVER;
        role->connect_at_ms = node->clock.local_ms + RECONNECT_MS;
        role_dial(node, role->receiver, &role->primary);
    }
    return receiver_send(role->receiver);
}

int64_t role_send(node *node) {
    int64_t failover_ms = failover_send(node);
    int64_t down_ms = repl_stream_send(node->stream), up_ms = node->role.receiver ? send_up(node) : NEVER;
    return MIN(failover_ms, MIN(down_ms, up_ms));
}

/* Sentinel's promotion has to win a term first. An operator's takes the node out of its group, with what it holds. */
static void leave_primary(node *node, bool is_by_sentinel) {
    if (!node->role.receiver) return;
    if (is_by_sentinel) {
        const election *election = &node->failover.election;
        if (!election_is_running(election) || election->is_invited) election_begin(node, AS_SUCCESSOR);
        return;
    }
    failover_step_down(node);
    failover_forget(node);
    role_promote(node);
    failover_lead(node, 0);
    role_guard_data(node);
}

void role_obey(node *node, const role_order *order) {
    if (!order->primary.port) {
        leave_primary(node, order->is_by_sentinel);
        return;
    }
    if (!order->is_by_sentinel) failover_forget(node);
    role_follow(node, order->primary, node->stream->vote_state.voter_set.count != 0);
}

static void replicaof(call *call) {
    node *node = call->context;
    role_order order = {.is_by_sentinel = client_is_sentinel(client_of(call))};
    bool is_no_one = slice_is(call->args[1], "no") && slice_is(call->args[2], "one");
    const char *problem = is_no_one ? NULL : endpoint_parse(&order.primary, call->args[1], call->args[2]);
    if (node->failover.switchover.state) problem = "REPLICAOF not allowed while failing over.";
    if (problem) {
        reply_error(call->reply, "ERR %s", problem);
    } else if (!is_no_one && endpoint_equals(&order.primary, &node->settings->node.primary)) {
        reply_status(call->reply, SLICE("OK Already connected to specified master"));
    } else {
        (node->startup.is_over ? role_obey : startup_defer)(node, &order);
        reply_ok(call->reply);
    }
}

static void replicate(call *call) {
    client_of(call)->fate = CLIENT_UPGRADES;
    reply_ok(call->reply);
}

static const command rows[] = {
    {"replicaof", replicaof, .arity = 3, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "Follow a primary, or with NO ONE become one."},
    {"slaveof", replicaof, .arity = 3, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING,
     .summary = "The old name of REPLICAOF."},
    {"role", role_describe, .arity = 1, .flags = NOT_IN_SCRIPT | WHILE_LOADING | FAST,
     .summary = "Show the node's role and offset, and its primary or replicas."},
    {"replicate", replicate, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING,
     .summary = "Turn this connection into a replication link. Replicas send it."},
    {0},
};

const command_family role_commands = {"server", rows};
