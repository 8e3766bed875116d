/* Builds a whole collection at once. Putting its members in one by one would search for each, and resize
 * its blocks again and again. Here they are packed one after another, and each block is allocated once at the end. */
#pragma once

#include "server/store/store.h"
#include "server/store/types/large.h"
#include "server/store/types/member_list.h"

typedef struct builder {
    value_type type;
    const hash_secret *secret;
    buffer items;
    size_t count;
    int64_t earliest_ms; /* of the deadlines of packed fields, or NEVER */

    /* Once the members no longer fit into an entry: */
    large_collection *large; /* owns their long strings, and has no members yet */
    buffer hashes;           /* uint64_t, of each name */
} builder;

/* `meter` counts the scratch memory. */
static inline builder builder_make(const store *store, value_type type, meter *meter) {
    return (builder){type, store->host.data_secret, .items.meter = meter, .earliest_ms = NEVER, .hashes.meter = meter};
}

/* Copies the member, which has no deadline. Names must be distinct. A sorted set's members must come in order, and so
 * must the integers of a set of at most RUN_LIMIT. */
void builder_add(builder *builder, const member *member);

/* In place of builder_add, a caller may pack any number of items into `items`, in the cells of a small collection, and
 * then call this. It trusts their form but not their contents. If it returns false, they have to be put one by one:
 * names may repeat, a small set's integers are out of order, or a large hash has deadlines. */
bool builder_check_packed(builder *builder);

/* For a builder that is not put. */
void builder_free(builder *builder);

/* A change like those of change.h: it replaces whatever the key held, and frees the builder. There must be a member. */
void store_put_built(key_ref *ref, builder *builder, int64_t deadline_ms);

/* The same for the members of a list, which may point into the value that they replace. It may reorder those of a set,
 * and a sorted set's must be in order. */
void store_put_members(key_ref *ref, value_type type, member_list *members);

/* The large form of a small collection's run, whose members have no deadlines. */
large_collection *build_large_from(run members, const hash_secret *secret);
