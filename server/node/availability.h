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

/* Why a read would not be answered now, in a few words; or NULL. */
const char *availability_read_problem(const availability *availability);
