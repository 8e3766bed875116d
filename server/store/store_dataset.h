/* Implements the interface of replication/dataset.h for a store. */
#pragma once

#include "replication/dataset.h"
#include "server/store/store.h"

typedef struct store_dataset {
    dataset dataset;
    store *store;
    store *loading;      /* the new data, during a full sync */
    size_t excess_bytes; /* what both copies take over `maxmemory`; it is counted as buffers, not as data */
} store_dataset;

extern const metric store_dataset_metrics[];

store_dataset store_dataset_make(store *store);

/* For one who fills `loading` by other means than records, after each step: drops the old data unless both fit. */
void store_dataset_make_room(store_dataset *data);

/* Whether the data is hashed with the primary's secret, so that a cursor of SCAN means the same on both. A full sync
 * and a file bring the secret with them. A replica that resumes cannot change the secret of the data that it holds, but
 * writes the primary's into its files, and so has it after its next load. */
bool store_dataset_shares_cursors(const store_dataset *data);
