/* Internals shared by the files that implement persist.h. persist.c runs each turn's work, rewrite.c writes new files,
 * append_log.c writes the current log, commands.c requests files, and metrics.c reports on them. */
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
/* A node locks a log that it has loaded or written. Any other log in the directory may be another node's. */
static inline bool owns_log(const persist *persist) { return persist->files->of[LOG_FILE].lock >= 0; }

/* Records that the snapshot on disk now holds this many of the store's changes. */
void persist_note_saved(persist *persist, uint64_t changes);

/* Queues `*writer`, if any, to be closed on another thread, and sets it to NULL. Closing a file can take as long as
 * deleting it. */
void persist_close_writer(persist *persist, writer **writer);

/* Replies to the clients in `waiting` or `waiting_for_rewrite`, and unblocks them. `problem` is NULL if the snapshot
 * has been saved. */
void persist_reply_to_waiting(list_node *waiting, const char *problem);

/* The dispatcher's `after_flush`. */
bool persist_after_flush(void *context, call *call);

static inline bool rewrite_is_of(const persist *persist, file_kind kind) {
    return persist->rewrite.writer && persist->rewrite.kind == kind;
}

/* The state of a file's rewrite, as commands and INFO report it. A requested rewrite counts as in progress even before
 * the turn ends, unless it has to wait for the other file's. */
bool rewrite_is_requested(const persist *persist, file_kind kind);
bool rewrite_is_behind_another(const persist *persist, file_kind kind);
bool rewrite_is_in_progress(const persist *persist, file_kind kind);

/* Begins a rewrite if one is requested or due. None may be running. */
void rewrite_begin_if_due(persist *persist);

/* Cancels the request for this file, and its running rewrite unless that is already being renamed into place. */
void rewrite_abandon(persist *persist, file_kind kind);

/* One turn's work on the running rewrite, and on the current log, which must exist. Both return when they next have
 * work, on the local clock. */
int64_t rewrite_advance(persist *persist);
int64_t append_log_advance(persist *persist);
