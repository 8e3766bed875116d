/* The names of a node's data files, and the locks on them.
 *
 * Lapse adds `.lapse` to the names that the options give, so it never writes to a file of Redis's. Every name is
 * relative to `directory`: use openat, renameat and unlinkat. */
#pragma once

#include <limits.h>

#include "common/log.h"
#include "common/option.h"

typedef struct file_name {
    char text[NAME_MAX + 1];
} file_name;

typedef struct file_options {
    file_name snapshot, log, redis_log_directory;
    bool imports_torn_log;
} file_options;

extern const option file_option_table[];

/* Whether the names go together. If not, `problem` says why. */
bool file_options_check(const file_options *options, buffer *problem);

typedef enum file_kind { SNAPSHOT_FILE, LOG_FILE, FILE_KIND_COUNT } file_kind;

typedef struct data_file {
    char name[NAME_MAX + 1];      /* dump.rdb.lapse */
    char temp_name[NAME_MAX + 1]; /* dump.rdb.lapse.new: the next version, until it is complete and synced */
    char lock_name[NAME_MAX + 1]; /* dump.rdb.lapse.lock */
    int lock;                     /* or -1 */
} data_file;

typedef struct files {
    const file_options *options;
    int directory;        /* open for reading, so it can be synced */
    char path[PATH_MAX];  /* the directory's, absolute: for messages */
    bool creates_no_lock; /* for a tool, which may run as root: the node could not open a lock file of root's */
    data_file of[FILE_KIND_COUNT];
} files;

/* Opens the directory and derives the names. Creates no file. After a failure there is nothing to close. */
bool files_open(files *files, const file_options *options, const char *directory, buffer *problem);
void files_close(files *files);

/* Locks the file and its temporary file against other nodes until files_close. Call it before any write; it may be
 * repeated. Fails with errno EWOULDBLOCK if another node has the lock. */
bool files_lock(files *files, file_kind kind, buffer *problem);

static inline const char *file_title(file_kind kind) { return kind == LOG_FILE ? "log" : "snapshot"; }

/* files_lock for a starting node: fails only if another node has the lock. A node that cannot create the lock file can
 * still load and serve, and warns of that if it is given a logger. */
bool files_claim(files *files, file_kind kind, const logger *logger, buffer *problem);

/* False only if the name is known to be absent. Any other error shows when the file is opened. */
bool files_exists(const files *files, const char *name);
