/* A sample of the keys, chosen by their hashes, whose reads and changes are passed to a listener. A group shares the
 * secret of that hash, so all of its nodes choose the same keys. */
#pragma once

#include "common/basics.h"

struct key_ref;

typedef enum key_event_kind {
    SAMPLED_HIT,
    SAMPLED_MISS,
    SAMPLED_WRITE,  /* its value or its deadline. One command may cause several. */
    SAMPLED_DELETE, /* by a command, or renamed to another name */
    SAMPLED_EXPIRY,
    SAMPLED_EVICTION,
} key_event_kind;

typedef struct key_sample {
    uint64_t threshold; /* a key is sampled if its rank is below this; 0 while there is no listener */

    /* Both are called in the middle of a lookup or a change, which may yet be rolled back. They must not change the
     * store. `note` comes after a write, and before a removal. */
    void (*note)(void *context, const struct key_ref *key, key_event_kind kind);
    void (*note_flush)(void *context, int database);
    void *context;
} key_sample;

/* The multiplication mixes all bits into the highest, so sampled keys share neither buckets nor tags in the table. */
static inline uint64_t key_sample_rank(uint64_t hash) { return hash * UINT64_C(0x9e3779b97f4a7c15); }

static inline bool key_sample_has(const key_sample *sample, uint64_t hash) {
    return __builtin_expect(key_sample_rank(hash) < sample->threshold, false);
}
