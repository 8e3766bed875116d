/* Brings a starting node's data back: from the newer of its snapshot and its log, or, if it has neither, from the log
 * or the RDB file of the Redis that it replaces. It works in slices, and logs its progress.
 *
 * The only change that it makes to a file is to cut off the log's torn end, once the log has been loaded and chosen. */
#pragma once

#include "server/persist/file_check.h"
#include "server/persist/files.h"
#include "server/persist/redis_log.h"

typedef enum data_source { FROM_NOTHING, FROM_SNAPSHOT, FROM_LOG, FROM_RDB, FROM_REDIS_LOG } data_source;

typedef struct recovery {
    load_state state;
    buffer problem;
    data_source source;

    /* Once it is done: where the log ends, if the data came from it. It may be continued there, with a Welcome first.
     * If `bytes` is 0, any log that exists is out of date: it may be replaced, but never added to. */
    file_position log_end;
    uint64_t log_snapshot_bytes; /* how much of that is the snapshot at its start */
    saved_clock written;         /* the last clock reading in the snapshot or log */

    files *files;
    repl_stream *stream;
    store *store;
    char paths[FILE_KIND_COUNT][PATH_MAX + NAME_MAX + 1], rdb_path[PATH_MAX + NAME_MAX + 1];
    file_check *snapshot_check; /* finds where the snapshot ends, if there is a log to compare it with */
    loader *loader;
    importer *importer;
    redis_log *redis_log; /* if `dir` has one, whether or not it is the source */
    int64_t started_ms, started_unix_seconds, log_due_ms;
} recovery;

/* The `module` of these metrics is the recovery. */
extern const metric recovery_metrics[];

/* Finds and locks the files. If the state is then LOAD_RUNS, nothing else may touch the store or the stream until that
 * changes, and for FROM_SNAPSHOT and FROM_LOG the stream has to be demoted before the first step. `keeps_log` is
 * `appendonly`. */
void recovery_begin(recovery *recovery, files *files, repl_stream *stream, dispatcher *dispatcher, bool keeps_log);

/* Loads until `until_us` on the local clock. */
load_state recovery_step(recovery *recovery, int64_t until_us);

/* May be called in any state, also on a zeroed struct. */
void recovery_free(recovery *recovery);
