/* The messages in which a sender describes its node and its clock: the welcome that opens a link, and the heartbeats
 * that follow it. */
#pragma once

#include "replication/sender.h"

void heartbeat_queue_welcome(sender *sender, bool full_sync);

/* When the next heartbeat is due, on the local clock. */
int64_t heartbeat_due_ms(const sender *sender);
void heartbeat_queue(sender *sender);
