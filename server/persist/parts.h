/* What the files behind persist.h share. persist.c runs the turn, draft.c writes new files, and append_log.c keeps the
 * log up. commands.c asks them for files, and metrics.c reports on them. */
#pragma once

#include "server/persist/persist.h"

static inline repl_stream *stream_of(const persist *persist) { return persist->host.writers.stream; }
static inline dispatcher *dispatcher_of(const persist *persist) { return persist->host.clients->host.dispatcher; }
static inline const logger *logger_of(const persist *persist) { return stream_of(persist)->host.logger; }
static inline int64_t now_ms(const persist *persist) { return stream_of(persist)->host.clock->local_ms; }
static inline uint64_t count_changes(const persist *persist) { return dispatcher_of(persist)->store->counters.changes; }
static inline uint64_t unsaved_changes(const persist *persist) {
    return count_changes(persist) - persist->saved_changes;
}
static inline const char *file_title(file_kind kind) { return kind == LOG_FILE ? "log" : "snapshot"; }

/* A node locks a log that it has loaded or written. Any other log in the directory may be another node's. */
static inline bool owns_log(const persist *persist) { return persist->files->of[LOG_FILE].lock >= 0; }

/* The snapshot on disk now holds this many of the store's changes. */
void persist_note_saved(persist *persist, uint64_t changes);

/* Takes the writer, if there is one, and closes it by a job: closing a file can take as long as deleting it. */
void persist_retire(persist *persist, writer **writer);

/* Answers the clients of one of the two lists. `problem` is NULL if the snapshot has been saved. */
void persist_answer(list_node *waiting, const char *problem);

/* The dispatcher's `after_flush`. */
bool persist_after_flush(void *context, call *call);

static inline bool draft_is_of(const persist *persist, file_kind kind) {
    return persist->draft.writer && persist->draft.kind == kind;
}

/* A file that has been asked for is in progress, even before the turn ends, unless it is behind the other one. */
bool draft_is_asked_for(const persist *persist, file_kind kind);
bool draft_is_behind_another(const persist *persist, file_kind kind);
bool draft_is_in_progress(const persist *persist, file_kind kind);

/* While there is no draft: begins one, if one is wanted or due. */
void draft_choose(persist *persist);

/* Stops wanting the file, and drops its draft unless that is already taking the old file's place. */
void draft_abandon(persist *persist, file_kind kind);

/* Each needs its writer, and returns when it next has something to do, on the local clock. */
int64_t draft_advance(persist *persist);
int64_t append_log_advance(persist *persist);
