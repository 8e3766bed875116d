/* The names of a node's data files, and its claim to them.
 *
 * Lapse adds `.lapse` to the names that the options give, so it never writes to a file of Redis's. Every name is
 * relative to `directory`: use openat, renameat and unlinkat. */
#pragma once

#include <limits.h>

#include "common/option.h"

typedef struct file_name {
    char text[NAME_MAX + 1];
} file_name;

typedef struct file_options {
    file_name snapshot, log, redis_log_directory;
} file_options;

extern const option file_option_table[];

typedef enum file_kind { SNAPSHOT_FILE, LOG_FILE, FILE_KIND_COUNT } file_kind;

typedef struct data_file {
    char name[NAME_MAX + 1];       /* dump.rdb.lapse */
    char draft_name[NAME_MAX + 1]; /* dump.rdb.lapse.new: its successor, until that is whole and synced */
    char lock_name[NAME_MAX + 1];  /* dump.rdb.lapse.lock */
    int lock;                      /* or -1 */
} data_file;

typedef struct files {
    const file_options *options;
    int directory;       /* open for reading, so it can be synced */
    char path[PATH_MAX]; /* the directory's, absolute: for messages */
    data_file of[FILE_KIND_COUNT];
} files;

/* Creates nothing. If it fails, there is nothing to close. */
bool files_open(files *files, const file_options *options, const char *directory, buffer *problem);
void files_close(files *files);

/* Keeps every other node from the file and its draft until files_close. Comes before any write, and may be repeated.
 * It fails with errno at EWOULDBLOCK if another node has them. */
bool files_lock(files *files, file_kind kind, buffer *problem);

/* The same at a start, but it fails only if another node has them. A node that cannot create the lock file can still
 * load and serve. */
bool files_claim(files *files, file_kind kind, buffer *problem);

/* False only if the name is known to be absent. Any other error shows when the file is opened. */
bool files_exists(const files *files, const char *name);
