/* A store, as replication sees it. */
#pragma once

#include "replication/dataset.h"
#include "server/store/store.h"

typedef struct store_dataset {
    dataset dataset;
    store *store;
    store *loading;      /* the new data, during a full sync */
    size_t excess_bytes; /* of old and new data over `maxmemory`: on the account they are a buffer, and not data */
} store_dataset;

store_dataset store_dataset_make(store *store);
