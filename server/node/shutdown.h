/* Stopping a node. It runs no more commands, and goes on with turns until its files are written and its replicas have
 * the last writes. If a file cannot be written it takes up its work again, rather than lose the data. */
#pragma once

#include "server/persist/persist.h"

struct node;

typedef struct shutdown_state {
    int64_t by_ms;     /* until then, it goes on feeding the replicas that are behind */
    bool is_forced;    /* it stops even if a file cannot be written */
    list_node waiting; /* the clients that have asked */
} shutdown_state;

/* The context is the node. */
extern const command_family shutdown_commands;

void node_stop(struct node *node, stop_mode mode);

/* Calls the stop off if it has failed. */
void shutdown_watch(struct node *node);

bool node_has_stopped(const struct node *node);
