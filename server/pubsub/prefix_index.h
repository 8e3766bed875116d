/* Finds the few patterns or tracking prefixes that a name may match, without trying them all.
 *
 * Each is a topic of a subscription index, and is indexed here by its prefix: the literal bytes that every matching
 * name starts with, cut to INDEXED_PREFIX_BYTES. A search looks up the start of the name once for each prefix length in
 * use. */
#pragma once

#include "server/store/subscription_index.h"

enum { INDEXED_PREFIX_BYTES = 63 };

typedef struct prefix_index {
    subscription_index index;                /* its topics are the prefixes, and its subscribers the indexed topics */
    size_t counts[INDEXED_PREFIX_BYTES + 1]; /* how many indexed topics have a prefix of each length */
    uint64_t lengths;                        /* a bit for each count that is not 0 */
} prefix_index;

/* Makes a subscription index whose topics can be added to a prefix index. */
subscription_index prefixed_index_make(const hash_secret *secret, meter *meter);

/* Call these after adding a subscription to such an index, and before removing one. */
void prefix_index_add(prefix_index *prefix_index, const subscription *subscription, slice prefix);
void prefix_index_remove(prefix_index *prefix_index, const subscription *subscription);

typedef struct prefix_search {
    const prefix_index *prefix_index;
    slice name;
    uint64_t lengths; /* still to be looked up */
    const list_node *next;
    size_t left; /* topics not yet returned under the prefix that was found last */
} prefix_search;

static inline prefix_search prefix_index_search(const prefix_index *prefix_index, slice name) {
    return (prefix_search){prefix_index, name, prefix_index->lengths};
}

/* The next topic whose prefix the name starts with, or NULL. */
const topic *prefix_index_next(prefix_search *search);
