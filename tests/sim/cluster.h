/* Real nodes in one process, on a fake network and fake clocks. A seed decides all that is random.
 *
 * As in the daemon, a node gets a turn only when a transport has news or when the wait that it asked for is over. Time
 * passes when a test says so, while it waits for something, and a little whenever a node reads its clock, so that work
 * which runs in slices of time does get cut. LAPSE_TRACE=1 shows the nodes' logs and every command. */
#pragma once

#include "server/node/node.h"
#include "tests/sim/caller.h"
#include "tests/sim/disk.h"
#include "tests/sim/network.h"
#include "tests/unit/runner.h"

/* Nodes keep these names whatever roles they take later. */
enum { PRIMARY = 0, NOBODY = -1, NODE_LIMIT = MACHINE_LIMIT - 1, FIRST_PORT = 7000, SENTINEL_PORT = 26379 };
#define REPLICA(number) (1 + (number))

enum { MINUTE_MS = 60 * 1000, HOUR_MS = 60 * MINUTE_MS };

#define START_UNIX_US INT64_C(1800000000000000)

typedef struct cluster cluster;

typedef struct machine {
    cluster *cluster;
    node *node; /* NULL while it is down */
    settings *settings;
    caller *caller;
    int followed;        /* the node that it has been told to follow, or NOBODY */
    int port;            /* FIRST_PORT plus its number, until it moves */
    int configured_port; /* in its `replicaof` flag, or 0 */
    bool is_frozen;
    bool is_off;                        /* it has no power, and does not even refuse a connection */
    int64_t boot_lead_us, wall_lead_us; /* of its clocks over true time */
    uint64_t boot_id;                   /* unless it is 0, the boot clock runs on when the node is restarted */
    const char *directory;              /* of its data files, if it has any */
    disk disk;
    int64_t wake_us;
    logger logger;
} machine;

typedef struct cluster_plan {
    int replicas;
    const char *flags; /* for every node, as on a command line */
    uint64_t seed;
    bool has_disks;  /* each node gets a directory, which lasts until the cluster stops */
    bool compresses; /* every node starts with `value-compression yes`, and clients send values that shrink */
    int64_t step_ms; /* how much time passes at once, if more than a millisecond */
} cluster_plan;

struct cluster {
    cluster_plan plan;
    network network;
    machine machines[NODE_LIMIT];
    route routes[NODE_LIMIT][NODE_LIMIT], callers_route;
    list_node callers;
    bool is_traced;
    int moves;
    bool has_sentinel;     /* so SENTINEL_PORT takes connections */
    caller *sentinel_call; /* Sentinel's end of the latest, until it takes that */

    /* If set, it is called after every turn of every node. */
    void (*after_turn)(void *context, int node);
    void *context;
};

/* Returns once the replicas are in sync. */
#define cluster_start(...) cluster_create((cluster_plan){__VA_ARGS__})
cluster *cluster_create(cluster_plan plan);
void cluster_stop(cluster *cluster);

/* Starts a node, with no data but its files'. One that is running crashes first. */
void cluster_boot(cluster *cluster, int node, int followed);

/* The same, with the flags that it last had. */
void cluster_restart(cluster *cluster, int node);

void cluster_crash(cluster *cluster, int node);

/* SIGTERM. */
static inline void cluster_terminate(cluster *cluster, int node) {
    shutdown_begin(&cluster->machines[node].node->shutdown, (stop_order){STOP_SAVING_BY_RULES});
    cluster->machines[node].wake_us = 0;
}

/* A crash that closes no connection to another node. */
void cluster_cut_power(cluster *cluster, int node);

/* Gives a node that is down an address that none has had. */
static inline void cluster_move(cluster *cluster, int node) {
    cluster->machines[node].port = FIRST_PORT + NODE_LIMIT + cluster->moves++;
}

/* The node that has this address now, or NOBODY. */
int cluster_node_at(const cluster *cluster, int port);

static inline disk *cluster_disk(cluster *cluster, int node) { return &cluster->machines[node].disk; }

/* For a node beyond those of the plan. */
static inline void cluster_give_disk(cluster *cluster, int node) {
    cluster->machines[node].directory = disk_create(cluster_disk(cluster, node));
}

/* Adds a line to what LAPSE_TRACE shows. */
void cluster_trace(const cluster *cluster, const char *format, ...) PRINTF_LIKE(2);

/* REPLICAOF. Following NOBODY is a promotion. */
void cluster_follow(cluster *cluster, int node, int followed);

/* Runs a command, or several that are separated by newlines, and returns the last reply. See caller.h for both. */
const char *cluster_run(cluster *cluster, int node, const char *format, ...) PRINTF_LIKE(3);

/* Sets the keys `prefix:0`, `prefix:1` and so on. `rest` is what follows the key in SET. */
void cluster_fill(cluster *cluster, int node, const char *prefix, int count, const char *rest);

/* Another client, which lasts until the cluster stops. */
caller *cluster_connect(cluster *cluster, int node);
const char *cluster_await_reply(cluster *cluster, caller *caller);

/* Gives a turn to each node that is due one. Returns whether anything happened. */
bool cluster_take_turns(cluster *cluster);

/* The same, but if nothing happens, a step of time passes. */
void cluster_step(cluster *cluster);

void cluster_advance_ms(cluster *cluster, int64_t ms);

/* Steps until nothing is under way, and every replica that can reach its primary has caught up. */
void cluster_settle(cluster *cluster);

/* Steps until the condition holds, and fails if that takes too long. */
#define CLUSTER_AWAIT(cluster, condition)                                                                              \
    for (int64_t since_us = (cluster)->network.now_us; !(condition); cluster_step(cluster))                            \
    cluster_check_patience((cluster), since_us, #condition)
void cluster_check_patience(const cluster *cluster, int64_t since_us, const char *awaited);

/* The same route leads both ways. */
static inline route *cluster_route(cluster *cluster, int one, int other) {
    return &cluster->routes[MIN(one, other)][MAX(one, other)];
}

static inline void cluster_cut(cluster *cluster, int one, int other) {
    cluster_route(cluster, one, other)->is_cut = true;
}

/* Heals every cut. */
void cluster_heal(cluster *cluster);

/* Breaks the connections between two nodes. What is on its way is lost. */
void cluster_reset(cluster *cluster, int one, int other);

/* Adds bytes to what one node is sending the other. */
void cluster_inject(cluster *cluster, int from, int to, slice bytes);

/* Also for a node that has not started yet. */
static inline void cluster_step_wall_ms(cluster *cluster, int node, int64_t ms) {
    cluster->machines[node].wall_lead_us += 1000 * ms;
}

static inline node *cluster_node(const cluster *cluster, int node) { return cluster->machines[node].node; }

/* NULL on a primary. */
static inline const receiver *cluster_receiver(const cluster *cluster, int node) {
    return cluster_node(cluster, node)->failover.receiver;
}

/* In all databases, with the dead ones. */
size_t cluster_keys_held(const cluster *cluster, int node);

/* As store_digest. */
uint64_t cluster_digest(const cluster *cluster, int node);

/* Settles, and fails unless every replica holds what the node that it follows does. */
void cluster_expect_same_data(cluster *cluster);

static inline bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }
