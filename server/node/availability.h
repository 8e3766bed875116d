/* Which commands the node's state forbids just now. Nothing is stored: each answer is derived from the role, and from
 * the modules that own the other facts. */
#pragma once

#include "replication/failover/failover.h"
#include "server/dispatch/dispatcher.h"
#include "server/persist/persist.h"

typedef struct availability {
    availability_hooks hooks; /* for the dispatcher */
    const failover *failover;
    const persist *persist;
    const dispatcher *dispatcher;
    bool lacks_good_replicas; /* counted once in a turn, since that takes a look at every link */
    char error[REPLICA_NAME_BYTES + 128];
} availability;

availability availability_make(const failover *failover, const persist *persist, const dispatcher *dispatcher);

/* To be called when the links have been read, and when the options have changed. */
void availability_count_replicas(availability *availability);

/* Returns whether the node should be sent reads, and says in a line why not, or what else it refuses. */
bool availability_describe(const availability *availability, buffer *text);
