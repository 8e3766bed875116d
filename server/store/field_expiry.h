/* Removes the dead fields of hashes, on a primary. As in Redis, each removal of some is one `hexpired` event, and a
 * hash that loses its last field is then deleted with `del`. */
#pragma once

#include "server/store/store.h"

/* Removes about `limit` dead fields from a database's hashes. Returns false if none was due. */
bool field_expiry_reclaim(store *store, keyspace *keyspace, size_t limit);

/* For a hash that has a dead field: removes up to `limit` of them, and returns how many steps that took. A hash without
 * a live field goes in one step, whatever its size. `ref->key` must not lie in the entry. */
size_t field_expiry_reclaim_hash(key_ref *ref, size_t limit);

/* Removes the field if it is dead, so that a command can write a new one of that name. */
void field_expiry_reclaim_named(key_ref *ref, slice name);
