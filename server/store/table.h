/* A hash table of pointers to items that hold their own keys.
 *
 * A bucket is one cache line: eight one-byte tags of the hashes, matched in one compare, eight 48-bit pointers, and a
 * link to an overflow bucket. A chain has no holes, so its items have positions 0 to size - 1.
 *
 * It resizes a bucket at a time, and only when its owner asks. The owner may keep data for each bucket, so each step
 * says which buckets it touched. */
#pragma once

#include "common/containers/slice.h"
#include "server/store/buckets.h"

/* Keys the hash, so that no client can choose keys that collide. */
typedef struct hash_secret {
    unsigned char bytes[192];
} hash_secret;

uint64_t hash_of(const hash_secret *secret, slice key);

typedef slice key_reader(const void *item);

typedef struct table {
    buckets buckets; /* none until the first insertion */
    size_t count;
    bool has_unwanted_bucket; /* the insertion that added the last bucket was undone, so merge it */

    key_reader *key_of;
    const hash_secret *secret;
    meter *meter;
} table;

static inline table table_make(key_reader *key_of, const hash_secret *secret, meter *meter) {
    return (table){.key_of = key_of, .secret = secret, .meter = meter};
}

/* Empties the table. The items are the caller's to free. */
void table_free(table *table);

void *table_find(const table *table, slice key, uint64_t hash);

/* An item that is inserted, or replaces another, in this form has a mark in its slot. So the marked items can be found
 * without reading the others. The mark is the pointer's lowest bit, and the table returns items without it. */
static inline void *table_mark(void *item, bool is_marked) { return (char *)item + is_marked; }

/* No item may have its key yet. */
void table_insert(table *table, void *item, uint64_t hash);

/* These find the item by its address, and do not read it. A removal moves the chain's last item into the gap. */
void table_remove(table *table, const void *item, uint64_t hash);
void table_replace(table *table, const void *item, void *replacement, uint64_t hash);

/* A step of resizing moves items from one bucket to another. */
typedef struct table_step {
    size_t from, to;
} table_step;

/* Each takes one step if the load calls for it, and otherwise returns false. `step` may be NULL. */
bool table_grow(table *table, table_step *step);
bool table_shrink(table *table, table_step *step);

/* For an empty table: adds some of the buckets that this many items will need. Returns whether it needs more. */
bool table_reserve(table *table, size_t count);

static inline size_t table_bucket_of(const table *table, uint64_t hash) {
    return buckets_index_of(&table->buckets, hash);
}

/* To remove items while visiting a bucket, go from its last position to its first. */
size_t table_bucket_size(const table *table, size_t index);
void *table_bucket_item(const table *table, size_t index, size_t position);

/* The item if the bucket holds it, and else NULL. It does not read the item, which may have been freed. */
void *table_bucket_find(const table *table, size_t index, const void *item);

/* `visit` must not change the table. */
typedef void item_visitor(void *context, void *item);
void table_visit(const table *table, size_t index, item_visitor *visit, void *context);

/* `visit` may remove the item that it is given. */
void table_visit_marked(const table *table, size_t index, item_visitor *visit, void *context);

/* Reads items many at a time, while the table does not change. Zeroed, it reads all, in the order that is quickest.
 * With `is_scan`, it follows a cursor, and stops after the bucket that uses up either of the two counts. */
typedef struct table_reader {
    uint64_t cursor;
    bool is_scan, has_ended;
    int64_t items_left, buckets_left;
    const struct bucket *chain; /* the rest of the bucket before the cursor */
} table_reader;

enum { TABLE_READ_LIMIT = 128 };

/* Returns how many items it has put out, which is 0 only at the end. They are prefetched. */
size_t table_read(const table *table, table_reader *reader, void *items[static TABLE_READ_LIMIT]);

/* Puts an item with the same key at the position. */
void table_bucket_replace(table *table, size_t index, size_t position, void *replacement);

/* Defragments the bucket's own memory, but not its items. */
void table_move_bucket(table *table, size_t index, mover *mover);

static inline uint64_t table_next_cursor(const table *table, uint64_t cursor) {
    return buckets_next_cursor(&table->buckets, cursor);
}

/* Hints that let the cache misses of a scan overlap: first for a bucket, then for the next in its chain, and then for
 * its items or only the marked ones. */
void table_prefetch_bucket(const table *table, size_t index);
void table_prefetch_overflow(const table *table, size_t index);
void table_prefetch_items(const table *table, size_t index);
void table_prefetch_marked(const table *table, size_t index);

/* The steps of a lookup that read no item. The first gives its bucket, and the guess is the first item whose tag
 * matches. Each is NULL if there is none. */
struct bucket;
const struct bucket *table_first_step(const table *table, uint64_t hash);
void *table_guess(const struct bucket *head, uint64_t hash);

typedef struct table_lookup {
    uint64_t hash;
    const struct bucket *chain; /* from the first step */
} table_lookup;

/* Guesses for many lookups, whose cache misses overlap, and prefetches the items. It uses up their chains. */
enum { TABLE_GUESS_LIMIT = 32 };
void table_guess_all(table_lookup *lookups, size_t count, const void **items);
