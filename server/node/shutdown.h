/* Stopping a node. In a group with voters it first hands over, and serves its clients meanwhile: a primary asks
 * Sentinel for a switch, and a replica, which the primary then is too, waits until the leader can do without it. Then
 * the node runs no more commands, and goes on with turns until its files are written and its replicas have the last
 * writes. If a file cannot be written it takes up its work again, rather than lose the data. */
#pragma once

#include "replication/failover/failover.h"
#include "server/forward/forwarding.h"
#include "server/node/switch_request.h"
#include "server/persist/persist.h"

typedef struct stop_order {
    stop_mode mode;
    bool is_now;    /* it waits neither for a handover nor for replicas */
    bool is_forced; /* it stops even if a file cannot be written */
} stop_order;

typedef struct shutdown_state {
    failover *failover;
    persist *persist;
    const clients *clients;
    switch_request request;
    forwarding *forwarding;

    stop_order order;
    bool is_leaving, is_stopping, is_complete;
    int64_t by_ms;       /* until then, it waits for the handover, and later for replicas that are behind */
    int64_t followed_ms; /* when it last led, or then had a replica; 0 if it has not led since the order */
    list_node waiting;   /* the clients that have asked */
} shutdown_state;

/* Their context is the shutdown_state. */
extern const command_family shutdown_commands;

void shutdown_begin(shutdown_state *shutdown, stop_order order);

/* At the end of each turn. Returns when it next has something to do, on the local clock. */
int64_t shutdown_run(shutdown_state *shutdown);
