/* A snapshot without a fork: a scan of the tables, sent in chunks between the batches of live records.
 *
 * A chunk holds values as they are when it is made, and the receiver applies the live records to what it has, so all
 * that has been sent stays current. The scan's cursor guarantees that no key is missed, unless the key moves. So the
 * snapshot also reads the live records: a key that is renamed or copied before it has been sent is then sent by name,
 * and SWAPDB swaps the two cursors. It reads only sealed records, so a rollback does not affect it.
 *
 * Dead keys are sent like any others. The records that delete them, or that extend their deadlines, are still to
 * come. */
#pragma once

#include "replication/dataset.h"
#include "server/store/store.h"

/* These are the snapshot operations of replication/dataset.h, which describes them. */
snapshot *snapshot_open(store *store);
bool snapshot_cut(snapshot *snapshot, batch *chunk);
size_t snapshot_follow(snapshot *snapshot, batch_reader records);
uint32_t snapshot_percent(const snapshot *snapshot);
void snapshot_close(snapshot *snapshot);
