/* A scan of a hash table that takes each item once, as it was when the scan began, while the table changes. It serves
 * for the keys of a database and for the members of a large collection.
 *
 * An item that is about to change before the scan has reached it is taken at once. Its name is then remembered, as is
 * that of a new item, until the scan passes it or it is removed. So no name is left when the scan ends. */
#pragma once

#include "server/store/store.h"

typedef struct frozen_scan {
    const store *store;
    const hash_secret *secret; /* of the scanned table */
    uint64_t cursor;           /* the owner visits its bucket, and then sets the next */
    struct changed_names *changed;
} frozen_scan;

frozen_scan frozen_scan_begin(const store *store, const hash_secret *secret, meter *meter);

/* Frees the names, on a background thread if there are many. */
void frozen_scan_end(frozen_scan *scan);

/* Before an item is added, changed or removed: whether to take it now, if it exists. */
bool frozen_scan_takes_early(frozen_scan *scan, slice name, uint64_t hash, bool is_removal);

/* For each item in the cursor's bucket: whether to take it. */
bool frozen_scan_takes(frozen_scan *scan, slice name);
