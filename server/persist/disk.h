/* The system calls that write a data file. They block, so they run as a job on another thread, which owns the disk_file
 * until the job ends.
 *
 * A new file is written under a temporary name, and renamed over the old one only when it is complete and synced. */
#pragma once

#include "server/persist/files.h"
#include "server/persist/format.h"

/* What a job does after it has appended its frames, in this order. */
enum {
    DISK_SYNC = 1 << 0,
    DISK_RENAME = 1 << 1,     /* rename the temporary file over the old one */
    DISK_REMOVE_LOG = 1 << 2, /* delete the log, which this snapshot has made stale */
    DISK_CLOSE = 1 << 3,      /* close the file, and delete it if it is still temporary */
};

typedef struct disk_file {
    const files *files;
    file_kind kind;
    bool is_temp;
    int descriptor;         /* -1 before the first job, and once it is closed */
    file_position position; /* where the next block goes */

    const char *failed_to; /* "write", "sync"…, or NULL. A file that has failed is closed. */
    int error;
} disk_file;

/* Runs one job: appends the parts as one block, and then takes the DISK_ steps. Together the parts must be whole
 * frames. There may be none. */
void disk_run(disk_file *file, const segment *parts, size_t count, unsigned steps);

/* Appends the error message of a file whose `failed_to` is set. */
void disk_describe_failure(const disk_file *file, buffer *problem);
