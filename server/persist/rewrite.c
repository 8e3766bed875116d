/* Rewrites: writing a new snapshot or a new log to a temporary file, from the decision to start until the file is
 * renamed over the old one. */
#include <stdio.h>

#include "server/persist/parts.h"

/* After a failure, the next attempt waits RETRY_MS plus RETRY_FACTOR times as long as the failed one took. */
enum { RETRY_MS = 1000, RETRY_FACTOR = 4 };

bool rewrite_is_behind_another(const persist *persist, file_kind kind) {
    if (persist->rewrite.writer) return persist->rewrite.kind != kind;
    return kind == LOG_FILE && persist->of[SNAPSHOT_FILE].is_wanted;
}

bool rewrite_is_requested(const persist *persist, file_kind kind) {
    return persist->of[kind].is_wanted || (kind == LOG_FILE && persist->host.options->keeps_log && !persist->log);
}

bool rewrite_is_in_progress(const persist *persist, file_kind kind) {
    return rewrite_is_of(persist, kind) ||
           (rewrite_is_requested(persist, kind) && !rewrite_is_behind_another(persist, kind));
}

/* A failure that repeats is logged once. */
static void note_failure(persist *persist, file_kind kind, const char *problem) {
    attempts *attempts = &persist->of[kind];
    if (strncmp(problem, attempts->problem, sizeof attempts->problem - 1) != 0)
        log_write(logger_of(persist), LOG_WARNING, "No new %s has been written: %s", file_title(kind), problem);
    snprintf(attempts->problem, sizeof attempts->problem, "%s", problem);
    attempts->last_duration_ms = now_ms(persist) - persist->rewrite.started_ms;
    attempts->retry_at_ms = now_ms(persist) + RETRY_MS + RETRY_FACTOR * attempts->last_duration_ms;
    attempts->is_wanted = false;
    persist->has_failed_to_stop |= persist->is_stopping;
    if (kind == SNAPSHOT_FILE) {
        persist_reply_to_waiting(&persist->waiting_for_rewrite, problem);
        persist_reply_to_waiting(&persist->waiting, problem);
    } else if (!persist->log) {
        snprintf(persist->log_problem, sizeof persist->log_problem, "%s", problem);
    }
}

static void begin_rewrite(persist *persist, file_kind kind) {
    persist->rewrite = (struct rewrite){.kind = kind, .started_ms = now_ms(persist)};
    buffer problem = {0};
    if (files_lock(persist->files, kind, &problem))
        persist->rewrite.writer = writer_create_temp(persist->host.writers, persist->files, kind);
    else
        note_failure(persist, kind, buffer_text(&problem));
    buffer_free(&problem);
}

static void fail_rewrite(persist *persist) {
    struct rewrite *rewrite = &persist->rewrite;
    buffer problem = {0};
    disk_describe_failure(&rewrite->writer->file, &problem);
    /* If a new log fails after its rename, the old log no longer has a name. A restart would not find it, so it is
     * closed. */
    if (rewrite->kind == LOG_FILE && !rewrite->writer->file.is_temp) persist_close_writer(persist, &persist->log);
    note_failure(persist, rewrite->kind, buffer_text(&problem));
    buffer_free(&problem);
    persist_close_writer(persist, &rewrite->writer);
}

static void finish_rewrite(persist *persist) {
    struct rewrite *rewrite = &persist->rewrite;
    attempts *attempts = &persist->of[rewrite->kind];
    attempts->problem[0] = '\0';
    attempts->retry_at_ms = 0;
    attempts->last_duration_ms = now_ms(persist) - rewrite->started_ms;
    attempts->successes++;
    log_write(logger_of(persist), LOG_NOTICE, "Wrote a new %s of %" PRIu64 " bytes in %" PRId64 " ms",
              file_title(rewrite->kind), rewrite->writer->file_bytes, attempts->last_duration_ms);
    if (rewrite->kind == SNAPSHOT_FILE) {
        persist_note_saved(persist, rewrite->changes);
        /* A flush after the end of the scan has requested another snapshot, which is still required. */
        persist->must_save &= attempts->is_wanted;
        persist_reply_to_waiting(&persist->waiting_for_rewrite, NULL);
        persist_close_writer(persist, &rewrite->writer);
        return;
    }
    persist_close_writer(persist, &persist->log);
    persist->log = rewrite->writer;
    persist->log_base_bytes = rewrite->writer->file_bytes;
    persist->log_problem[0] = '\0';
    rewrite->writer = NULL;
}

static void complete_rewrite(persist *persist) {
    struct rewrite *rewrite = &persist->rewrite;
    rewrite->stage = REWRITE_COMPLETE;
    persist->of[rewrite->kind].is_wanted = false;
    if (rewrite->kind == LOG_FILE) return;
    writer_stop_gathering(rewrite->writer);
    rewrite->changes = count_changes(persist);
    rewrite->outdates_log = !persist->log && owns_log(persist);
    list_take_all(&persist->waiting_for_rewrite, &persist->waiting);
}

/* Starts the rewrite's next disk job. A new log is synced once before its rename, so that the rename's own sync is
 * short. It is renamed only when it has caught up with the stream, so that it holds all that the old log does. */
static void submit_rewrite(persist *persist) {
    struct rewrite *rewrite = &persist->rewrite;
    writer *writer = rewrite->writer;
    if (rewrite->stage == REWRITE_GROWING) {
        if (writer->sender && writer_has_full_block(writer)) writer_submit(writer, 0);
    } else if (rewrite->kind == SNAPSHOT_FILE) {
        rewrite->stage = REWRITE_RENAMING;
        writer_submit(writer, DISK_SYNC | DISK_RENAME | DISK_CLOSE | (rewrite->outdates_log ? DISK_REMOVE_LOG : 0));
    } else if (writer->is_synced && writer_has_caught_up(writer)) {
        rewrite->stage = REWRITE_RENAMING;
        writer_submit(writer, DISK_SYNC | DISK_RENAME);
    } else {
        writer_submit(writer, DISK_SYNC);
    }
}

/* Whether the rewrite has to start over because its sender was dropped, as when a full sync replaces the data. */
static bool is_cut_short(const struct rewrite *rewrite) {
    return !rewrite->writer->sender && (rewrite->kind == LOG_FILE || rewrite->stage == REWRITE_GROWING);
}

int64_t rewrite_advance(persist *persist) {
    struct rewrite *rewrite = &persist->rewrite;
    writer *writer = rewrite->writer;
    if (writer_has_failed(writer)) {
        fail_rewrite(persist);
    } else if (rewrite->stage == REWRITE_RENAMING) {
        if (writer->is_busy) return NEVER;
        finish_rewrite(persist);
    } else if (is_cut_short(rewrite)) {
        persist->of[rewrite->kind].is_wanted = true;
        persist_close_writer(persist, &rewrite->writer);
    } else {
        int64_t next_ms = writer_gather(writer);
        if (rewrite->stage == REWRITE_GROWING && writer_has_caught_up(writer)) complete_rewrite(persist);
        if (writer->is_busy) return next_ms;
        submit_rewrite(persist);
    }
    return 0;
}

void rewrite_abandon(persist *persist, file_kind kind) {
    persist->of[kind].is_wanted = false;
    if (rewrite_is_of(persist, kind) && persist->rewrite.stage != REWRITE_RENAMING)
        persist_close_writer(persist, &persist->rewrite.writer);
}

static bool is_snapshot_due(const persist *persist) {
    const save_rules *save = &persist->host.options->save;
    if (persist->must_save || (save->count && *persist->of[SNAPSHOT_FILE].problem)) return true;
    uint64_t changes = unsaved_changes(persist);
    for (size_t i = 0; changes && i < save->count; i++)
        if (changes >= (uint64_t)save->rules[i].changes &&
            (now_ms(persist) - persist->saved_ms) / 1000 >= save->rules[i].seconds)
            return true;
    return false;
}

static bool is_log_rewrite_due(const persist *persist) {
    const persist_options *options = persist->host.options;
    if (!persist->log) return options->keeps_log;
    uint64_t bytes = persist->log->file_bytes, base_bytes = persist->log_base_bytes;
    return options->rewrite_percent && bytes >= (uint64_t)options->rewrite_least_bytes &&
           (bytes - base_bytes) * 100 / base_bytes >= (uint64_t)options->rewrite_percent;
}

static bool is_to_begin(const persist *persist, file_kind kind) {
    if (persist->of[kind].is_wanted) return true;
    if (persist->is_stopping || now_ms(persist) < persist->of[kind].retry_at_ms) return false;
    return kind == LOG_FILE ? is_log_rewrite_due(persist) : is_snapshot_due(persist);
}

/* A missing log is written first. Otherwise the snapshot is, since clients may be waiting for it. Nothing begins while
 * a writer is closing, because an abandoned rewrite still occupies the temporary name. */
void rewrite_begin_if_due(persist *persist) {
    if (!list_is_empty(&persist->closing)) return;
    bool wants_log = is_to_begin(persist, LOG_FILE), wants_snapshot = is_to_begin(persist, SNAPSHOT_FILE);
    if (wants_log || wants_snapshot)
        begin_rewrite(persist, wants_log && !(persist->log && wants_snapshot) ? LOG_FILE : SNAPSHOT_FILE);
}
