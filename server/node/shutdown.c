#include "server/node/shutdown.h"

#include "server/node/node.h"

enum { STOP_GRACE_MS = 5000 };

void node_stop(node *node, stop_mode mode) {
    if (node->is_stopping) return;
    node->is_stopping = true;
    node->shutdown.by_ms = node->clock.local_ms + STOP_GRACE_MS;
    node->shutdown.is_forced = mode == STOP_WITHOUT_SAVING;
    repl_stream_ask_for_acknowledgements(node->stream);
    persist_stop(node->persist, mode);
}

void shutdown_watch(node *node) {
    if (!node->persist->has_failed_to_stop || node->shutdown.is_forced) return;
    log_write(node->host.logger, LOG_WARNING,
              "Not stopping, because the data has not been saved. SHUTDOWN NOSAVE stops without it");
    node->is_stopping = false;
    persist_cancel_stop(node->persist);
    list_each (each, &node->shutdown.waiting, client, wait.node)
        blocking_interrupt(each, "ERR Errors trying to SHUTDOWN. Check logs.");
}

bool node_has_stopped(const node *node) {
    if (!node->is_stopping || !persist_has_stopped(node->persist)) return false;
    return node->clock.local_ms >= node->shutdown.by_ms ||
           (!repl_stream_has_live_replica_behind(node->stream, 0) && list_is_empty(&node->clients->deferred.held));
}

static const wait_kind for_the_end = {0};

static void shut_down(call *call) {
    node *node = call->context;
    bool is_now = false, is_forced = false;
    stop_mode mode = STOP_SAVING_BY_RULES;
    for (size_t i = 1; i < call->count; i++) {
        slice word = call->args[i];
        if (slice_is(word, "now")) {
            is_now = true;
        } else if (slice_is(word, "force")) {
            is_forced = true;
        } else if (slice_is(word, "save") && mode != STOP_WITHOUT_SAVING) {
            mode = STOP_SAVING;
        } else if (slice_is(word, "nosave") && mode != STOP_SAVING) {
            mode = STOP_WITHOUT_SAVING;
        } else if (slice_is(word, "abort") && call->count == 2) {
            reply_error(call->reply, "ERR No shutdown in progress.");
            return;
        } else {
            call_syntax_error(call);
            return;
        }
    }
    blocking_begin(client_of(call), &for_the_end, node, 0);
    list_append(&node->shutdown.waiting, &client_of(call)->wait.node);
    node_stop(node, mode);
    node->shutdown.is_forced |= is_forced;
    if (is_now) node->shutdown.by_ms = 0;
}

static const command rows[] = {
    {"shutdown", shut_down, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING | WHILE_BUSY,
     .summary = "Stop the daemon, after a snapshot and a short wait for replicas that are behind."},
    {0},
};

const command_family shutdown_commands = {"server", rows};
