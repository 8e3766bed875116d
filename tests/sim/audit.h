/* Watches every turn of a cluster for the promise that a replica at an offset holds what its primary held there. */
#pragma once

#include "tests/sim/cluster.h"

typedef struct audit {
    cluster *cluster;
    buffer states; /* what the primaries held, by history and offset */
    uint64_t seen_offsets[NODE_LIMIT];
    uint64_t turns, comparisons;
} audit;

void audit_start(audit *audit, cluster *cluster);
void audit_stop(audit *audit);
