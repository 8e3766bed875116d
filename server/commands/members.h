/* What hashes, sets and sorted sets have in common. The handlers take their key from the first argument. */
#pragma once

#include "server/commands/call.h"

/* A field's value, or a member's score. */
static inline void reply_member_value(reply *reply, value_type type, const member *member) {
    if (type == TYPE_HASH)
        reply_bulk(reply, member->value);
    else
        reply_double(reply, member->score);
}

/* The header of an array of `count` members, and one of them. With values, RESP2 has names and values in turn, and
 * RESP3 has pairs. */
static inline void reply_members(reply *reply, size_t count, bool with_values) {
    reply_array(reply, with_values && reply->protocol == 2 ? 2 * count : count);
}

static inline void reply_member(reply *reply, value_type type, const member *member, bool with_value) {
    if (with_value && reply->protocol == 3) reply_array(reply, 2);
    reply_bulk(reply, member->name);
    if (with_value) reply_member_value(reply, type, member);
}

/* HLEN, SCARD and ZCARD. */
void members_count(call *call, value_type type);

/* HDEL, SREM and ZREM. */
void members_remove(call *call, value_type type);

/* HSCAN, SSCAN and ZSCAN. */
void members_scan(call *call, value_type type);

/* HRANDFIELD, SRANDMEMBER and ZRANDMEMBER. */
void members_random(call *call, value_type type);

/* Visits `count` different members, chosen at random, in time proportional to `count`. There must be as many, and
 * `visit` must not change them. */
void members_sample(call *call, const entry *collection, size_t count, member_visitor *visit, void *context);
