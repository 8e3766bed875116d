/* Decides when a node's files are written: snapshots by rule and on demand, the log and its rewriting.
 *
 * One draft is written at a time, of either file. A snapshot is consistent as of the end of its scan, so it answers
 * every request that came before then, and none after.
 *
 * A log is kept up or given up, never mended: after a failed sync nobody knows what the file holds. Its successor is a
 * rewrite. A log that has been given up or switched off stays until a newer file is whole, and no longer, so that a
 * start cannot prefer it to a newer snapshot. */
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

/* The drafts of one of the two files. */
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

    struct draft {
        writer *writer; /* NULL if there is none */
        file_kind kind;
        enum { DRAFT_GROWING, DRAFT_COMPLETE, DRAFT_PUBLISHING } stage;
        int64_t started_ms;
        uint64_t changes;  /* that a complete snapshot holds */
        bool outdates_log; /* which was not being kept up when the snapshot was complete */
    } draft;
    list_node closing; /* writers */

    uint64_t saved_changes, seen_restarts;
    int64_t saved_ms, saved_unix_seconds;
    bool owes_save; /* the files hold data that must not come back: it is tried until it succeeds */
    list_node waiting, waiting_for_draft; /* clients: for the next snapshot, and for the complete one */

    writer *log; /* NULL while none is kept up */
    uint64_t log_base_bytes;
    int64_t log_written_ms, log_synced_ms;
    bool was_keeping_log;  /* the option, when it was last looked at */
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

/* Locks the files that the options say will be written. It fails only if another node has them. */
bool persist_claim(const persist *persist, files *files, buffer *problem);

/* Nothing is written before this, which comes once the files have been loaded. */
void persist_start(persist *persist, const recovery *recovery);

/* After CONFIG SET. */
void persist_reconsider(persist *persist);

/* Comes after the turn's records have been sealed. Returns when it next has something to do, on the local clock. */
int64_t persist_run(persist *persist);

/* Whether a write's reply has to wait until the synced offset has passed it. */
bool persist_holds_replies(const persist *persist);
uint64_t persist_synced_offset(const persist *persist);

/* Starts the last snapshot, and the last sync of the log. If either fails, `has_failed_to_stop` is set. */
void persist_stop(persist *persist, stop_mode mode);
bool persist_has_stopped(const persist *persist);
void persist_cancel_stop(persist *persist);
