/* Loads one data file into a replication stream and its dataset, with the code that handles a primary's messages on a
 * replica. It sets the cluster clock to where it would be had the node that wrote the file never stopped. It changes no
 * file, and logs nothing. */
#pragma once

#include "replication/receiver.h"
#include "server/persist/scanner.h"

typedef enum load_state { LOAD_RUNS, LOAD_DONE, LOAD_FAILED } load_state;

typedef struct loader {
    load_state state;
    buffer problem; /* after a failure: the file, the offset, what is wrong and what to do */

    /* The end of the last block that added to the data. What follows is a torn write, or part of an unfinished group.
     * A log is continued here, starting with a Welcome. `bytes` is 0 until the snapshot is whole. */
    file_position kept;
    uint64_t snapshot_bytes; /* up to the end of the block with the SyncDone */

    const char *path;
    scanner scanner;
    receiver *receiver;
    uint64_t block_start;
    slice frames; /* what is left of that block */
    bool keeps_block;
} loader;

/* The stream must be demoted, and have no links. `path` is for messages, and outlives the loader. */
loader *loader_create(repl_stream *stream, scanner scanner, const char *path);

/* A snapshot that is not yet whole is dropped. */
void loader_destroy(loader *loader);

/* Loads until `until_us` on the local clock, or to the end with NEVER. After a failure, the data must not be served. */
load_state loader_step(loader *loader, int64_t until_us);

/* Opens a regular file for a scanner. Returns false, with the problem, if it cannot. The caller closes it. */
bool loader_open(int directory, const char *name, const char *path, meter *meter, scanner *opened, buffer *problem);
