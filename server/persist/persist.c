#include "server/persist/persist.h"

#include <stdio.h>

enum {
    /* Unless replies wait for it, the log is written no more often than this, to spare the threads. */
    LOG_WRITE_EVERY_MS = 4,
    LOG_SYNC_EVERY_MS = 1000,
    /* After a failure it waits this long, and some times as long as the attempt took. */
    RETRY_MS = 1000,
    RETRY_FACTOR = 4,
};

static const char *const file_titles[] = {[SNAPSHOT_FILE] = "snapshot", [LOG_FILE] = "log"};

static feed *feed_of(const persist *persist) { return persist->host.writers.feed; }

static dispatcher *dispatcher_of(const persist *persist) { return persist->host.clients->host.dispatcher; }

static const logger *logger_of(const persist *persist) { return feed_of(persist)->host.logger; }

static int64_t now_ms(const persist *persist) { return feed_of(persist)->host.clock->local_ms; }

static uint64_t count_changes(const persist *persist) { return dispatcher_of(persist)->store->counters.changes; }

static bool has_data(const persist *persist) {
    return persist->files && !dispatcher_of(persist)->is_loading && feed_of(persist)->host.dataset->is_whole;
}

/* Its lock tells a log that this node has loaded or written from another node's. */
static bool owns_log(const persist *persist) { return persist->files->of[LOG_FILE].lock >= 0; }

static void note_saved(persist *persist, uint64_t changes) {
    persist->saved_changes = changes;
    persist->saved_ms = now_ms(persist);
    persist->saved_unix_seconds = moment_unix_us(&feed_of(persist)->host.clock->now) / 1000000;
}

uint64_t persist_unsaved_changes(const persist *persist) { return count_changes(persist) - persist->saved_changes; }

persist *persist_create(persist_host host) {
    persist *created = memory_allocate(NULL, sizeof *created);
    *created = (persist){host, .of = {{.last_duration_ms = -1}, {.last_duration_ms = -1}}};
    list_init(&created->closing);
    list_init(&created->waiting);
    list_init(&created->waiting_for_it);
    note_saved(created, 0);
    dispatcher_of(created)->after_flush = persist_after_flush;
    dispatcher_of(created)->flush_context = created;
    return created;
}

void persist_destroy(persist *persist) {
    if (persist->draft.writer) writer_destroy(persist->draft.writer);
    if (persist->log) writer_destroy(persist->log);
    list_each (each, &persist->closing, writer, node) writer_destroy(each);
    memory_free(NULL, persist, sizeof *persist);
}

/* From this write on the offset has to move, for a reply to have something to wait for. */
void persist_reconsider(persist *persist) {
    if (persist->files && persist_holds_replies(persist)) feed_start_recording(feed_of(persist));
}

bool persist_claim(const persist *persist, files *files, buffer *problem) {
    const persist_options *options = persist->host.options;
    return (!options->save.count || files_claim(files, SNAPSHOT_FILE, problem)) &&
           (!options->keeps_log || files_claim(files, LOG_FILE, problem));
}

void persist_start(persist *persist, const recovery *recovery) {
    files *files = persist->files = recovery->files;
    persist->seen_restarts = feed_of(persist)->restarts;
    persist->kept_log = owns_log(persist) && files_exists(files, files->of[LOG_FILE].name);
    note_saved(persist, 0);
    persist_reconsider(persist);
    if (!recovery->log_end.bytes || !persist->host.options->keeps_log || !owns_log(persist)) return;
    persist->log = writer_continue_log(persist->host.writers, files, recovery->log_end);
    persist->log_base_bytes = recovery->log_snapshot_bytes;
}

/* Closing can take as long as deleting the file, so it is a job too. */
static void retire(persist *persist, writer **writer) {
    if (!*writer) return;
    writer_stop_gathering(*writer);
    list_append(&persist->closing, &(*writer)->node);
    *writer = NULL;
}

static void close_retired(persist *persist) {
    list_each (each, &persist->closing, writer, node) {
        if (!each->is_busy && !each->file.failed_to && !(each->job.steps & DISK_CLOSE)) {
            if (each->file.is_draft) each->whole_bytes = each->gathered.length = 0;
            writer_submit(each, each->whole_bytes ? DISK_SYNC | DISK_CLOSE : DISK_CLOSE);
        }
        if (!each->is_busy) writer_destroy(each);
    }
}

static void describe_failure(const disk_file *file, buffer *problem) {
    buffer_print(problem, "cannot %s %s/%s: %s", file->failed_to, file->files->path, file->files->of[file->kind].name,
                 strerror(file->error));
}

/* ---- Drafts ---- */

/* A failure that repeats is logged once. */
static void note_failure(persist *persist, file_kind kind, const char *problem) {
    attempts *attempts = &persist->of[kind];
    if (strncmp(problem, attempts->problem, sizeof attempts->problem - 1) != 0)
        log_write(logger_of(persist), LOG_WARNING, "No new %s has been written: %s", file_titles[kind], problem);
    snprintf(attempts->problem, sizeof attempts->problem, "%s", problem);
    attempts->last_duration_ms = now_ms(persist) - persist->draft.started_ms;
    attempts->retry_at_ms = now_ms(persist) + RETRY_MS + RETRY_FACTOR * attempts->last_duration_ms;
    attempts->is_wanted = false;
    persist->has_failed_to_stop |= persist->is_stopping;
    if (kind == SNAPSHOT_FILE) {
        persist_answer(&persist->waiting_for_it, problem);
        persist_answer(&persist->waiting, problem);
    } else if (!persist->log) {
        snprintf(persist->log_problem, sizeof persist->log_problem, "%s", problem);
    }
}

static void begin_draft(persist *persist, file_kind kind) {
    persist->draft = (struct draft){.kind = kind, .started_ms = now_ms(persist)};
    buffer problem = {0};
    if (files_lock(persist->files, kind, &problem))
        persist->draft.writer = writer_create_draft(persist->host.writers, persist->files, kind);
    else
        note_failure(persist, kind, buffer_text(&problem));
    buffer_free(&problem);
}

static void fail_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    buffer problem = {0};
    describe_failure(&draft->writer->file, &problem);
    if (draft->kind == LOG_FILE && !draft->writer->file.is_draft) retire(persist, &persist->log); /* it has no name */
    note_failure(persist, draft->kind, buffer_text(&problem));
    buffer_free(&problem);
    retire(persist, &draft->writer);
}

static void finish_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    attempts *attempts = &persist->of[draft->kind];
    attempts->problem[0] = '\0';
    attempts->retry_at_ms = 0;
    attempts->last_duration_ms = now_ms(persist) - draft->started_ms;
    attempts->successes++;
    log_write(logger_of(persist), LOG_NOTICE, "Wrote a new %s of %" PRIu64 " bytes in %" PRId64 " ms",
              file_titles[draft->kind], draft->writer->file_bytes, attempts->last_duration_ms);
    if (draft->kind == SNAPSHOT_FILE) {
        note_saved(persist, draft->changes);
        persist->owes_save &= attempts->is_wanted;
        persist_answer(&persist->waiting_for_it, NULL);
        retire(persist, &draft->writer);
        return;
    }
    retire(persist, &persist->log);
    persist->log = draft->writer;
    persist->log_base_bytes = draft->writer->file_bytes;
    persist->log_problem[0] = '\0';
    draft->writer = NULL;
}

static void complete_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    draft->stage = DRAFT_COMPLETE;
    persist->of[draft->kind].is_wanted = false;
    if (draft->kind == LOG_FILE) return;
    writer_stop_gathering(draft->writer);
    draft->changes = count_changes(persist);
    draft->outdates_log = !persist->log && owns_log(persist);
    list_take_all(&persist->waiting_for_it, &persist->waiting);
}

/* A new log is synced once beforehand, so that it has little to sync while it takes the old one's place. It does that
 * only with all that the old one has. */
static void submit_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    writer *writer = draft->writer;
    if (draft->stage == DRAFT_GROWING) {
        if (writer->transport.congested) writer_submit(writer, 0);
    } else if (draft->kind == SNAPSHOT_FILE) {
        draft->stage = DRAFT_PUBLISHING;
        writer_submit(writer, DISK_SYNC | DISK_PUBLISH | DISK_CLOSE | (draft->outdates_log ? DISK_REMOVE_LOG : 0));
    } else if (writer->is_synced && writer_has_caught_up(writer)) {
        draft->stage = DRAFT_PUBLISHING;
        writer_submit(writer, DISK_SYNC | DISK_PUBLISH);
    } else {
        writer_submit(writer, DISK_SYNC);
    }
}

/* Whether it has to start over: its sender has been dropped, as when the data is replaced. */
static bool is_cut_short(const struct draft *draft) {
    return !draft->writer->sender && (draft->kind == LOG_FILE || draft->stage == DRAFT_GROWING);
}

static int64_t advance_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    writer *writer = draft->writer;
    if (writer_has_failed(writer)) {
        fail_draft(persist);
    } else if (draft->stage == DRAFT_PUBLISHING) {
        if (writer->is_busy) return NEVER;
        finish_draft(persist);
    } else if (is_cut_short(draft)) {
        persist->of[draft->kind].is_wanted = true;
        retire(persist, &draft->writer);
    } else {
        int64_t next_ms = writer_gather(writer);
        if (draft->stage == DRAFT_GROWING && writer_has_caught_up(writer)) complete_draft(persist);
        if (writer->is_busy) return next_ms;
        submit_draft(persist);
    }
    return 0;
}

static void abandon_draft(persist *persist, file_kind kind) {
    persist->of[kind].is_wanted = false;
    if (persist_is_drafting(persist, kind) && persist->draft.stage != DRAFT_PUBLISHING)
        retire(persist, &persist->draft.writer);
}

static bool is_snapshot_due(const persist *persist) {
    const save_rules *save = &persist->host.options->save;
    if (persist->owes_save || (save->count && *persist->of[SNAPSHOT_FILE].problem)) return true;
    uint64_t changes = persist_unsaved_changes(persist);
    for (size_t i = 0; changes && i < save->count; i++)
        if (changes >= (uint64_t)save->rules[i].changes &&
            (now_ms(persist) - persist->saved_ms) / 1000 >= save->rules[i].seconds)
            return true;
    return false;
}

static bool is_rewrite_due(const persist *persist) {
    const persist_options *options = persist->host.options;
    if (!persist->log) return options->keeps_log;
    uint64_t bytes = persist->log->file_bytes, base_bytes = persist->log_base_bytes;
    return options->rewrite_percent && bytes >= (uint64_t)options->rewrite_least_bytes &&
           (bytes - base_bytes) * 100 / base_bytes >= (uint64_t)options->rewrite_percent;
}

static bool is_to_begin(const persist *persist, file_kind kind) {
    if (persist->of[kind].is_wanted) return true;
    if (persist->is_stopping || now_ms(persist) < persist->of[kind].retry_at_ms) return false;
    return kind == LOG_FILE ? is_rewrite_due(persist) : is_snapshot_due(persist);
}

/* A missing log goes first, and else the snapshot, which clients may be waiting for. A draft that is still being closed
 * has the name that the next one needs. */
static void choose_draft(persist *persist) {
    if (!list_is_empty(&persist->closing)) return;
    bool wants_log = is_to_begin(persist, LOG_FILE), wants_snapshot = is_to_begin(persist, SNAPSHOT_FILE);
    if (wants_log || wants_snapshot)
        begin_draft(persist, wants_log && !(persist->log && wants_snapshot) ? LOG_FILE : SNAPSHOT_FILE);
}

/* ---- The log ---- */

static void give_up_log(persist *persist) {
    if (writer_has_failed(persist->log)) {
        buffer problem = {0};
        describe_failure(&persist->log->file, &problem);
        snprintf(persist->log_problem, sizeof persist->log_problem, "%s", buffer_text(&problem));
        log_write(logger_of(persist), LOG_WARNING, "The log has to be written anew: %s", buffer_text(&problem));
        buffer_free(&problem);
    }
    persist->of[LOG_FILE].is_wanted = true;
    retire(persist, &persist->log);
}

static int64_t sync_due_ms(const persist *persist) {
    const writer *log = persist->log;
    if (log->is_synced && !log->whole_bytes) return NEVER;
    if (persist->is_stopping || persist->host.options->sync == SYNC_ALWAYS) return 0;
    return persist->host.options->sync == SYNC_EVERY_SECOND ? persist->log_synced_ms + LOG_SYNC_EVERY_MS : NEVER;
}

static int64_t write_due_ms(const persist *persist) {
    if (!persist->log->whole_bytes) return NEVER;
    return persist->log->transport.congested ? 0 : persist->log_written_ms + LOG_WRITE_EVERY_MS;
}

static int64_t advance_log(persist *persist) {
    writer *log = persist->log;
    if (writer_has_failed(log) || !log->sender) {
        give_up_log(persist);
        return 0;
    }
    int64_t next_ms = writer_gather(log);
    if (log->is_busy) return next_ms;
    int64_t due_ms = MIN(sync_due_ms(persist), write_due_ms(persist));
    if (due_ms > now_ms(persist)) return MIN(next_ms, due_ms);

    bool syncs = sync_due_ms(persist) <= now_ms(persist);
    persist->log_written_ms = now_ms(persist);
    if (syncs) persist->log_synced_ms = now_ms(persist);
    writer_submit(log, syncs ? DISK_SYNC : 0);
    return 0;
}

bool persist_holds_replies(const persist *persist) {
    return persist->host.options->keeps_log && persist->host.options->sync == SYNC_ALWAYS;
}

/* While a new log takes its place, what only the old one has may be gone at any moment. */
uint64_t persist_synced_offset(const persist *persist) {
    if (!persist->log) return 0;
    bool is_being_replaced = persist_is_drafting(persist, LOG_FILE) && persist->draft.stage == DRAFT_PUBLISHING;
    return MIN(persist->log->synced_offset, is_being_replaced ? persist->draft.writer->job.offset : UINT64_MAX);
}

/* ---- The node ---- */

static void owe_save(persist *persist) { persist->owes_save = persist->of[SNAPSHOT_FILE].is_wanted = true; }

static void follow_changes(persist *persist) {
    const persist_options *options = persist->host.options;
    if (!options->keeps_log) {
        if (persist->kept_log || persist->log) owe_save(persist);
        abandon_draft(persist, LOG_FILE);
        retire(persist, &persist->log);
        persist->log_problem[0] = persist->of[LOG_FILE].problem[0] = '\0';
        persist->of[LOG_FILE].retry_at_ms = 0;
    }
    persist->kept_log = options->keeps_log;
    if (persist->seen_restarts != feed_of(persist)->restarts && options->save.count && !persist->is_stopping)
        owe_save(persist);
    persist->seen_restarts = feed_of(persist)->restarts;
}

static void guard_writes(persist *persist) {
    const persist_options *options = persist->host.options;
    const char *problem = persist->log_problem;
    if (!*problem && options->save.count && options->stops_writes_on_error)
        problem = persist->of[SNAPSHOT_FILE].problem;
    if (*problem)
        snprintf(persist->refusal, sizeof persist->refusal,
                 "MISCONF Writes are refused until the %s can be written again: %s",
                 file_titles[*persist->log_problem ? LOG_FILE : SNAPSHOT_FILE], problem);
    dispatcher_of(persist)->disk_error = *problem ? persist->refusal : NULL;

    const feed *feed = feed_of(persist);
    bool awaits_log = persist_holds_replies(persist) && !persist->log && !*problem;
    bool holds = feed->is_primary && (awaits_log || feed_longest_file_lag_bytes(feed) > feed->lag_limit_bytes / 4);
    if (holds && !persist->is_holding_writes) pause_begin(persist->host.clients, PAUSED_BY_DISK, PAUSE_WRITES, NEVER);
    if (!holds && persist->is_holding_writes) pause_end(persist->host.clients, PAUSED_BY_DISK);
    persist->is_holding_writes = holds;
}

int64_t persist_run(persist *persist) {
    if (!persist->files) return NEVER;
    follow_changes(persist);
    int64_t log_ms = persist->log ? advance_log(persist) : NEVER;
    close_retired(persist);
    if (!persist->draft.writer && has_data(persist))
        choose_draft(persist);
    else if (!persist->draft.writer)
        persist_answer(&persist->waiting, "the node is loading");
    int64_t draft_ms = persist->draft.writer ? advance_draft(persist) : NEVER;
    guard_writes(persist);
    return MIN(log_ms, draft_ms);
}

void persist_stop(persist *persist, stop_mode mode) {
    const persist_options *options = persist->host.options;
    persist->is_stopping = true;
    if (mode == STOP_SAVING || (mode == STOP_SAVING_BY_RULES && (options->save.count || persist->owes_save)))
        persist->of[SNAPSHOT_FILE].is_wanted = true;
    else if (mode == STOP_WITHOUT_SAVING)
        abandon_draft(persist, SNAPSHOT_FILE);
    if (persist->log)
        abandon_draft(persist, LOG_FILE);
    else
        persist->of[LOG_FILE].is_wanted = options->keeps_log && mode != STOP_WITHOUT_SAVING;
}

bool persist_has_stopped(const persist *persist) {
    bool has_more = has_data(persist) && (persist->of[SNAPSHOT_FILE].is_wanted || persist->of[LOG_FILE].is_wanted);
    const writer *log = persist->log;
    return !has_more && !persist->draft.writer && list_is_empty(&persist->closing) &&
           (!log || (!log->is_busy && log->is_synced && !log->whole_bytes && writer_has_caught_up(log)));
}

void persist_cancel_stop(persist *persist) { persist->is_stopping = persist->has_failed_to_stop = false; }
