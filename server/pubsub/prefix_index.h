/* Finds the few topics of a subscription index that a name may fit, among any number of patterns or prefixes.
 *
 * A topic's stem is what every name that fits it starts with, cut to a limit. A search looks the name's own start up
 * once for each length that some stem has. */
#pragma once

#include "server/store/subscription_index.h"

enum { INDEXED_PREFIX_BYTES = 63 };

typedef struct prefix_index {
    subscription_index index;                /* its subscribers are the other subscription index's topics */
    size_t counts[INDEXED_PREFIX_BYTES + 1]; /* of those, by the length of their stem */
    uint64_t lengths;                        /* a bit for each count that is not 0 */
} prefix_index;

/* The kind of subscription index whose topics can have stems. */
subscription_index prefixed_index_make(const hash_secret *secret, meter *meter);

/* After a subscriber has joined that subscription index, and before one leaves it. */
void prefix_index_add(prefix_index *prefix_index, const subscription *subscription, slice prefix);
void prefix_index_remove(prefix_index *prefix_index, const subscription *subscription);

typedef struct prefix_search {
    const prefix_index *prefix_index;
    slice name;
    uint64_t lengths; /* still to be looked up */
    const list_node *next;
    size_t left; /* under the stem that was found last */
} prefix_search;

static inline prefix_search prefix_index_search(const prefix_index *prefix_index, slice name) {
    return (prefix_search){prefix_index, name, prefix_index->lengths};
}

/* The next topic whose stem the name starts with, or NULL. */
const topic *prefix_index_next(prefix_search *search);
