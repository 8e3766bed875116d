/* Decides what becomes of a replica that has said hello. It may sync, unless it belongs to another group, has the id of
 * another running node, or knows more than this node does. In the last case a primary has to win a new term. */
#pragma once

#include "replication/sender.h"

struct failover;

/* Returns NULL, or why the replica is refused. It may also turn the link around, to ask the replica for its vote. */
const char *admission_check(struct failover *failover, sender *sender, const Wire__Hello *hello);
