#include "server/store/sweep.h"

#include "common/invariant.h"

enum { STEP_PARTS = 4 };

/* Of the bucket's values that are defragmented in parts, the one whose key's hash comes next, or NULL. */
static large_value *next_value(sweep *sweep, const table *table) {
    large_value *next = NULL;
    uint64_t next_hash = UINT64_MAX;
    for (size_t i = table_bucket_size(table, sweep->bucket); i-- > 0;) {
        const entry *entry = table_bucket_item(table, sweep->bucket, i);
        if (!entry_large(entry) || !operations_of(entry->type)->defragment_part) continue;
        uint64_t hash = hash_of(table->secret, entry_key(entry));
        if (hash < sweep->hash || hash >= next_hash) continue;
        next = entry_large(entry);
        next_hash = hash;
    }
    if (next_hash != sweep->hash) sweep->cursor = (value_cursor){0};
    sweep->hash = next_hash;
    return next;
}

static void move_part(sweep *sweep, keyspace *keyspace, mover *mover) {
    if (!sweep->is_in_values) keyspace_move_bucket(keyspace, sweep->bucket, mover);
    sweep->is_in_values = true;
    large_value *value = next_value(sweep, &keyspace->table);
    if (!value)
        *sweep = (struct sweep){sweep->database, sweep->bucket + 1};
    else if (!operations_of(value->type)->defragment_part(value, &sweep->cursor, mover))
        *sweep = (struct sweep){sweep->database, sweep->bucket, true, sweep->hash + 1};
}

bool sweep_step(sweep *sweep, store *store, mover *mover) {
    INVARIANT(!store->journal.group_depth);
    for (int part = 0; part < STEP_PARTS && sweep->database < store->database_count; part++) {
        keyspace *keyspace = store->keyspaces[sweep->database];
        if (sweep->bucket < keyspace->table.buckets.count)
            move_part(sweep, keyspace, mover);
        else
            *sweep = (struct sweep){sweep->database + 1};
    }
    return sweep->database < store->database_count;
}
