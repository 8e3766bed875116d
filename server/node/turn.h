/* The steps of node_turn that the wiring in node.c also needs outside of a turn. */
#pragma once

#include "server/node/node.h"

/* Brings up to date what decides whether a write is refused, and whether its reply has to wait. */
void turn_prepare_commands(node *node);

/* Starts or stops the node, if loading its files has succeeded or failed. */
void turn_follow_startup(node *node);
