/* What the commands that make one set or sorted set from others do with their result. */
#pragma once

#include "server/commands/shared/sorted_ranks.h"
#include "server/store/types/member_order.h"

static inline member_list result_make(const call *call) {
    return member_list_make(call->store->host.data_secret, call->reply->bytes.meter);
}

/* Each of these frees the result. For a sorted set, the first two need it in order. */

/* Replies with the members, after a header that the caller has written. */
void result_reply(member_list *result, reply *reply, score_layout layout);

/* Replaces what the key holds, or deletes the key if there are no members, and replies with their number. */
void result_store(member_list *result, call *call, slice key, value_type type);

/* For the members that SADD and its kin put into a key that does not exist. They may be in any order, and of a repeated
 * name the last score counts. It replies with the number of names. */
static inline bool is_built_at_once(const key_ref *key, size_t count) { return !key->entry && count >= 6; }
void result_create(member_list *result, call *call, key_ref *key, value_type type);

/* An upper estimate of what storing the result would add to the data. */
size_t result_growth_bytes(member_list *result, slice key, value_type type);

/* For a loop that changes the member which is named at `at`, `at + stride` and so on, from `first`. The first is
 * prefetched with its key. */
static inline void prefetch_members(const call *call, const key_ref *key, size_t first, size_t at, size_t stride) {
    if ((at - first) % (PREFETCHED_NAMES * stride) == stride)
        collection_prefetch(key->entry, call->args + at, (call->count - at + stride - 1) / stride, stride);
}

/* For commands that ask about each of their arguments from the third on, in a set or a sorted set. It replies with an
 * array, whose elements `reply_score` writes. The score is NaN for a missing member. */
void reply_for_each_name(call *call, value_type type, void (*reply_score)(reply *reply, double score));
