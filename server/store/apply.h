/* Applies a primary's records through the change layer. The clock plays no part: a dead key is a key like any other. */
#pragma once

#include "server/store/store.h"

/* Returns false at the first record that does not fit the data, such as the Delete of a key that is not there.
 *
 * If the store is being loaded from a snapshot, `serving` is the one that clients still see, and gets the messages.
 * Then a change to a key that is not there yet is skipped, and one to a value that is not whole yet is clipped to it:
 * the snapshot will bring the rest as it is by then. */
bool store_apply(store *store, batch_reader records, struct store *serving);

/* Commands rely on no collection being empty. One may be empty between two records, but not after a batch's last. */
bool store_has_empty_collection(const store *store);
