/* A collection that has outgrown its entry. Hashes, sets and sorted sets have a hash table by name. Lists and sorted
 * sets have a B+tree by position (see sequence.h).
 *
 * Each bucket of the hash table is a block of about a dozen packed members. A member then costs its bytes and one or
 * two more, where a slot and an allocation of its own would cost twenty to thirty. A long string has an allocation of
 * its own, and is said to lie *outside*. */
#pragma once

#include "server/store/buckets.h"
#include "server/store/table.h"
#include "server/store/type_operations.h"
#include "server/store/types/sequence.h"

/* Members per bucket. As in table.c, merging stops short of a long bucket. */
enum { GROW_LOAD = 12, SHRINK_LOAD = 6, MERGED_LIMIT = 48 };

typedef struct large_collection {
    large_value base;
    size_t count;
    buckets by_name;   /* block *; a list has none */
    sequence in_order; /* only of a list or a sorted set */
    const hash_secret *secret;
    struct field_index *by_deadline; /* only of a hash, while some field has a deadline */
    compressed_totals *compressed;   /* only of a hash, while some value is compressed */
} large_collection;

large_collection *large_collection_create(value_type type, const hash_secret *secret);
void large_collection_free(large_value *value);
bool large_is_quick_to_free(const large_value *value);

/* Copies it a block at a time. The copy takes no more memory than the original. */
large_collection *large_collection_copy(const large_collection *from);

static inline uint8_t large_fingerprint(uint64_t hash) { return (uint8_t)(hash >> 56); }

/* The cell in which this collection keeps a string. A long one is copied outside, on the collection's meter. */
cell large_cell_for(large_collection *collection, slice text, uint8_t fingerprint);

static inline block **large_bucket(const large_collection *collection, size_t index) {
    return buckets_at(&collection->by_name, index, sizeof(block *));
}

static inline run large_bucket_run(const large_collection *collection, size_t index) {
    return block_run(*large_bucket(collection, index), collection->base.type);
}

/* For a pass over all buckets in order: fetches the header of one far ahead, and the rest of a nearer one. */
static inline void large_prefetch_after(const large_collection *collection, size_t index) {
    if (index + 6 < collection->by_name.count) memory_prefetch(*large_bucket(collection, index + 6));
    if (index + 2 < collection->by_name.count) block_prefetch(*large_bucket(collection, index + 2));
}

/* Where a name lies, or would lie. It is valid until the collection changes. */
typedef struct lookup {
    size_t index;
    block **bucket;
    spot spot;
    uint8_t fingerprint;
    const char *item; /* NULL if there is no such member */
} lookup;

lookup large_look_up(const large_collection *collection, slice name);

static inline const char *large_find(const large_collection *collection, slice name) {
    return large_look_up(collection, name).item;
}

put_result large_put(large_collection *collection, const member *member);

/* Counts a hash's compressed value in, with a `sign` of 1, or out, with -1. large_put and large_remove do not. */
void large_count_compressed(large_collection *hash, slice value, int sign);

/* By how much the hash would grow, or shrink, if the field that it has of this name took this value. */
ptrdiff_t large_growth_bytes(const large_collection *hash, const member *field);

/* The field must be there. */
void large_set_deadline(large_collection *hash, slice name, int64_t deadline_ms);

/* The member must have been found. */
void large_remove(large_collection *collection, const lookup *found, slice name);

/* Merges buckets, after many members have been removed from them. */
void large_shrink(large_collection *collection);

/* As collection_scored_bytes. */
size_t large_scored_bytes(slice name, double score);

/* For lists. */
void large_insert(large_collection *collection, size_t position, slice element);
void large_push(large_collection *list, const slice *elements, size_t count, bool is_right);

/* For lists and sorted sets. Only a list can have a keeper. */
void large_remove_range(large_collection *collection, size_t position, size_t count, const block_keeper *keeper);

/* The `defragment` and `defragment_part` of type_operations.h. A part is a bucket or a leaf, with its strings. */
large_value *large_collection_move(large_value *value, mover *mover);
bool large_move_part(large_value *value, value_cursor *cursor, mover *mover);
