/* All that replication knows of the data. The store implements it. */
#pragma once

#include "proto/batch.h"

typedef struct dataset dataset;

/* A scan of the data, to be interleaved with the records that are sealed meanwhile. */
typedef struct snapshot snapshot;

typedef struct dataset_size {
    size_t used_bytes, limit_bytes; /* the limit is 0 if there is none */
    int databases;
} dataset_size;

/* What the eviction policy can learn from the reads that replicas serve. */
typedef enum read_interest {
    IN_NO_READS,
    IN_KEYS_READ, /* of several reads of a key at one moment, one is enough */
    IN_EVERY_READ,
} read_interest;

typedef struct dataset_operations {
    dataset_size (*size)(const dataset *dataset);
    size_t (*count_keys)(const dataset *dataset, int database);
    /* Grows with every change to the data. */
    uint64_t (*count_changes)(const dataset *dataset);
    /* Removes all keys and libraries. */
    void (*clear)(dataset *dataset);

    /* From now on, the data's changes append their records here; or nowhere, for NULL. */
    void (*set_journal)(dataset *dataset, batch *records);

    snapshot *(*open_snapshot)(dataset *dataset);
    /* Adds the next records to the chunk. No change may be unsealed. Returns false if nothing is left to send. */
    bool (*cut_snapshot)(snapshot *snapshot, batch *chunk);
    /* The snapshot has to see every batch that is sealed while it is open. Returns about how many bytes the batch has
     * added to what is left to cut: at the unsent end of a list, or as copies of unsent values. */
    size_t (*follow_snapshot)(snapshot *snapshot, batch_reader records);
    /* The share of its keys that have been cut. */
    uint32_t (*snapshot_percent)(const snapshot *snapshot);
    void (*close_snapshot)(snapshot *snapshot);

    /* Starts new data beside the old, which is dropped if both do not fit. */
    void (*begin_load)(dataset *dataset, size_t expected_bytes);
    /* Takes a short step towards room for this many keys in the new data, which is still empty. Returns whether
     * there are more to take. */
    bool (*reserve)(dataset *dataset, int database, size_t key_count);
    /* If the new data is complete it replaces the old, and else it is dropped. */
    void (*end_load)(dataset *dataset, bool is_complete);

    /* Applies records to the new data, or if there is none to the old. Returns false if one does not fit the data. */
    bool (*apply)(dataset *dataset, batch_reader records);
    /* The records since the last commit form a whole group. */
    void (*commit)(dataset *dataset);

    /* A replica below this node has found the key dead. */
    void (*take_report)(dataset *dataset, int database, slice key);

    read_interest (*interest)(const dataset *dataset);
    /* Replicas below this node have served these keys. The report has been checked. */
    void (*take_reads)(dataset *dataset, const Wire__ReadsReport *report);
} dataset_operations;

enum { DATASET_SECRET_BYTES = 192 };

struct dataset {
    const dataset_operations *operations;
    /* The data is exactly what its history held at the node's offset. If not, it must be neither read nor passed on. */
    bool is_whole;
    /* The latest `apply` has left a collection empty. Neither a group nor a snapshot may end here. */
    bool is_mid_change;
    /* The primary's secret for hashing keys, which welcomes pass on. `begin_load` hashes the new data with it. */
    char secret[DATASET_SECRET_BYTES];
};
