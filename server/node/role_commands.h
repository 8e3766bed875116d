/* REPLICAOF, FAILOVER, ROLE and REPLICATE: the commands that change or show a node's role. */
#pragma once

#include "replication/failover/failover.h"
#include "server/clients/clients.h"
#include "server/source/takeover.h"

typedef struct role_control {
    failover *failover;
    clients *clients;
    const takeover *takeover;
    failover_hold hold; /* that the clients have been paused for */
    bool has_order;     /* a REPLICAOF has come while the node was loading its files */
    role_order order;
} role_control;

/* Their context is the role_control. */
extern const command_family role_commands;

/* Once the files have been loaded: carries out a REPLICAOF that came meanwhile. */
void role_control_start(role_control *control);

/* Pauses the commands that failover wants held, and lets the others go on. */
void role_control_hold_commands(role_control *control);
