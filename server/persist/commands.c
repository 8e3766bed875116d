/* SAVE, BGSAVE, BGREWRITEAOF and LASTSAVE. A command only requests a file: the writing begins at the end of the turn,
 * and other clients never wait for it. */
#include "server/persist/parts.h"

static const wait_kind for_save = {0}, for_flush = {0};

/* Requests a snapshot, and blocks the client until it is written. Returns false if this caller cannot be blocked. */
static bool ask_and_wait(persist *persist, call *call, const wait_kind *kind) {
    persist->of[SNAPSHOT_FILE].is_wanted = true;
    if (call->origin != FROM_CLIENT || call_is_muted(call)) return false;
    blocking_begin(client_of(call), kind, persist, 0);
    list_append(&persist->waiting, &client_of(call)->wait.node);
    return true;
}

void persist_reply_to_waiting(list_node *waiting, const char *problem) {
    list_each (each, waiting, client, wait.node) {
        if (problem && each->wait.kind == &for_save)
            reply_error(&each->session.reply, "ERR %s", problem);
        else
            reply_ok(&each->session.reply);
        blocking_end(each);
    }
}

/* With `save` rules a flush waits for a snapshot, so that a crash does not bring the keys back. */
bool persist_after_flush(void *context, call *call) {
    persist *persist = context;
    if (!persist->files || !persist->host.options->save.count) return false;
    persist->must_save = true;
    return ask_and_wait(persist, call, &for_flush);
}

static bool refuse_second_save(call *call) {
    bool is_saving = rewrite_is_in_progress(call->context, SNAPSHOT_FILE);
    if (is_saving) reply_error(call->reply, "ERR Background save already in progress");
    return is_saving;
}

static void save(call *call) {
    if (!ask_and_wait(call->context, call, &for_save)) reply_ok(call->reply);
}

/* Only a snapshot that nothing depends on can be cancelled, and only until it is complete. */
static void cancel_save(persist *persist, reply *reply) {
    bool is_growing = rewrite_is_of(persist, SNAPSHOT_FILE) && persist->rewrite.stage == REWRITE_GROWING;
    if (!is_growing && !persist->of[SNAPSHOT_FILE].is_wanted) {
        reply_error(reply, "ERR Background saving is currently not in progress or scheduled");
    } else if (persist->must_save || persist->is_stopping || !list_is_empty(&persist->waiting)) {
        reply_error(reply,
                    "ERR This snapshot cannot be cancelled: SAVE or SHUTDOWN waits for it, or the files are stale");
    } else {
        persist->of[SNAPSHOT_FILE].is_wanted = false;
        if (is_growing) rewrite_abandon(persist, SNAPSHOT_FILE);
        reply_status(reply, SLICE("Background saving cancelled"));
    }
}

static void bgsave(call *call) {
    persist *persist = call->context;
    if (call->count == 2 && slice_is(call->args[1], "cancel")) {
        cancel_save(persist, call->reply);
    } else if (call->count > 2 || (call->count == 2 && !slice_is(call->args[1], "schedule"))) {
        call_syntax_error(call);
    } else if (!refuse_second_save(call)) {
        bool is_later = rewrite_is_behind_another(persist, SNAPSHOT_FILE) || call->origin != FROM_CLIENT;
        persist->of[SNAPSHOT_FILE].is_wanted = true;
        reply_status(call->reply, slice_of(is_later ? "Background saving scheduled" : "Background saving started"));
    }
}

/* Without `appendonly` a new log would be stale at once, so the command writes a snapshot instead. */
static void bgrewriteaof(call *call) {
    persist *persist = call->context;
    if (rewrite_is_in_progress(persist, LOG_FILE)) {
        reply_error(call->reply, "ERR Background append only file rewriting already in progress");
        return;
    }
    bool is_later = rewrite_is_behind_another(persist, LOG_FILE) || call->origin != FROM_CLIENT;
    persist->of[persist->host.options->keeps_log ? LOG_FILE : SNAPSHOT_FILE].is_wanted = true;
    reply_status(call->reply, slice_of(is_later ? "Background append only file rewriting scheduled"
                                                : "Background append only file rewriting started"));
}

static void lastsave(call *call) { reply_integer(call->reply, ((const persist *)call->context)->saved_unix_seconds); }

static const command rows[] = {
    {"save", save, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI,
     .summary = "Take a snapshot, and reply once it is on disk. Other clients go on."},
    {"bgsave", bgsave, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT, .summary = "Start a snapshot, or cancel one."},
    {"bgrewriteaof", bgrewriteaof, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT,
     .summary = "Start rewriting the append-only log."},
    {"lastsave", lastsave, .arity = 1, .flags = FAST | WHILE_LOADING, .categories = ACL_ADMIN | ACL_DANGEROUS,
     .summary = "Get the Unix time of the last snapshot, or of the start."},
    {0},
};

const command_family persist_commands = {GROUP_SERVER, rows};
