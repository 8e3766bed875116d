/* Each turn's work on the data files, holding writes back for a slow disk, and the last save at shutdown. */
#include "server/persist/persist.h"

#include <stdio.h>

#include "replication/full_sync.h"
#include "server/persist/parts.h"

/* Writes wait for a file that is behind by this much, or by a quarter of what the backlog may hold if that is less. It
 * bounds what a killed process loses, and how long the last write of a shutdown takes. */
enum { FILE_LAG_LIMIT_BYTES = 64 * MIB };

/* A node that stops saves even data that it may not serve, as a primary does that has just handed over. A replica that
 * has never had any leaves no file. */
static bool has_data(const persist *persist) {
    bool has_had_data =
        count_changes(persist) || position_is_after(repl_stream_position(stream_of(persist)), (position){0});
    bool saves_anyway = persist->is_stopping && has_had_data;
    return persist->files && (saves_anyway || !dispatcher_is_loading(dispatcher_of(persist))) &&
           stream_of(persist)->host.dataset->is_whole;
}

void persist_note_saved(persist *persist, uint64_t changes) {
    persist->saved_changes = changes;
    persist->saved_ms = now_ms(persist);
    persist->saved_unix_seconds = moment_unix_us(&stream_of(persist)->host.clock->now) / 1000000;
}

persist *persist_create(persist_host host) {
    persist *created = memory_allocate(NULL, sizeof *created);
    *created = (persist){host, .of = {{.last_duration_ms = -1}, {.last_duration_ms = -1}}};
    list_init(&created->closing);
    list_init(&created->waiting);
    list_init(&created->waiting_for_rewrite);
    persist_note_saved(created, 0);
    dispatcher_of(created)->after_flush = persist_after_flush;
    dispatcher_of(created)->flush_context = created;
    return created;
}

void persist_destroy(persist *persist) {
    if (persist->rewrite.writer) writer_destroy(persist->rewrite.writer);
    if (persist->log) writer_destroy(persist->log);
    list_each (each, &persist->closing, writer, node) writer_destroy(each);
    memory_free(NULL, persist, sizeof *persist);
}

/* A deferred reply waits for its write's offset to be synced, and the offset moves only while the stream is
 * recording. */
void persist_reconsider(persist *persist) {
    if (persist->files && persist_holds_replies(persist)) repl_stream_start_recording(stream_of(persist));
}

/* Without the warning, a wrong owner of `dir` would show only at the first save, as refused writes. */
bool persist_claim(const persist *persist, files *files, buffer *problem) {
    const persist_options *options = persist->host.options;
    const logger *logger = files->creates_no_lock ? NULL : logger_of(persist);
    return (!options->save.count || files_claim(files, SNAPSHOT_FILE, logger, problem)) &&
           (!options->keeps_log || files_claim(files, LOG_FILE, logger, problem));
}

void persist_start(persist *persist, const recovery *recovery) {
    files *files = persist->files = recovery->files;
    persist->seen_restarts = stream_of(persist)->restarts;
    persist->was_keeping_log = owns_log(persist) && files_exists(files, files->of[LOG_FILE].name);
    persist_note_saved(persist, 0);
    persist_reconsider(persist);
    if (!recovery->log_end.bytes || !persist->host.options->keeps_log || !owns_log(persist)) return;
    persist->log = writer_continue_log(persist->host.writers, files, recovery->log_end);
    persist->log_base_bytes = recovery->log_snapshot_bytes;
}

void persist_close_writer(persist *persist, writer **writer) {
    if (!*writer) return;
    writer_stop_gathering(*writer);
    list_append(&persist->closing, &(*writer)->node);
    *writer = NULL;
}

static void close_writers(persist *persist) {
    list_each (each, &persist->closing, writer, node) {
        if (!each->is_busy && !each->file.failed_to && !(each->job.steps & DISK_CLOSE)) {
            if (each->file.is_temp) writer_discard(each);
            writer_submit(each, each->whole_bytes ? DISK_SYNC | DISK_CLOSE : DISK_CLOSE);
        }
        if (!each->is_busy) writer_destroy(each);
    }
}

static void require_save(persist *persist) { persist->must_save = persist->of[SNAPSHOT_FILE].is_wanted = true; }

/* Requires a new snapshot when the files go stale: when the log is switched off, or a full sync replaces the data. */
static void follow_options_and_resyncs(persist *persist) {
    const persist_options *options = persist->host.options;
    if (!options->keeps_log) {
        if (persist->was_keeping_log || persist->log) require_save(persist);
        rewrite_abandon(persist, LOG_FILE);
        persist_close_writer(persist, &persist->log);
        persist->log_problem[0] = persist->of[LOG_FILE].problem[0] = '\0';
        persist->of[LOG_FILE].retry_at_ms = 0;
    }
    persist->was_keeping_log = options->keeps_log;
    if (persist->seen_restarts != stream_of(persist)->restarts && options->save.count && !persist->is_stopping)
        require_save(persist);
    persist->seen_restarts = stream_of(persist)->restarts;
}

/* Whether a file lags so far that writes must wait. They resume only an eighth below the limit, because the limit
 * varies a little with the clients' buffers. */
static bool has_file_behind(const repl_stream *stream, bool is_holding) {
    size_t limit_bytes = MIN(FILE_LAG_LIMIT_BYTES, stream->lag_limit_bytes / 4);
    if (is_holding) limit_bytes -= limit_bytes / 8;
    list_each (each, &stream->files, sender, node)
        if (sender_unsent_bytes(each) > limit_bytes) return true;
    return false;
}

/* Whether writes must wait so that the rewrite can end. It ends only by catching up with the stream, which it never
 * would on a disk that is just as fast as the writes. */
static bool is_rewrite_overdue(const struct rewrite *rewrite) {
    const writer *writer = rewrite->writer;
    return writer && writer->sender && rewrite->stage != REWRITE_RENAMING && full_sync_is_oversized(writer->sender);
}

/* Refuses writes while a file has failed, and holds them back while one is far behind. */
static void guard_writes(persist *persist) {
    const persist_options *options = persist->host.options;
    const char *problem = persist->log_problem;
    if (!*problem && options->save.count && options->stops_writes_on_error)
        problem = persist->of[SNAPSHOT_FILE].problem;
    if (*problem)
        snprintf(persist->refusal, sizeof persist->refusal,
                 "MISCONF Writes are refused until the %s can be written again: %s",
                 file_title(*persist->log_problem ? LOG_FILE : SNAPSHOT_FILE), problem);
    else
        persist->refusal[0] = '\0';

    const repl_stream *stream = stream_of(persist);
    bool awaits_log = persist_holds_replies(persist) && !persist->log && !*problem;
    bool holds = repl_stream_is_primary(stream) && (awaits_log || has_file_behind(stream, persist->is_holding_writes) ||
                                                    is_rewrite_overdue(&persist->rewrite));
    if (holds && !persist->is_holding_writes) pause_begin(persist->host.clients, PAUSED_BY_DISK, PAUSE_WRITES, NEVER);
    if (!holds && persist->is_holding_writes) pause_end(persist->host.clients, PAUSED_BY_DISK);
    persist->is_holding_writes = holds;
}

int64_t persist_run(persist *persist) {
    if (!persist->files) return NEVER;
    follow_options_and_resyncs(persist);
    int64_t log_ms = persist->log ? append_log_advance(persist) : NEVER;
    close_writers(persist);
    if (!persist->rewrite.writer && has_data(persist))
        rewrite_begin_if_due(persist);
    else if (!persist->rewrite.writer)
        persist_reply_to_waiting(&persist->waiting, "the node is loading");
    int64_t rewrite_ms = persist->rewrite.writer ? rewrite_advance(persist) : NEVER;
    guard_writes(persist);
    return MIN(log_ms, rewrite_ms);
}

void persist_stop(persist *persist, stop_mode mode) {
    const persist_options *options = persist->host.options;
    persist->is_stopping = true;
    if (mode == STOP_SAVING || (mode == STOP_SAVING_BY_RULES && (options->save.count || persist->must_save)))
        persist->of[SNAPSHOT_FILE].is_wanted = true;
    else if (mode == STOP_WITHOUT_SAVING)
        rewrite_abandon(persist, SNAPSHOT_FILE);
    if (persist->log)
        rewrite_abandon(persist, LOG_FILE);
    else
        persist->of[LOG_FILE].is_wanted = options->keeps_log && mode != STOP_WITHOUT_SAVING;
}

bool persist_has_stopped(const persist *persist) {
    bool has_more = has_data(persist) && (persist->of[SNAPSHOT_FILE].is_wanted || persist->of[LOG_FILE].is_wanted);
    const writer *log = persist->log;
    return !has_more && !persist->rewrite.writer && list_is_empty(&persist->closing) &&
           (!log || (!log->is_busy && log->is_synced && !log->whole_bytes && writer_has_caught_up(log)));
}

void persist_cancel_stop(persist *persist) { persist->is_stopping = persist->has_failed_to_stop = false; }
