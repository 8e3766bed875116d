/* One database: its entries, their hash table, deadline index and memory meters, and under `lru-exact` their LRU list.
 *
 * These functions keep those consistent, and do nothing else: no records, no observers, no clock. A function that takes
 * an entry in the table also takes the hash of its key, and returns the entry if it may have moved. */
#pragma once

#include "common/containers/list.h"
#include "server/store/entry.h"
#include "server/store/occupancy.h"
#include "server/store/table.h"

/* Under `lru-exact`, this lies in front of each entry. The sequence numbers uses across all databases. */
typedef struct use_link {
    list_node node;
    uint64_t sequence;
} use_link;

typedef struct keyspace {
    int database;         /* its number, which SWAPDB changes */
    occupancy *occupancy; /* of its store, which is told of a first key and of an earlier deadline */
    table table;
    deadlines deadlines;
    size_t expiring_count;
    __int128 deadline_sum_ms;
    deadlines field_deadlines;  /* a second index, of each hash's earliest field, which eviction must not see */
    size_t expiring_hash_count; /* the hashes that have a field with a deadline */
    size_t incomplete_count;    /* values that records have yet to fill or to delete; apply.c counts them */
    size_t stream_count;

    meter total;
    meter lasting, expiring, overhead; /* entries without and with a deadline; the table and the index */

    size_t link_bytes; /* 0, or the size of a use_link */
    list_node by_use;  /* least recent first */

    struct use_sorter *sorter; /* while use_order.c sorts loaded entries; else NULL */
    void *guard_state;         /* for the store's change_guard; NULL without one */

    size_t expiry_hand, field_expiry_hand, eviction_hand; /* the buckets that expiry and eviction have reached */

    compressed_totals compressed;
} keyspace;

/* It can take entries once store_set_keyspace has made it a database. */
keyspace *keyspace_create(const hash_secret *secret, bool exact_lru, meter *parent);

/* Frees it with all of its entries. Any thread may call it, once `total` has no parent. */
void keyspace_destroy(keyspace *keyspace);

/* The first item with a matching tag is nearly always the right one. Comparing its key here saves an indirect call. */
static inline entry *keyspace_find(const keyspace *keyspace, slice key, uint64_t hash) {
    entry *guess = table_guess(table_first_step(&keyspace->table, hash), hash);
    return !guess || slice_equals(entry_key(guess), key) ? guess : table_find(&keyspace->table, key, hash);
}

/* An entry that is in no table and on no meter yet, with a payload for the caller to fill. */
entry *keyspace_new_entry(const keyspace *keyspace, slice key, value_type type, int64_t deadline_ms,
                          size_t value_length);

/* Frees an entry that is in no table, but not its large value. */
void keyspace_free_entry(const keyspace *keyspace, entry *entry);

/* The memory that deleting the entry would free, with its large value. */
size_t keyspace_entry_bytes(const keyspace *keyspace, const entry *entry);

void keyspace_insert(keyspace *keyspace, entry *entry, uint64_t hash);

/* The caller owns the entry that is taken out. */
void keyspace_remove(keyspace *keyspace, entry *entry, uint64_t hash);
void keyspace_replace(keyspace *keyspace, entry *old, entry *replacement, uint64_t hash);

entry *keyspace_set_deadline(keyspace *keyspace, entry *entry, uint64_t hash, int64_t deadline_ms);

/* After the earliest deadline of a hash's fields has changed, from or to NEVER too. */
void keyspace_note_fields(keyspace *keyspace, uint64_t hash, int64_t old_ms, int64_t new_ms);

/* A lower bound on the deadlines of its keys and fields. */
static inline int64_t keyspace_earliest_ms(const keyspace *keyspace) {
    return MIN(keyspace->deadlines.earliest_ms, keyspace->field_deadlines.earliest_ms);
}

/* Both are for a value that lies in its entry. The first changes its length and keeps its start. The second replaces it
 * with a large value. */
entry *keyspace_resize(keyspace *keyspace, entry *entry, uint64_t hash, size_t value_length);
entry *keyspace_enlarge(keyspace *keyspace, entry *entry, uint64_t hash, large_value *value);

/* Takes the entry out, and returns one with its value under another key, in no table. */
entry *keyspace_rekey(keyspace *keyspace, entry *entry, uint64_t hash, slice key);

/* Takes one step towards a smaller table, if the load calls for one. */
bool keyspace_shrink(keyspace *keyspace);

/* Defragments a bucket's share of the table and the index, its entries, and the first block of each large value. */
void keyspace_move_bucket(keyspace *keyspace, size_t bucket, mover *mover);

static inline use_link *use_link_of(const entry *entry) { return (use_link *)entry - 1; }

static inline entry *use_link_entry(const use_link *link) { return (entry *)(link + 1); }
