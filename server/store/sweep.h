/* One pass of defragmentation. A sweep shows every block of the store's data to a mover (see memory.h), which decides
 * whether to reallocate it. It does so a few blocks at a time, while the data goes on changing.
 *
 * It holds no pointers between steps. It may miss a block that moves meanwhile; the next sweep finds that one. Nothing
 * that a client or a replica can see changes. Eviction drops a candidate whose entry has moved. */
#pragma once

#include "server/store/store.h"
#include "server/store/type_operations.h"

/* Zeroed, it is at the start. */
typedef struct sweep {
    int database;
    size_t bucket;

    /* After the bucket's entries come the parts of their large values, in the order of their keys' hashes. */
    bool is_in_values;
    uint64_t hash;
    value_cursor cursor;
} sweep;

/* Does some microseconds' worth, and returns whether there is more. No entry, member or key_ref may be held across it,
 * so it is not for use inside a group. */
bool sweep_step(sweep *sweep, store *store, mover *mover);
