/* The small file in which a node under Sentinel keeps its vote state across a restart. It is one block of the format in
 * format.h, with a State message.
 *
 * It has a fixed size and is overwritten in place, so that a full disk does not keep a node from voting. A copy beside
 * it is written and synced first. If a crash tears the file, the copy is whole. */
#pragma once

#include "replication/failover/vote_state.h"
#include "server/persist/writer.h"

/* One job at a time writes the file, on another thread. */
typedef struct state_file {
    files *files; /* NULL for a node that has none */
    offload_function *offload;
    void *offload_context;
    void (*finish)(void *context, const char *problem); /* on the node's thread; `problem` is NULL if all went well */
    void *context;

    buffer contents; /* none for a check */
    buffer problem;
    bool must_create; /* making a file has failed, perhaps after it had its name, but before that was synced */
} state_file;

bool state_file_exists(const files *files);

/* It says in `problem` why it fails. The file is as much the node's own as its snapshot, and has the same lock. */
bool state_file_read(files *files, saved_state *saved, buffer *problem);

/* Begins a job. With NULL, that only checks that the file could be written. */
void state_file_write(state_file *file, const saved_state *saved);
