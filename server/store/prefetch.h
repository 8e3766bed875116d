/* A lookup is a chain of cache misses: the bucket, the entry, and then the rest of the value, or a large collection's
 * bucket and its block. Given the next few lookups, this advances all of them one step at a time, so that their
 * misses overlap. It changes nothing, and a wrong guess costs only time. */
#pragma once

#include "server/store/store.h"

enum { PREFETCH_LIMIT = TABLE_GUESS_LIMIT };

typedef struct coming_lookup {
    int database;
    slice key;
    /* The member that is likely to be wanted, if any: of a hash or a set, and of a sorted set. */
    const slice *member, *scored_member;
} coming_lookup;

/* For a command whose first key is at `key`. */
static inline coming_lookup coming_lookup_of(int database, const slice *args, size_t count, size_t key) {
    bool has_member = key + 1 < count;
    return (coming_lookup){database, args[key], has_member ? &args[key + 1] : NULL,
                           has_member ? &args[count - 1] : NULL};
}

void store_prefetch(const store *store, const coming_lookup *lookups, size_t count);

/* For the first PREFETCH_LIMIT of `count` keys that lie `step` apart. */
void store_prefetch_keys(const store *store, int database, const slice *keys, size_t count, size_t step);
