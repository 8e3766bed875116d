/* Whether a node is a primary or a replica, and what follows from that. */
#pragma once

#include "common/metric.h"
#include "replication/receiver.h"
#include "server/dispatch/command.h"

struct node;

typedef struct role {
    receiver *receiver; /* only a replica has one */
    endpoint primary;   /* the option is cleared as soon as a promotion begins, and this when it is done */
    int64_t connect_at_ms;
    list_node waiting;          /* the clients in WAIT */
    list_node position_waiters; /* and in LAPSE AWAIT */
} role;

/* Their context and module is the node. */
extern const command_family role_commands;
extern const metric role_metrics[];

/* For `applies` in the rows of metrics whose module is the node. */
bool role_is_replica(const void *module);

/* Takes the role that the options give. */
void role_start(struct node *node);
void role_stop(struct node *node);

/* What REPLICAOF asks for. */
typedef struct role_order {
    endpoint primary; /* its port is 0 for NO ONE */
    bool is_by_sentinel;
} role_order;

void role_obey(struct node *node, const role_order *order);

/* Becomes a replica of that node. If `may_seed_primary`, a primary that holds less may recover from this node's data.
 */
void role_follow(struct node *node, endpoint primary, bool may_seed_primary);

/* From here on only records change the data, and no command does. */
void role_stop_writing(struct node *node);

/* From here on commands change the data, in a new history. */
void role_start_history(struct node *node);

/* Leaves the primary, if there is one, and starts a new history. */
void role_promote(struct node *node);

/* Gives a receiver a new connection. */
void role_dial(struct node *node, receiver *receiver, const endpoint *address);

/* Where the node at the other end of this connection can reach this one. */
endpoint role_own_address(const struct node *node, const transport *transport);

/* Takes in what the links have brought: records from above, and acknowledgements and reports from below. */
void role_receive(struct node *node);

/* Writes to the links. Returns when there is more to do, on the local clock. */
int64_t role_send(struct node *node);

/* Tells the dispatcher whether the data may be read. */
void role_guard_data(struct node *node);

/* What Sentinel is told: it promotes the replica with the lowest, but never one with 0. */
int64_t role_priority(const struct node *node);

/* The handler of ROLE. */
void role_describe(call *call);

/* Whether `min-replicas-to-write` is in force, and the replicas that count for it. The module is the node. */
bool role_counts_good_replicas(const void *module);
int64_t role_good_replica_count(const void *module);
