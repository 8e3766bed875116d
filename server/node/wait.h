/* WAIT: a client waits until some replicas have acknowledged all writes so far. */
#pragma once

#include "replication/failover/failover.h"
#include "server/dispatch/command.h"

typedef struct replica_waits {
    const failover *failover;
    list_node clients;
} replica_waits;

/* Their context is the replica_waits. */
extern const command_family wait_commands;

/* Answers the clients that have enough acknowledgements. */
void replica_waits_serve(replica_waits *waits);
