/* A snapshot without a fork: a scan of the tables, cut into chunks between the batches of live records.
 *
 * A chunk holds values as they are when it is cut, and the receiver applies the live records to what it has, so all
 * that has been sent stays current. What is left is not to miss a key, and the scan's cursor sees to that, except where
 * a key moves. So the snapshot follows the records too: a key that is renamed before it has been sent is sent by name,
 * and cursors travel with SWAPDB. It follows sealed records, not changes, so a rollback is nothing to it.
 *
 * Dead keys are sent like any others. Their Deletes, or on a replica perhaps their extensions, are still to come. */
#pragma once

#include "replication/dataset.h"
#include "server/store/store.h"

/* These are the snapshot operations of replication/dataset.h, which describes them. */
snapshot *snapshot_open(store *store);
bool snapshot_cut(snapshot *snapshot, batch *chunk);
size_t snapshot_follow(snapshot *snapshot, batch_reader records);
uint32_t snapshot_percent(const snapshot *snapshot);
void snapshot_close(snapshot *snapshot);
