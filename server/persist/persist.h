/* Decides when a node's files are written: snapshots by rule and on demand, and the append-only log.
 *
 * A rewrite writes a new snapshot or a new log to a temporary file, and renames it over the old one. One rewrite runs
 * at a time. A snapshot is consistent as of the end of its scan, so it satisfies every request to save that came before
 * then, and none after.
 *
 * A log that fails is never repaired, because after a failed sync its contents are unknown: a rewrite replaces it. A
 * log that has failed or been switched off is deleted as soon as a newer file is complete, so that a restart cannot
 * prefer it to a newer snapshot. */
#pragma once

#include "server/clients/clients.h"
#include "server/persist/recovery.h"
#include "server/persist/settings.h"
#include "server/persist/writer.h"

typedef struct persist_host {
    const persist_options *options;
    clients *clients;
    writer_host writers;
} persist_host;

/* The requests and results of one file's rewrites. */
typedef struct attempts {
    bool is_wanted;    /* another is to start as soon as it can */
    char problem[256]; /* why the last one failed, or "" */
    int64_t retry_at_ms, last_duration_ms;
    uint64_t successes;
} attempts;

typedef enum stop_mode { STOP_SAVING_BY_RULES, STOP_SAVING, STOP_WITHOUT_SAVING } stop_mode;

typedef struct persist {
    persist_host host;
    files *files; /* NULL until it has started */
    attempts of[FILE_KIND_COUNT];

    struct rewrite {
        writer *writer; /* NULL if there is none */
        file_kind kind;
        enum { REWRITE_GROWING, REWRITE_COMPLETE, REWRITE_RENAMING } stage;
        int64_t started_ms;
        uint64_t changes;  /* how many of the store's changes a complete snapshot holds */
        bool outdates_log; /* the log on disk was no longer being written when the snapshot was complete */
    } rewrite;
    list_node closing; /* writers that are waiting to be closed */

    uint64_t saved_changes, seen_restarts;
    int64_t saved_ms, saved_unix_seconds;
    bool must_save; /* the files hold data that must not come back, so saving is retried until it succeeds */
    list_node waiting, waiting_for_rewrite; /* blocked clients: for the next snapshot, and for the one being synced */

    writer *log; /* NULL while no log is being written */
    uint64_t log_base_bytes;
    int64_t log_written_ms, log_synced_ms;
    bool was_keeping_log;  /* `appendonly` as of the previous turn */
    char log_problem[256]; /* why there is no log although there should be, or "" */

    char refusal[384]; /* the error reply to writes, or "" */
    bool is_holding_writes;
    bool is_stopping, has_failed_to_stop;
} persist;

extern const command_family persist_commands;
extern const metric persist_metrics[];

persist *persist_create(persist_host host);

/* No job may be running. */
void persist_destroy(persist *persist);

/* Locks the files that the options say will be written. It fails only if another node has them, and logs any other
 * problem. */
bool persist_claim(const persist *persist, files *files, buffer *problem);

/* Call it once the files have been loaded. Nothing is written before then. */
void persist_start(persist *persist, const recovery *recovery);

/* Applies the options after CONFIG SET. */
void persist_reconsider(persist *persist);

/* Does one turn's work. Call it after the turn's records have been sealed. Returns when it next has work, on the local
 * clock. */
int64_t persist_run(persist *persist);

/* Whether a write's reply has to wait until the synced offset has passed it. */
bool persist_holds_replies(const persist *persist);
uint64_t persist_synced_offset(const persist *persist);

/* One more than the synced offset, or 0 if no log holds the node's data. */
uint64_t persist_logged_end(const persist *persist);

/* Starts the last snapshot, and the last sync of the log. If either fails, `has_failed_to_stop` is set. */
void persist_stop(persist *persist, stop_mode mode);
bool persist_has_stopped(const persist *persist);
void persist_cancel_stop(persist *persist);
