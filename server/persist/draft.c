/* A new snapshot or a new log, from the decision to write it until it has taken the old file's place. */
#include <stdio.h>

#include "server/persist/parts.h"

/* After a failure, the next attempt waits RETRY_MS plus RETRY_FACTOR times as long as the failed one took. */
enum { RETRY_MS = 1000, RETRY_FACTOR = 4 };

bool draft_is_behind_another(const persist *persist, file_kind kind) {
    if (persist->draft.writer) return persist->draft.kind != kind;
    return kind == LOG_FILE && persist->of[SNAPSHOT_FILE].is_wanted;
}

bool draft_is_asked_for(const persist *persist, file_kind kind) {
    return persist->of[kind].is_wanted || (kind == LOG_FILE && persist->host.options->keeps_log && !persist->log);
}

bool draft_is_in_progress(const persist *persist, file_kind kind) {
    return draft_is_of(persist, kind) || (draft_is_asked_for(persist, kind) && !draft_is_behind_another(persist, kind));
}

/* A failure that repeats is logged once. */
static void note_failure(persist *persist, file_kind kind, const char *problem) {
    attempts *attempts = &persist->of[kind];
    if (strncmp(problem, attempts->problem, sizeof attempts->problem - 1) != 0)
        log_write(logger_of(persist), LOG_WARNING, "No new %s has been written: %s", file_title(kind), problem);
    snprintf(attempts->problem, sizeof attempts->problem, "%s", problem);
    attempts->last_duration_ms = now_ms(persist) - persist->draft.started_ms;
    attempts->retry_at_ms = now_ms(persist) + RETRY_MS + RETRY_FACTOR * attempts->last_duration_ms;
    attempts->is_wanted = false;
    persist->has_failed_to_stop |= persist->is_stopping;
    if (kind == SNAPSHOT_FILE) {
        persist_answer(&persist->waiting_for_draft, problem);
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
    disk_describe_failure(&draft->writer->file, &problem);
    /* A new log that fails after its rename has already displaced the old one, which no start would find. */
    if (draft->kind == LOG_FILE && !draft->writer->file.is_draft) persist_retire(persist, &persist->log);
    note_failure(persist, draft->kind, buffer_text(&problem));
    buffer_free(&problem);
    persist_retire(persist, &draft->writer);
}

static void finish_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    attempts *attempts = &persist->of[draft->kind];
    attempts->problem[0] = '\0';
    attempts->retry_at_ms = 0;
    attempts->last_duration_ms = now_ms(persist) - draft->started_ms;
    attempts->successes++;
    log_write(logger_of(persist), LOG_NOTICE, "Wrote a new %s of %" PRIu64 " bytes in %" PRId64 " ms",
              file_title(draft->kind), draft->writer->file_bytes, attempts->last_duration_ms);
    if (draft->kind == SNAPSHOT_FILE) {
        persist_note_saved(persist, draft->changes);
        /* A flush that came after the scan ended has asked for another, which is still owed. */
        persist->owes_save &= attempts->is_wanted;
        persist_answer(&persist->waiting_for_draft, NULL);
        persist_retire(persist, &draft->writer);
        return;
    }
    persist_retire(persist, &persist->log);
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
    list_take_all(&persist->waiting_for_draft, &persist->waiting);
}

/* A new log is synced once beforehand, so that it has little to sync while it takes the old one's place. It takes that
 * place only once it has caught up, so that it holds all that the old one does. */
static void submit_draft(persist *persist) {
    struct draft *draft = &persist->draft;
    writer *writer = draft->writer;
    if (draft->stage == DRAFT_GROWING) {
        if (writer->sender && writer_has_full_block(writer)) writer_submit(writer, 0);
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

int64_t draft_advance(persist *persist) {
    struct draft *draft = &persist->draft;
    writer *writer = draft->writer;
    if (writer_has_failed(writer)) {
        fail_draft(persist);
    } else if (draft->stage == DRAFT_PUBLISHING) {
        if (writer->is_busy) return NEVER;
        finish_draft(persist);
    } else if (is_cut_short(draft)) {
        persist->of[draft->kind].is_wanted = true;
        persist_retire(persist, &draft->writer);
    } else {
        int64_t next_ms = writer_gather(writer);
        if (draft->stage == DRAFT_GROWING && writer_has_caught_up(writer)) complete_draft(persist);
        if (writer->is_busy) return next_ms;
        submit_draft(persist);
    }
    return 0;
}

void draft_abandon(persist *persist, file_kind kind) {
    persist->of[kind].is_wanted = false;
    if (draft_is_of(persist, kind) && persist->draft.stage != DRAFT_PUBLISHING)
        persist_retire(persist, &persist->draft.writer);
}

static bool is_snapshot_due(const persist *persist) {
    const save_rules *save = &persist->host.options->save;
    if (persist->owes_save || (save->count && *persist->of[SNAPSHOT_FILE].problem)) return true;
    uint64_t changes = unsaved_changes(persist);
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

/* A missing log goes first. Otherwise the snapshot does, since clients may be waiting for it. Nothing begins while a
 * writer is closing, because a dropped draft still has the name that the next one needs. */
void draft_choose(persist *persist) {
    if (!list_is_empty(&persist->closing)) return;
    bool wants_log = is_to_begin(persist, LOG_FILE), wants_snapshot = is_to_begin(persist, SNAPSHOT_FILE);
    if (wants_log || wants_snapshot)
        begin_draft(persist, wants_log && !(persist->log && wants_snapshot) ? LOG_FILE : SNAPSHOT_FILE);
}
