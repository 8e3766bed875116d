/* The result of a command that makes one sorted set from others. It has its own copy of each name, so storing it may
 * replace a key that it came from. It lasts for one command, and is charged to nobody. */
#pragma once

#include "server/commands/sorted_ranks.h"
#include "server/store/dictionary.h"

typedef struct tally {
    dictionary scores; /* a double for each name */
} tally;

static inline tally tally_make(const call *call) {
    return (tally){dictionary_make(sizeof(double), call->store->host.secret, NULL)};
}

static inline void tally_put(tally *tally, slice name, double score) {
    *(double *)dictionary_add(&tally->scores, name) = score;
}

/* Each of the next three frees the tally. */

/* Replies with its members, in order. */
void tally_reply(tally *tally, call *call, score_layout layout);

/* Replaces what the key holds, or deletes the key if there are no members, and replies with their number. */
void tally_store(tally *tally, call *call, slice key);

/* At most what storing it would add to the data. */
size_t tally_growth_bytes(tally *tally, slice key);
