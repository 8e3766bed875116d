/* Compression in a cluster whose plan `compresses`: values to train on, and reasons for dictionaries to come and go. */
#pragma once

#include "tests/sim/cluster.h"

size_t compressing_count(const cluster *cluster, int node);

/* Writes values until the primary has compressed some. */
void compressing_begin(cluster *cluster, int primary);

/* Has a new client turn compression off or on, or write enough to train on; or makes the node's dictionaries a day
 * older. It waits for nothing, so the node may be in any state. */
void compressing_disturb(cluster *cluster, int node, generator *random);
