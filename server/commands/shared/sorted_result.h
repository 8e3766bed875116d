/* The result of a command that makes one sorted set from others. It has its own copy of each name, so storing it may
 * overwrite one of its sources. It lasts for one command, and no meter counts its memory. */
#pragma once

#include "server/commands/shared/sorted_ranks.h"
#include "server/store/dictionary.h"

typedef struct sorted_result {
    dictionary scores; /* a double for each name */
} sorted_result;

static inline sorted_result sorted_result_make(const call *call) {
    return (sorted_result){dictionary_make(sizeof(double), call->store->host.secret, NULL)};
}

static inline void sorted_result_put(sorted_result *result, slice name, double score) {
    *(double *)dictionary_add(&result->scores, name) = score;
}

/* Each of the next three functions frees the result. */

/* Replies with its members, in order. */
void sorted_result_reply(sorted_result *result, call *call, score_layout layout);

/* Replaces what the key holds, or deletes the key if there are no members, and replies with their number. */
void sorted_result_store(sorted_result *result, call *call, slice key);

/* An upper estimate of what storing the result would add to the data. */
size_t sorted_result_growth_bytes(sorted_result *result, slice key);
