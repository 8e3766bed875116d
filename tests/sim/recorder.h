/* Makes a data file in memory out of what a node sends down a link, with blocks that end where a test wants them. */
#pragma once

#include "server/persist/format.h"
#include "tests/sim/cluster.h"

typedef struct recorder {
    buffer file, pending; /* the frames that are in no block yet */
    file_position position;

    transport transport;
    bool is_open;
} recorder;

/* Returns once the file holds a whole snapshot. The node's records then gather in `pending`. */
recorder *recorder_start(cluster *cluster, int node);

/* After the node has stopped. */
void recorder_destroy(recorder *recorder);

/* Moves up to this many frames into a block. */
void recorder_add_block(recorder *recorder, size_t frame_count);
