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

store_dataset store_dataset_make(store *store);

/* For one who fills `loading` by other means than records, after each step: drops the old data unless both fit. */
void store_dataset_make_room(store_dataset *data);
