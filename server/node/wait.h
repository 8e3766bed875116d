/* WAIT, which blocks a client until enough replicas have acknowledged all that the primary had written by then. */
#pragma once

#include "server/dispatch/command.h"

struct node;

/* Its context is the node. */
extern const command_family wait_commands;

/* Answers the clients that have their replicas. It costs nothing unless an acknowledgement has come. */
void wait_serve(struct node *node);
