/* Imports the append-only log of a Redis or Valkey into an empty store, a step at a time. It changes no file.
 *
 * The log is the files that a manifest in `appenddirname` names, or else the one file `appendfilename`, as Redis 6 has
 * it. Each file may start with RDB data, and then has commands. As in Redis, the last file may end in the middle of a
 * command or transaction, which is then left out. Anything else that cannot be applied stops the import.
 *
 * A later command may need a key that is dead by now, so dead keys are kept, and nothing may expire before the end. */
#pragma once

#include "common/log.h"
#include "server/dispatch/dispatcher.h"
#include "server/persist/files.h"
#include "server/rdb/import.h"

typedef struct redis_log redis_log;

/* NULL if the directory has no log. If it has one that cannot be read, the first step fails. */
redis_log *redis_log_find(const files *files, dispatcher *dispatcher, const logger *logger);
void redis_log_close(redis_log *log);

/* The manifest, or the single file. */
const char *redis_log_path(redis_log *log);

/* When its files were last written, in Unix microseconds. */
int64_t redis_log_modified_us(const redis_log *log);

/* Whether that was after the other file was, or there is no such file. */
bool redis_log_is_newer(const redis_log *log, const char *other_path);

/* Does some tens of microseconds of work, or one large command or transaction, and commits it. */
import_state redis_log_step(redis_log *log);

/* Only the bytes and the feature level are filled in. */
import_progress redis_log_progress(const redis_log *log);

/* After a failure: one line with the file, the offset, the cause and what to do. */
const char *redis_log_problem(redis_log *log);
