/* The commands only ask. What they ask for begins at the end of the turn, and other clients never wait for it. */
#include "server/persist/persist.h"

static void stop_waiting(client *client) { list_remove(&client->wait.node); }

static const wait_kind for_save = {.release = stop_waiting}, for_flush = {.release = stop_waiting};

/* Returns whether the client now waits for its reply. */
static bool ask_and_wait(persist *persist, call *call, const wait_kind *kind) {
    persist->of[SNAPSHOT_FILE].is_wanted = true;
    if (call->origin != FROM_CLIENT || call->is_skipped || call->session->reply_mode != REPLY_ON) return false;
    blocking_begin(client_of(call), kind, persist, 0);
    list_append(&persist->waiting, &client_of(call)->wait.node);
    return true;
}

void persist_answer(list_node *waiting, const char *problem) {
    list_each (each, waiting, client, wait.node) {
        if (problem && each->wait.kind == &for_save)
            reply_error(&each->session.reply, "ERR %s", problem);
        else
            reply_ok(&each->session.reply);
        blocking_end(each);
    }
}

/* So that a crash does not bring the keys back. */
bool persist_after_flush(void *context, call *call) {
    persist *persist = context;
    if (!persist->files || !persist->host.options->save.count) return false;
    persist->owes_save = true;
    return ask_and_wait(persist, call, &for_flush);
}

static bool is_another_ahead(const persist *persist, file_kind kind) {
    if (persist->draft.writer) return persist->draft.kind != kind;
    return kind == LOG_FILE && persist->of[SNAPSHOT_FILE].is_wanted;
}

static bool is_asked_for(const persist *persist, file_kind kind) {
    return persist->of[kind].is_wanted || (kind == LOG_FILE && persist->host.options->keeps_log && !persist->log);
}

static bool is_in_progress(const persist *persist, file_kind kind) {
    return persist_is_drafting(persist, kind) || (is_asked_for(persist, kind) && !is_another_ahead(persist, kind));
}

static bool refuse_second_save(call *call) {
    bool is_saving = is_in_progress(call->context, SNAPSHOT_FILE);
    if (is_saving) reply_error(call->reply, "ERR Background save already in progress");
    return is_saving;
}

static void save(call *call) {
    if (!ask_and_wait(call->context, call, &for_save)) reply_ok(call->reply);
}

static void bgsave(call *call) {
    persist *persist = call->context;
    if (call->count > 2 || (call->count == 2 && !slice_is(call->args[1], "schedule"))) {
        call_syntax_error(call);
    } else if (!refuse_second_save(call)) {
        bool is_later = is_another_ahead(persist, SNAPSHOT_FILE) || call->origin != FROM_CLIENT;
        persist->of[SNAPSHOT_FILE].is_wanted = true;
        reply_status(call->reply, slice_of(is_later ? "Background saving scheduled" : "Background saving started"));
    }
}

/* A log that nobody keeps up would be stale at once, so without `appendonly` it writes the snapshot. */
static void bgrewriteaof(call *call) {
    persist *persist = call->context;
    if (is_in_progress(persist, LOG_FILE)) {
        reply_error(call->reply, "ERR Background append only file rewriting already in progress");
        return;
    }
    bool is_later = is_another_ahead(persist, LOG_FILE) || call->origin != FROM_CLIENT;
    persist->of[persist->host.options->keeps_log ? LOG_FILE : SNAPSHOT_FILE].is_wanted = true;
    reply_status(call->reply, slice_of(is_later ? "Background append only file rewriting scheduled"
                                                : "Background append only file rewriting started"));
}

static void lastsave(call *call) { reply_integer(call->reply, ((const persist *)call->context)->saved_unix_seconds); }

static const command rows[] = {
    {"save", save, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT | NOT_IN_MULTI,
     .summary = "Take a snapshot, and reply once it is on disk. Other clients go on."},
    {"bgsave", bgsave, .arity = -1, .flags = ADMIN | NOT_IN_SCRIPT, .summary = "Start a snapshot."},
    {"bgrewriteaof", bgrewriteaof, .arity = 1, .flags = ADMIN | NOT_IN_SCRIPT,
     .summary = "Start rewriting the append-only log."},
    {"lastsave", lastsave, .arity = 1, .flags = FAST | WHILE_LOADING,
     .summary = "Get the Unix time of the last snapshot, or of the start."},
    {0},
};

const command_family persist_commands = {"server", rows};

static const persist *as_persist(const void *module) { return module; }

static int64_t running_seconds(const persist *persist, file_kind kind) {
    if (!persist_is_drafting(persist, kind)) return -1;
    return (persist->host.clients->host.clock->local_ms - persist->draft.started_ms) / 1000;
}

static int64_t last_seconds(const persist *persist, file_kind kind) {
    return persist->of[kind].last_duration_ms < 0 ? -1 : persist->of[kind].last_duration_ms / 1000;
}

static int64_t read_changes(const void *module) { return (int64_t)persist_unsaved_changes(module); }

static int64_t read_saving(const void *module) { return is_in_progress(module, SNAPSHOT_FILE); }

static int64_t read_save_time(const void *module) { return as_persist(module)->saved_unix_seconds; }

static int64_t read_save_status(const void *module) { return !*as_persist(module)->of[SNAPSHOT_FILE].problem; }

static int64_t read_last_save_seconds(const void *module) { return last_seconds(module, SNAPSHOT_FILE); }

static int64_t read_save_seconds(const void *module) { return running_seconds(module, SNAPSHOT_FILE); }

static int64_t read_log_enabled(const void *module) { return as_persist(module)->host.options->keeps_log; }

static int64_t read_rewriting(const void *module) { return is_in_progress(module, LOG_FILE); }

static int64_t read_scheduled(const void *module) {
    return is_asked_for(module, LOG_FILE) && !is_in_progress(module, LOG_FILE);
}

static int64_t read_last_rewrite_seconds(const void *module) { return last_seconds(module, LOG_FILE); }

static int64_t read_rewrite_seconds(const void *module) { return running_seconds(module, LOG_FILE); }

static int64_t read_rewrite_status(const void *module) { return !*as_persist(module)->of[LOG_FILE].problem; }

static int64_t read_log_status(const void *module) { return !*as_persist(module)->log_problem; }

static bool has_log(const void *module) { return as_persist(module)->log; }

static int64_t read_log_bytes(const void *module) { return (int64_t)as_persist(module)->log->file_bytes; }

static int64_t read_base_bytes(const void *module) { return (int64_t)as_persist(module)->log_base_bytes; }

static int64_t read_unwritten_bytes(const void *module) {
    const writer *log = as_persist(module)->log;
    return (int64_t)(feed_offset(log->host.feed) - MIN(feed_offset(log->host.feed), log->job.offset)) +
           (int64_t)log->job.frames.length;
}

static int64_t read_holding(const void *module) { return as_persist(module)->is_holding_writes; }

static const char *problem_of(const persist *persist) {
    if (*persist->log_problem) return persist->log_problem;
    return persist->of[*persist->of[SNAPSHOT_FILE].problem ? SNAPSHOT_FILE : LOG_FILE].problem;
}

static bool has_problem(const void *module) { return *problem_of(module); }

/* A path may hold line ends. */
static void write_problem(const void *module, buffer *text) {
    for (const char *byte = problem_of(module); *byte; byte++)
        buffer_append_byte(text, *byte == '\r' || *byte == '\n' ? ' ' : *byte);
}

#define GAUGE(name, reader) "Persistence", name, METRIC_GAUGE, .read = reader
#define TEXT(name, writer) "Persistence", name, METRIC_TEXT, .write = writer
#define STATUS(name, reader) "Persistence", name, METRIC_STATUS, .read = reader
#define SUCCESSES(name, kind) "Persistence", name, METRIC_COUNTER, offsetof(persist, of[kind].successes)

const metric persist_metrics[] = {
    {GAUGE("rdb_changes_since_last_save", read_changes), .series = "unsaved_changes",
     .help = "The changes that the snapshot lacks."},
    {GAUGE("rdb_bgsave_in_progress", read_saving), .series = "save_in_progress",
     .help = "1 while a snapshot is being written."},
    {GAUGE("rdb_last_save_time", read_save_time), .series = "last_save_timestamp_seconds", .help = "As `LASTSAVE`."},
    {STATUS("rdb_last_bgsave_status", read_save_status), .series = "last_save_ok",
     .help = "`err` (0) if the last snapshot failed, else `ok` (1)."},
    {GAUGE("rdb_last_bgsave_time_sec", read_last_save_seconds), .series = "last_save_duration_seconds",
     .help = "How long the last snapshot took, or -1."},
    {GAUGE("rdb_current_bgsave_time_sec", read_save_seconds), .series = NO_SERIES,
     .help = "How long the current one has taken, or -1."},
    {SUCCESSES("rdb_saves", SNAPSHOT_FILE), .series = "saves_total", .help = "Snapshots written."},
    {GAUGE("aof_enabled", read_log_enabled), .series = "log_enabled", .help = "1 with `appendonly yes`."},
    {GAUGE("aof_rewrite_in_progress", read_rewriting), .series = "log_rewrite_in_progress",
     .help = "1 while a new log is being written, or is missing."},
    {GAUGE("aof_rewrite_scheduled", read_scheduled), .series = NO_SERIES,
     .help = "1 while that waits for a snapshot to end."},
    {GAUGE("aof_last_rewrite_time_sec", read_last_rewrite_seconds), .series = "last_log_rewrite_duration_seconds",
     .help = "How long the last rewrite took, or -1."},
    {GAUGE("aof_current_rewrite_time_sec", read_rewrite_seconds), .series = NO_SERIES,
     .help = "How long the current one has taken, or -1."},
    {STATUS("aof_last_bgrewrite_status", read_rewrite_status), .series = "last_log_rewrite_ok",
     .help = "`err` (0) if the last rewrite failed, else `ok` (1)."},
    {SUCCESSES("aof_rewrites", LOG_FILE), .series = "log_rewrites_total", .help = "New logs written."},
    {STATUS("aof_last_write_status", read_log_status), .series = "last_log_write_ok",
     .help = "`err` (0) while the log cannot be kept up, else `ok` (1)."},
    {GAUGE("aof_current_size", read_log_bytes), .applies = has_log, .series = "log_bytes",
     .help = "While there is a log: its bytes."},
    {GAUGE("aof_base_size", read_base_bytes), .applies = has_log, .series = "log_base_bytes",
     .help = "The log's bytes after the last rewrite."},
    {GAUGE("aof_buffer_length", read_unwritten_bytes), .applies = has_log, .series = "log_unwritten_bytes",
     .help = "The bytes still to be written to the log."},
    {GAUGE("disk_holds_writes", read_holding), .help = "1 while writes wait for a file that is behind."},
    {TEXT("disk_last_error", write_problem), .applies = has_problem, .help = "While a status is `err`: the cause."},
    {0},
};
