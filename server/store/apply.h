/* Applies a primary's records through the change layer. The clock plays no part: a dead key is a key like any other. */
#pragma once

#include "server/store/store.h"

/* Returns false at the first record that does not fit the data, such as the Delete of a key that is not there.
 *
 * If the store is being loaded from a snapshot, `serving` is the one that clients still see, and gets the messages.
 * Then a change to a key that is not there yet is skipped, and one to a value that is not whole yet is clipped to it:
 * the snapshot will bring the rest as it is by then. */
bool store_apply(store *store, batch_reader records, struct store *serving);

/* Whether some value is one that commands must not see, such as an empty list. That may be so between two records, but
 * not after the last record of a batch. */
bool store_has_incomplete_value(const store *store);
