/* Handlers shared by hashes, sets and sorted sets. The key is the first argument. */
#pragma once

#include "server/dispatch/call.h"

/* HLEN, SCARD and ZCARD. */
void members_count(call *call, value_type type);

/* SREM and ZREM. */
void members_remove(call *call, value_type type);

/* HSCAN, SSCAN and ZSCAN. */
void members_scan(call *call, value_type type);

/* HRANDFIELD, SRANDMEMBER and ZRANDMEMBER. */
void members_random(call *call, value_type type);

/* Visits `count` distinct random live members, in time proportional to `count`. The collection must have that many, and
 * `visit` must not change it. */
void members_sample(call *call, const entry *collection, size_t count, member_visitor *visit, void *context);
