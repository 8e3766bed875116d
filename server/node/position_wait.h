/* LAPSE POSITION and LAPSE AWAIT, with which a client reads its own writes on a replica.
 *
 * A position is a history and an offset, so a node's lineage tells whether a failover has kept it. A history that the
 * node does not know may be lost, or so new that word of it is still on its way. To tell which, a position also has the
 * time at which it was taken. */
#pragma once

#include "replication/failover/failover.h"
#include "server/dispatch/command.h"

typedef struct position_waits {
    const failover *failover;
    list_node clients; /* in LAPSE AWAIT */
} position_waits;

/* The two commands. */
void position_show(const position_waits *waits, call *call);
void position_await(position_waits *waits, call *call);

/* Answers the clients whose positions have been reached, or turn out to be lost. */
void position_waits_serve(position_waits *waits);
