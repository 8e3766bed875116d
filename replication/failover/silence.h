/* Finds out soon whether a primary that has gone silent has restarted. A machine that loses power closes no connection,
 * and TCP's own retries back off to minutes. So the replica dials beside its link, and replaces that only if the node
 * which answers does not know it: a primary that is merely busy must not have its syncs restarted. */
#pragma once

#include "common/containers/list.h"

struct failover;

typedef struct silence_watch {
    list_node probes;
    int64_t dialled_ms;
    bool has_reached; /* the latest probe has connected */
} silence_watch;

/* In each turn, after the link has been read. Returns when it next has something to do, on the local clock. */
int64_t silence_watch_run(struct failover *failover);
