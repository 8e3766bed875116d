/* Edits a collection, small or large, and converts it to the large form when it outgrows its entry. It never becomes
 * small again. These functions write no records and save nothing for undoing: change_collection.c does that around
 * them. */
#pragma once

#include "server/store/store.h"
#include "server/store/types/large.h"

/* The value of a small collection is its count, in two bytes, and its run. A hash whose fields have deadlines sets
 * HAS_DEADLINES in the count, and has the earliest of them packed in between. */
typedef uint16_t small_count;
enum { HAS_DEADLINES = 1 << 15 };

static inline small_count small_header(const entry *collection) {
    small_count count;
    memcpy(&count, entry_payload(collection), sizeof count);
    return count;
}

static inline run small_run(const entry *collection) {
    small_count header = small_header(collection);
    size_t start = sizeof header + (header & HAS_DEADLINES ? PACKED_DEADLINE_BYTES : 0);
    return (run){entry_payload(collection) + start, collection->value_length - start, header & ~HAS_DEADLINES,
                 collection->type};
}

static inline int64_t small_earliest_ms(const entry *hash) {
    return small_header(hash) & HAS_DEADLINES ? deadline_unpack(entry_payload(hash) + sizeof(small_count)) : NEVER;
}

/* NULL for a small collection. */
static inline large_collection *large_of(const entry *collection) {
    return (large_collection *)entry_large(collection);
}

/* An empty collection, in no table yet. */
entry *contents_create(const key_ref *ref, value_type type, int64_t deadline_ms);

/* Called before a member changes, with its old contents, or with NULL if it is new. */
typedef void member_saver(const key_ref *ref, slice name, const member *old);

/* `save` may be NULL. It spares the caller a search of its own, which is slow in a small collection. */
put_result contents_put(key_ref *ref, const member *member, member_saver *save);

/* The field must be there. */
void contents_set_deadline(key_ref *ref, slice name, int64_t deadline_ms);

/* Returns whether the member was there. */
bool contents_remove(key_ref *ref, slice name);

/* For lists. */
void contents_insert(key_ref *ref, size_t position, slice element);
void contents_remove_range(key_ref *ref, size_t position, size_t count);
