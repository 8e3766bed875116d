#include "server/store/sweep.h"

#include "common/invariant.h"
#include "server/store/types/large.h"

enum { STEP_PARTS = 4 };

/* The large collection in the bucket whose hash comes next, or NULL. */
static large_collection *next_collection(sweep *sweep, const table *table) {
    large_collection *next = NULL;
    uint64_t next_hash = UINT64_MAX;
    for (size_t i = table_bucket_size(table, sweep->bucket); i-- > 0;) {
        const entry *entry = table_bucket_item(table, sweep->bucket, i);
        if (entry->type == TYPE_STRING || !entry_large(entry)) continue;
        uint64_t hash = hash_of(table->secret, entry_key(entry));
        if (hash < sweep->hash || hash >= next_hash) continue;
        next = (large_collection *)entry_large(entry);
        next_hash = hash;
    }
    if (next_hash != sweep->hash) sweep->progress = (large_progress){0};
    sweep->hash = next_hash;
    return next;
}

static void move_part(sweep *sweep, keyspace *keyspace, mover *mover) {
    if (!sweep->is_in_collections) keyspace_move_bucket(keyspace, sweep->bucket, mover);
    sweep->is_in_collections = true;
    large_collection *collection = next_collection(sweep, &keyspace->table);
    if (!collection)
        *sweep = (struct sweep){sweep->database, sweep->bucket + 1};
    else if (!large_move_part(collection, &sweep->progress, mover))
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
