/* The time from a node's creation until its data is back. Meanwhile it answers LOADING, opens no link, expires and
 * evicts nothing, and must save nothing. */
#pragma once

#include "server/node/role.h"
#include "server/persist/recovery.h"

struct node;

typedef struct startup {
    bool is_over; /* never, if it fails or the node is stopped first */
    recovery recovery;
    store_counters counters; /* as they were before */
    bool has_order;
    role_order order;
} startup;

/* Gives the node its role. With no file to load, it is over at once. */
void startup_begin(struct node *node);

/* Loads for a slice of time. A failure stops the node. */
void startup_run(struct node *node);

/* The order is carried out once the data is back. CONFIG REWRITE sees it at once. */
void startup_defer(struct node *node, const role_order *order);

/* Why the node could not start, or NULL. */
const char *startup_problem(startup *startup);
