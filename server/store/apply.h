/* Applies a primary's records through the change layer. The clock plays no part: a dead key is a key like any other. */
#pragma once

#include "server/store/store.h"

/* Returns false at the first record that does not fit the data, such as the Delete of a key that is not there.
 *
 * `serving` is NULL unless `store` is being loaded from a snapshot. Then it is the store that clients still see, and it
 * gets the pub/sub messages. While loading, a change to a key that has not arrived is skipped, and a change to a partly
 * sent value is clipped to that part: the snapshot will bring the rest with the change already in it. */
bool store_apply(store *store, batch_reader records, struct store *serving);

/* Whether some value is one that commands must not see, such as an empty list. That may be so between two records, but
 * not after the last record of a batch. */
bool store_has_incomplete_value(const store *store);
