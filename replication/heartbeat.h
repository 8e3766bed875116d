/* The messages in which a sender describes its node and its clock: the welcome that opens a link, and the heartbeats
 * that follow it. */
#pragma once

#include "replication/sender.h"

void heartbeat_queue_welcome(sender *sender, bool full_sync);

/* When the next heartbeat is due, on the local clock. */
int64_t heartbeat_due_ms(const sender *sender);
void heartbeat_queue(sender *sender);

/* For one that can share a write with records: unless it is for a voter, it may go up to a quarter of its period before
 * it is due. */
bool heartbeat_can_go_early(const sender *sender);
void heartbeat_queue_early(sender *sender);
