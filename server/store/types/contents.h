/* Edits a collection, small or large, and converts it to the large form when it outgrows its entry. It never becomes
 * small again. These functions write no records and save nothing for undoing: change_collection.c does that around
 * them. */
#pragma once

#include "server/store/store.h"
#include "server/store/types/large.h"

/* The value of a small collection is its count, in two bytes, and its run. A hash whose fields have deadlines sets
 * HAS_DEADLINES in the count, and has the earliest of them packed in between. A list has a shortcut there. */
typedef uint16_t small_count;
enum { HAS_DEADLINES = 1 << 15 };

/* Also in the count: a set has never had any member but integers. */
enum { HAS_ONLY_INTEGERS = 1 << 14 };

/* And: some value of a hash is compressed. Such a hash is small only if it would be so with plain values. So its form
 * tells a client nothing, and making a value plain never changes it. */
enum { HAS_COMPRESSED = 1 << 13 };

static inline small_count small_header(const entry *collection) {
    small_count count;
    memcpy(&count, entry_payload(collection), sizeof count);
    return count;
}

static inline run small_run(const entry *collection) {
    small_count header = small_header(collection);
    size_t start = sizeof header + (header & HAS_DEADLINES ? PACKED_DEADLINE_BYTES : 0) +
                   (collection->type == TYPE_LIST ? sizeof(shortcut) : 0);
    return (run){entry_payload(collection) + start, collection->value_length - start,
                 header & ~(HAS_DEADLINES | HAS_ONLY_INTEGERS | HAS_COMPRESSED), collection->type,
                 header & HAS_ONLY_INTEGERS};
}

static inline shortcuts small_shortcuts(const entry *collection) {
    return (shortcuts){(shortcut *)(entry_payload(collection) + sizeof(small_count)), collection->type == TYPE_LIST};
}

static inline int64_t small_earliest_ms(const entry *hash) {
    return small_header(hash) & HAS_DEADLINES ? deadline_unpack(entry_payload(hash) + sizeof(small_count)) : NEVER;
}

/* The item of this name in a small collection's run. Failing that, it is where a set or a hash puts the name: a small
 * set keeps its integers in order, as Redis does. */
static inline spot small_find(run members, slice name) {
    int64_t integer;
    return members.type == TYPE_SET && parse_integer(name, &integer) ? run_seek_integer(members, integer)
                                                                     : run_find(members, name, 0);
}

/* Whether a value of this length, with its header, may stay in its entry. */
static inline bool is_small_length(size_t length) { return length + PACKED_DEADLINE_BYTES < LARGE_VALUE; }

/* The most members that a small collection may have once this item is added. Hashes and sets of integers stay small for
 * longer: they gain the most from it, and Redis's users count on that. */
enum { SPARSE_LIMIT = RUN_LIMIT / 4 };
static inline size_t small_count_limit(value_type type, const item *item) {
    bool is_dense = type == TYPE_HASH || (type == TYPE_SET && cell_holds_integer(&item->name));
    return is_dense ? RUN_LIMIT : SPARSE_LIMIT;
}

/* NULL for a small collection. */
static inline large_collection *large_of(const entry *collection) {
    return (large_collection *)entry_large(collection);
}

/* For an entry of any type. */
static inline bool has_compressed_field(const entry *entry) {
    if (entry->type != TYPE_HASH) return false;
    return large_of(entry) ? large_of(entry)->compressed != NULL : (small_header(entry) & HAS_COMPRESSED) != 0;
}

/* Counts all compressed values of a hash that has some into the totals, with a `sign` of 1, or out, with -1. */
void contents_count_compressed(const entry *hash, compressed_totals *totals, int sign);

/* An empty collection, in no table yet. */
entry *contents_create(const key_ref *ref, value_type type, int64_t deadline_ms);

/* A copy of a collection and its deadline under the reference's key, in no table yet. */
entry *contents_copy(const key_ref *ref, const entry *from);

/* Called before a member changes, with its old contents, or with NULL if it is new. */
typedef void member_saver(const key_ref *ref, slice name, const member *old);

/* `save` may be NULL. It spares the caller a search of its own, which is slow in a small collection. */
put_result contents_put(key_ref *ref, const member *member, member_saver *save);

/* Puts a field that is there. If only the form of its value differs, a small hash stays small. */
void contents_recode(key_ref *ref, const member *field);

/* The field must be there. */
void contents_set_deadline(key_ref *ref, slice name, int64_t deadline_ms);

/* Returns whether the member was there. If so, `save` is first shown its item. It may be NULL. */
typedef void removal_saver(const key_ref *ref, slice name, const char *item);
bool contents_remove(key_ref *ref, slice name, removal_saver *save);

/* Takes `count` items out of a small set, whose caller must have told the guard of each. */
void contents_cut_small(key_ref *ref, spot items, size_t count);

/* For lists. */
void contents_insert(key_ref *ref, size_t position, slice element);
void contents_push(key_ref *ref, const slice *elements, size_t count, bool is_right);

/* For a list, whose removed elements go to the keeper if there is one; or for a sorted set, whose caller must have told
 * the guard of each member. */
void contents_remove_range(key_ref *ref, size_t position, size_t count, const block_keeper *keeper);
