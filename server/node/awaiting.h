/* LAPSE POSITION and LAPSE AWAIT, with which a client reads its own writes on a replica.
 *
 * A position is a history and an offset, so a node's line tells whether a failover has kept it. A history that the node
 * does not know may be a lost one, or one that it is about to hear of. For that a position also has its time. */
#pragma once

#include "server/commands/command.h"

struct node;

/* Their context is the node. */
extern const command_family awaiting_commands;

/* Answers the clients whose positions have been reached, or turn out to be lost. */
void awaiting_serve(struct node *node);
