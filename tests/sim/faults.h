/* The faults of the failover simulation, and the count of which of them the promise covers.
 *
 * Pauses, partitions, delays, orders and clean stops come in any number. A node that has crashed or cannot save has
 * forgotten, and only in a reckless storm does a second do so before the first has caught up. */
#pragma once

#include "tests/sim/crowd.h"
#include "tests/sim/group.h"

typedef struct simulation {
    generator random;
    cluster *cluster;
    int nodes;
    sentinel sentinel;
    crowd crowd;                        /* it runs if it has been given the Sentinel */
    void (*run_clients)(void *clients); /* other clients, or NULL */
    void *clients;
    bool keeps_state_files; /* no node loses its id or its votes */
    bool has_formed;        /* every node has saved the voters */

    /* Of each node that is down. */
    struct {
        vote_state vote_state;
        bool is_clean;
    } stopped[NODE_LIMIT];

    bool has_strangers;
    int stranger; /* the node of the second group that swaps addresses with ours */
    disk backup;
    int backed_up; /* the node whose directory that holds, or NOBODY */

    /* In this storm. */
    bool is_reckless, may_lose_writes;
    bool has_lost_a_node; /* its id or its votes, for good */
    bool has_moved_a_node;
    const caller *forcing; /* the last that sent REPLICAOF FORCE, or NULL */
} simulation;

static inline int64_t simulation_now_ms(const simulation *simulation) {
    return simulation->cluster->network.now_us / 1000;
}

/* Lets Sentinel, the clients and the nodes do what is due. */
void simulation_step(simulation *simulation);

/* Strikes with some faults, and lets time pass after each. */
void simulation_storm(simulation *simulation);

/* Heals the node's routes and its disk, and lets it run. */
void simulation_mend(simulation *simulation, int node);

/* Restarts the node from a copy of another's directory. Returns false if that cannot be done now. */
bool simulation_seed_from_copy(simulation *simulation, int node);

/* Whether the node has the other among its voters, at the address where it is. */
bool simulation_knows_address(const simulation *simulation, int node, int other);
