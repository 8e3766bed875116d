/* The system calls that write a data file. They block, so a job runs on another thread, and owns its struct meanwhile.
 *
 * A file is written under its draft name, and takes the place of the old one only when it is whole and synced. */
#pragma once

#include "server/persist/files.h"
#include "server/persist/format.h"

/* What a job does after it has appended its frames, in this order. */
enum {
    DISK_SYNC = 1 << 0,
    DISK_PUBLISH = 1 << 1,    /* the draft becomes the file */
    DISK_REMOVE_LOG = 1 << 2, /* which the file has outdated */
    DISK_CLOSE = 1 << 3,      /* and remove it if it is still a draft */
};

typedef struct disk_file {
    const files *files;
    file_kind kind;
    bool is_draft;
    int descriptor;         /* -1 before the first job, and once it is closed */
    file_position position; /* where the next block goes */

    const char *failed_to; /* "write", "sync"…, or NULL. A file that has failed is closed. */
    int error;
} disk_file;

/* The parts, if there are any, are whole frames together, and become one block. */
void disk_run(disk_file *file, const segment *parts, size_t count, unsigned steps);

/* For a file that has failed. */
void disk_describe_failure(const disk_file *file, buffer *problem);
