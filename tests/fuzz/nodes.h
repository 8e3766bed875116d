/* Simulated nodes for the fuzz targets, and what must hold of them whatever they have been fed. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* As cluster_start, with little memory and time for scripts. CONFIG SET cannot lift those bounds. */
cluster *nodes_start(int replicas);

/* As cluster_stop. Each node's memory account must come back to zero. */
void nodes_stop(cluster *cluster);

/* Returns the cluster, and stops it at exit. A process may keep one. The leak check cannot follow a table's packed
 * pointers, so it takes the items of a node that is still running for lost. */
cluster *nodes_keep_until_exit(cluster *cluster);

/* Gives turns until no node is due one. Unlike cluster_settle, it waits for no replica. */
void nodes_rest(cluster *cluster);

/* Gives a primary a small key of each type, named by NODES_KEYS, and `t`, which expires in 50 ms. */
void nodes_fill(cluster *cluster, int node);
#define NODES_KEYS "abcdefg"

/* If the replica follows the other node and has caught up, they must hold the same. A record that the other has sent
 * must never have been refused. */
void nodes_expect_agreement(cluster *cluster, int replica, int followed);

/* Reads every key in the ways of every type, promotes the node, and does the same with writes. For data that has come
 * in by another way than commands, and so may be of a shape that commands never make. */
void nodes_exercise(cluster *cluster, int node);
