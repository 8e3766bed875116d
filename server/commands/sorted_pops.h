/* Popping from either end of a sorted set, shared by the plain and the blocking commands. The key must hold a sorted
 * set. Both functions write the whole reply, and set the keyspace event. */
#pragma once

#include "server/dispatch/call.h"

/* Replies as BZPOPMIN does: the key, a member and its score. */
void sorted_pop_one(call *call, key_ref *key, bool is_highest);

/* Replies as ZMPOP does: the key, and up to `count` pairs. */
void sorted_pop_many(call *call, key_ref *key, bool is_highest, size_t count);
