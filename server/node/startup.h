/* The time from a node's creation until its files have been loaded. Meanwhile it answers LOADING, opens no link,
 * expires and evicts nothing, and must save nothing. */
#pragma once

#include "replication/failover/failover.h"
#include "server/persist/persist.h"

typedef struct startup {
    failover *failover;
    persist *persist;
    store *store;

    files files;
    bool has_files;
    recovery recovery;       /* its `state` says how far the start is, and its `problem` why it failed */
    store_counters counters; /* as they were before loading */
} startup;

/* Claims the files in the directory, which is NULL for a node without any, and gives the node its role. */
void startup_begin(startup *startup, const file_options *options, const char *directory, bool stays_stopped);

/* Loads for a slice of time. */
void startup_step(startup *startup);

/* Once the recovery is done. */
void startup_finish(startup *startup);

void startup_free(startup *startup);

/* Why the node could not start, or NULL. */
const char *startup_problem(startup *startup);
