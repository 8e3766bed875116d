/* Removes a large share of a set's or a sorted set's members in one pass over its runs. Removing them one by one would
 * search for each, and close up and resize a run for each. */
#pragma once

#include "server/store/store.h"
#include "server/store/types/collection.h"
#include "server/store/types/large.h"

/* A pass costs less than the searches if at least one member in this many goes. */
enum { SWEEP_SHARE = 8 };

/* A change like those of change.h. It removes `count` random members, fewer than the set has, and shows each to `visit`
 * first. `scratch` counts a byte for each member of the set meanwhile. */
void store_pop_members(key_ref *ref, size_t count, member_visitor *visit, void *context, meter *scratch);

/* Removes the members at these ranks from a sorted set's buckets. Their leaves are left pointing to freed strings. */
void sweep_ranks(large_collection *set, size_t first, size_t count);
