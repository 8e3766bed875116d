/* The INFO fields and metrics of snapshots and the log. Those of loading are in recovery.c. */
#include "server/persist/parts.h"

static const persist *as_persist(const void *module) { return module; }

static int64_t running_seconds(const persist *persist, file_kind kind) {
    if (!rewrite_is_of(persist, kind)) return -1;
    return (now_ms(persist) - persist->rewrite.started_ms) / 1000;
}

static int64_t last_seconds(const persist *persist, file_kind kind) {
    return persist->of[kind].last_duration_ms < 0 ? -1 : persist->of[kind].last_duration_ms / 1000;
}

static int64_t read_changes(const void *module) { return (int64_t)unsaved_changes(module); }

static int64_t read_saving(const void *module) { return rewrite_is_in_progress(module, SNAPSHOT_FILE); }

static int64_t read_save_time(const void *module) { return as_persist(module)->saved_unix_seconds; }

static int64_t read_save_status(const void *module) { return !*as_persist(module)->of[SNAPSHOT_FILE].problem; }

static int64_t read_last_save_seconds(const void *module) { return last_seconds(module, SNAPSHOT_FILE); }

static int64_t read_save_seconds(const void *module) { return running_seconds(module, SNAPSHOT_FILE); }

static int64_t read_log_enabled(const void *module) { return as_persist(module)->host.options->keeps_log; }

static int64_t read_rewriting(const void *module) { return rewrite_is_in_progress(module, LOG_FILE); }

static int64_t read_scheduled(const void *module) {
    return rewrite_is_requested(module, LOG_FILE) && !rewrite_is_in_progress(module, LOG_FILE);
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
    return (int64_t)(repl_stream_offset(log->host.stream) -
                     MIN(repl_stream_offset(log->host.stream), log->job.offset)) +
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
