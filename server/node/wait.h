/* WAIT and WAITAOF: a client waits until all writes so far are on some replicas, or in some append-only logs on disk.
 */
#pragma once

#include "replication/failover/failover.h"
#include "server/dispatch/command.h"
#include "server/persist/settings.h"

typedef struct replica_waits {
    const failover *failover;
    const persist_options *options;
    list_node clients;

    /* As of the last look at the clients. */
    uint64_t logged_end;
    bool keeps_log;
} replica_waits;

/* Their context is the replica_waits. */
extern const command_family wait_commands;

/* Answers the clients whose writes have got far enough. */
void replica_waits_serve(replica_waits *waits);
