#include "server/rdb/export/sync_command.h"

#include "common/time_slice.h"
#include "replication/handshake.h"
#include "replication/history.h"
#include "server/dispatch/unsupported.h"

/* A client's `replconf_flags`. */
enum { READS_TO_END_MARK = 1 << 0, WANTS_FILE_ONLY = 1 << 1, WANTS_NO_KEYS = 1 << 2 };

void exports_init(exports *exports, clients *clients, const rdb_target *target, const int64_t *timeout_seconds) {
    *exports = (struct exports){clients, target, timeout_seconds};
    list_init(&exports->callers);
}

/* Returns the error, or NULL. What a replica says of itself is accepted, so that it goes on to the clearer error that
 * PSYNC and SYNC give. */
static const char *configure(unsigned *flags, slice name, slice value) {
    if (slice_is(name, "capa")) {
        if (slice_is(value, "eof")) *flags |= READS_TO_END_MARK;
    } else if (slice_is(name, "rdb-only")) {
        if (!slice_is(value, "0") && !slice_is(value, "1")) return "ERR value is out of range, must be 0 or 1";
        *flags = slice_is(value, "1") ? *flags | WANTS_FILE_ONLY : *flags & ~(unsigned)WANTS_FILE_ONLY;
    } else if (slice_is(name, "rdb-filter-only") && slice_is(value, "functions")) {
        *flags |= WANTS_NO_KEYS;
    } else if (!slice_is(name, "listening-port") && !slice_is(name, "ip-address") && !slice_is(name, "version")) {
        return REDIS_REPLICA_ERROR;
    }
    return NULL;
}

static void replconf(call *call) {
    if (call->count == 3 && slice_is(call->args[1], LAPSE_TEST_SETTING)) {
        reply_status(call->reply, SLICE(LAPSE_TEST_ANSWER));
        return;
    }
    const char *error = call->count % 2 ? NULL : "ERR syntax error";
    for (size_t i = 1; i < call->count && !error; i += 2)
        error = configure(&client_of(call)->replconf_flags, call->args[i], call->args[i + 1]);
    if (error)
        reply_error(call->reply, "%s", error);
    else
        reply_ok(call->reply);
}

static void close_exporter(exports *exports) {
    export_close(exports->exporter);
    exports->exporter = NULL;
}

static void release(client *caller) {
    exports *exports = caller->wait.context;
    if (!caller->wait.count || !exports->exporter) return;
    close_exporter(exports);
    exports->failed_count++;
    log_write(exports->clients->host.logger, LOG_WARNING, "The export to client %" PRIu64 " has ended unfinished",
              caller->id);
}

/* Its `count` is 1 once the export has begun. */
static const wait_kind for_export = {.release = release, .needed_right = "sync"};

static void request_export(call *call) {
    exports *exports = call->context;
    client *caller = client_of(call);
    if (!(caller->replconf_flags & WANTS_FILE_ONLY)) {
        reply_error(call->reply, REDIS_REPLICA_ERROR ". For an RDB file, use redis-cli --rdb of Redis 6.2 or later");
    } else if (!(caller->replconf_flags & READS_TO_END_MARK)) {
        reply_error(call->reply, "ERR The size of the file is not known in advance: send REPLCONF capa eof first");
    } else {
        client_clear_modes(caller); /* no message may come in the middle of the file */
        blocking_begin_call(call, &for_export, exports, 0);
        list_append(&exports->callers, &caller->wait.node);
    }
}

/* The mark comes from the secret, so that no value can be made to contain it. */
static void make_end_mark(exports *exports, const store *store, const client *caller) {
    _Static_assert(sizeof exports->end_mark == HISTORY_ID_BYTES, "both are 40 hexadecimal digits");
    char mark[HISTORY_ID_BYTES + 1];
    history_make_id(mark, &(generator){hash_of(store->host.secret, client_id_bytes(&caller->id))});
    memcpy(exports->end_mark, mark, sizeof exports->end_mark);
}

/* The node may have lost its data while the caller waited. */
static bool begin(exports *exports, client *caller) {
    const clients_host *host = &exports->clients->host;
    const char *refusal = host->dispatcher->availability->refusal(host->dispatcher->availability, 0);
    if (refusal) {
        blocking_interrupt(caller, refusal);
        return false;
    }
    store *store = host->dispatcher->store;
    exports->exporter = export_open(store, (export_order){*exports->target, caller->replconf_flags & WANTS_NO_KEYS});
    caller->wait.count = 1;
    make_end_mark(exports, store, caller);
    buffer_print(&caller->session.reply.bytes, "$EOF:%.*s\r\n", (int)sizeof exports->end_mark, exports->end_mark);
    exports->output_end = client_output_end(caller);
    exports->started_ms = host->clock->local_ms;
    log_write(host->logger, LOG_NOTICE, "Exporting an RDB file to client %" PRIu64 " at %s", caller->id,
              endpoint_named(&caller->transport->peer).text);
    return true;
}

static void complete(exports *exports, client *caller) {
    const clients_host *host = &exports->clients->host;
    buffer_append(&caller->session.reply.bytes, (slice){exports->end_mark, sizeof exports->end_mark});
    log_write(host->logger, LOG_NOTICE, "Exported %" PRIu64 " keys to client %" PRIu64 " in %" PRId64 " ms",
              export_key_count(exports->exporter), caller->id, host->clock->local_ms - exports->started_ms);
    close_exporter(exports);
    exports->done_count++;
    caller->state = CLIENT_QUITS;
    blocking_end(caller);
}

/* The file is read only as fast as the socket takes it. */
static export_state send_for_a_slice(exports *exports, client *caller, int64_t turn_us) {
    cluster_clock *clock = exports->clients->host.clock;
    int64_t until_us = clock->local_us + time_slice_us(turn_us);
    export_state state = export_check(exports->exporter);
    client_write(caller);
    while (state == EXPORT_RUNNING && !client_unsent_bytes(caller) && !caller->transport->congested &&
           clock->local_us < until_us) {
        state = export_read(exports->exporter, &caller->session.reply.bytes);
        client_write(caller);
        clock_tick(clock);
    }
    exports->output_end = client_output_end(caller);
    return state;
}

/* Closing the connection before the end mark is how redis-cli learns of a failure. */
static int64_t serve(exports *exports, client *caller, int64_t turn_us) {
    if (client_output_end(caller) != exports->output_end) {
        client_kill(caller, "a message was sent to it in the middle of its export");
        return 0;
    }
    export_state state = send_for_a_slice(exports, caller, turn_us);
    int64_t now_ms = exports->clients->host.clock->local_ms;
    int64_t timeout_ms = caller->wrote_ms + 1000 * *exports->timeout_seconds;
    if (state == EXPORT_DONE)
        complete(exports, caller);
    else if (state == EXPORT_OUT_OF_ROOM)
        client_kill(caller, "data has changed faster than it has read its export, and the old values would take "
                            "buffers past their limit. To allow more, raise buffer-allowance");
    else if (state == EXPORT_DAMAGED)
        client_kill(caller, export_damage(exports->exporter));
    else if (now_ms >= timeout_ms)
        client_kill(caller, "it has read nothing of its export for repl-timeout");
    else if (caller->transport->congested)
        return timeout_ms;
    else if (client_unsent_bytes(caller))
        return now_ms + 1; /* the reply to an earlier write is still held back */
    return 0;
}

int64_t exports_run(exports *exports, int64_t turn_us) {
    client *caller = list_first(&exports->callers, client, wait.node);
    if (!caller) return NEVER;
    if (caller->state != CLIENT_OPEN) {
        blocking_end(caller);
        return 0;
    }
    return exports->exporter || begin(exports, caller) ? serve(exports, caller, turn_us) : 0;
}

static const command rows[] = {
    {"sync", request_export, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI,
     .summary = "Send the data as an RDB file, after REPLCONF rdb-only 1. redis-cli --rdb uses it."},
    {"replconf", replconf, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT | WHILE_LOADING | WHILE_BUSY,
     .summary = "Set the options of a SYNC."},
    {0},
};

const command_family sync_commands = {GROUP_SERVER, rows};

static int64_t read_in_progress(const void *module) { return ((const exports *)module)->exporter != NULL; }

const metric export_metrics[] = {
    {"Persistence", "rdb_export_in_progress", METRIC_GAUGE, .read = read_in_progress,
     .help = "Whether an RDB file is being sent to a client."},
    {"Persistence", "rdb_exports", METRIC_COUNTER, offsetof(exports, done_count),
     .help = "RDB files that were sent to their end."},
    {"Persistence", "rdb_exports_failed", METRIC_COUNTER, offsetof(exports, failed_count),
     .help = "Exports that ended before their file was whole."},
    {0},
};
