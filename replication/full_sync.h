/* The snapshot that a sender interleaves with the live records, for a new replica or a file.
 *
 * A snapshot carries the records of its time too, so it has to outpace them to end. It cuts two bytes of chunks for
 * every three of records, even if they have to wait in memory, and more whenever the link has written everything. That
 * keeps it within 2.5 times the size of its chunks. Chunks that wait count as lag. */
#pragma once

#include "replication/sender.h"

/* Starts at the stream's current offset. */
void full_sync_begin(sender *sender);

/* Closes the snapshot, if there is one. */
void full_sync_end(sender *sender);

/* These records have just gone into the backlog. */
void full_sync_follow(sender *sender, const Wire__Batch *records);

/* Whether a chunk has to be cut even though the link is congested or the turn's slice is over. */
bool full_sync_owes_chunk(const sender *sender);

/* After the last chunk it queues SyncDone, and the sender is STREAMING. */
void full_sync_queue_chunk(sender *sender);

/* How much of the snapshot has been sent. It is 100 only once the replica holds it. */
uint32_t full_sync_percent(const sender *sender);

/* Whether the records since the snapshot began would take it past three times the size of the data. */
bool full_sync_is_oversized(const sender *sender);
