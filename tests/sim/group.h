/* What the tests of failover share. */
#pragma once

#include "tests/sim/sentinel.h"

/* Returns once the voters are in force, and hold the key `first`. */
cluster *start_group(int replicas, sentinel *sentinel);

/* The first of three nodes that are a second group, and its primary. No Sentinel looks after them. */
enum { STRANGERS = NODE_LIMIT - VOTER_COUNT };

/* Returns once they hold the key `theirs`. */
void start_strangers(cluster *c);

/* Of two nodes that are down. */
void swap_addresses(cluster *c, int one, int other);

/* On a new connection, since Sentinel's orders close the others. */
const char *ask(cluster *c, int node, const char *command);

bool follows(const cluster *c, int node, int followed);

/* In the leader's voter set. */
bool is_voter(const cluster *c, int node, int leader);

/* Whether or not the node would serve it. */
bool holds_key(const cluster *c, int node, const char *key);

static inline const vote_state *vote_state_of(const cluster *c, int node) {
    return &cluster_node(c, node)->stream->vote_state;
}
