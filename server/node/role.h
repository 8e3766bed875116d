/* Whether a node is a primary or a replica, and what follows from that. */
#pragma once

#include "common/metric.h"
#include "replication/receiver.h"
#include "server/commands/command.h"

struct node;

typedef struct role {
    receiver *receiver; /* only a replica has one */
    int64_t connect_at_ms;
    list_node waiting; /* the clients in WAIT */
} role;

/* Their context and module is the node. */
extern const command_family role_commands;
extern const metric role_metrics[];

/* Takes the role that the options give. */
void role_start(struct node *node);
void role_stop(struct node *node);

/* Makes a node that follows nobody the authority on its data, with a new history from its offset on. */
void role_lead(struct node *node);

/* Takes in what the links have brought: records from above, and acknowledgements and reports from below. */
void role_receive(struct node *node);

/* Writes to the links. Returns when there is more to do, on the local clock. */
int64_t role_send(struct node *node);

/* Tells the dispatcher whether the data may be read. */
void role_guard_data(struct node *node);

/* ROLE. */
void role_describe(call *call);
