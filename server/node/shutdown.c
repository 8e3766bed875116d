#include "server/node/shutdown.h"

#include "server/dispatch/call.h"

enum { STOP_GRACE_MS = 5000 };

void shutdown_begin(shutdown_state *shutdown, stop_mode mode) {
    if (shutdown->is_stopping) return;
    shutdown->is_stopping = true;
    shutdown->by_ms = shutdown->stream->host.clock->local_ms + STOP_GRACE_MS;
    shutdown->is_forced = mode == STOP_WITHOUT_SAVING;
    repl_stream_ask_for_acknowledgements(shutdown->stream);
    persist_stop(shutdown->persist, mode);
}

void shutdown_watch(shutdown_state *shutdown) {
    if (!shutdown->persist->has_failed_to_stop || shutdown->is_forced) return;
    log_write(shutdown->stream->host.logger, LOG_WARNING,
              "Not stopping, because the data has not been saved. SHUTDOWN NOSAVE stops without it");
    shutdown->is_stopping = false;
    persist_cancel_stop(shutdown->persist);
    list_each (each, &shutdown->waiting, client, wait.node)
        blocking_interrupt(each, "ERR Errors trying to SHUTDOWN. Check logs.");
}

bool shutdown_is_complete(const shutdown_state *shutdown) {
    if (!shutdown->is_stopping || !persist_has_stopped(shutdown->persist)) return false;
    return shutdown->stream->host.clock->local_ms >= shutdown->by_ms ||
           (!repl_stream_has_live_replica_behind(shutdown->stream, 0) &&
            list_is_empty(&shutdown->clients->deferred.held));
}

static const wait_kind for_the_end = {0};

static void shut_down(call *call) {
    shutdown_state *shutdown = call->context;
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
    blocking_begin(client_of(call), &for_the_end, shutdown, 0);
    list_append(&shutdown->waiting, &client_of(call)->wait.node);
    shutdown_begin(shutdown, mode);
    shutdown->is_forced |= is_forced;
    if (is_now) shutdown->by_ms = 0;
}

static const command rows[] = {
    {"shutdown", shut_down, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI | WHILE_LOADING | WHILE_BUSY,
     .summary = "Stop the daemon, after a snapshot and a short wait for replicas that are behind."},
    {0},
};

const command_family shutdown_commands = {GROUP_SERVER, rows};
