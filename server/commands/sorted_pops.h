/* Taking members from either end of a sorted set, for the commands that pop and for those that wait to.
 * The key must hold a sorted set. Both functions write the whole reply, and label the change. */
#pragma once

#include "server/dispatch/call.h"

/* As BZPOPMIN answers: the key, a member and its score. */
void sorted_pop_one(call *call, key_ref *key, bool is_highest);

/* As ZMPOP answers: the key, and up to `count` pairs. */
void sorted_pop_many(call *call, key_ref *key, bool is_highest, size_t count);
