#include "server/store/store.h"

#include "server/store/eviction/usage.h"
#include "server/store/type_operations.h"
#include "server/store/types/large_string.h"

/* Freeing more than this could hold up the loop. */
enum { FREED_IN_PLACE_BYTES = 256 * KIB };

enum { RANDOM_TRIES = 64, SHRINK_STEPS = 64 };

store *store_create(store_host host) {
    store *created = memory_allocate(NULL, sizeof *created);
    *created = (store){
        .host = host,
        .now = host.now,
        .database_count = (int)host.options->databases,
        .keyspaces = memory_allocate(NULL, (size_t)host.options->databases * sizeof(keyspace *)),
        .occupancy = occupancy_make((int)host.options->databases),
        .used.parent = &host.account->data,
        .scratch.meter = &host.account->clients,
        .generator = {host.seed},
    };
    for (int i = 0; i < created->database_count; i++)
        store_set_keyspace(created, i, keyspace_create(host.data_secret, host.options->exact_lru, &created->used));
    script_cache_init(&created->scripts, host.secret, &host.account->scripts);
    library_set_init(&created->libraries, host.secret, &host.account->scripts);
    compression_init(created);
    journal_init(&created->journal, host.account);
    return created;
}

void store_destroy(store *store) {
    store->journal.records = NULL;
    store_flush_scripts(store);
    library_set_clear(&store->libraries);
    for (int i = 0; i < store->database_count; i++) store_discard_keyspace(store, store->keyspaces[i]);
    occupancy_free(&store->occupancy);
    density_free(store);
    compression_free(store);
    journal_free(&store->journal);
    buffer_free(&store->scratch);
    memory_free(NULL, store->keyspaces, (size_t)store->database_count * sizeof(keyspace *));
    memory_free(NULL, store, sizeof *store);
}

void store_set_keyspace(store *store, int database, keyspace *keyspace) {
    store->keyspaces[database] = keyspace;
    keyspace->database = database;
    keyspace->occupancy = &store->occupancy;
    if (keyspace->table.buckets.count) occupancy_add(&store->occupancy, database);
    deadlines_lower(&store->occupancy.deadlines, (size_t)database, keyspace_earliest_ms(keyspace));
}

key_ref store_locate(store *store, int database, slice key) {
    key_ref found = {store, store->keyspaces[database], key, hash_of(store->host.data_secret, key)};
    found.entry = keyspace_find(found.keyspace, key, found.hash);
    return found;
}

static void note_use(const key_ref *found) {
    store *store = found->store;
    usage_note(store, found->keyspace, found->entry);
    if (store->uses.note) store->uses.note(store->uses.context, found);
}

void store_use(store *store, int database, slice key) {
    key_ref found = store_locate(store, database, key);
    if (found.entry && !entry_is_dead(found.entry, store->now->ms)) note_use(&found);
}

static inline void remember_usage(const key_ref *found) {
    earlier_usage *earlier = found->store->before_writes;
    earlier[1] = earlier[0];
    earlier[0].hash = found->hash;
    memcpy(earlier[0].header, found->entry, sizeof(entry));
}

int64_t store_idle_before_write_ms(const key_ref *key) {
    const earlier_usage *earlier = key->store->before_writes;
    if (earlier->hash != key->hash) earlier++;
    entry header;
    memcpy(&header, earlier->hash == key->hash ? (const void *)earlier->header : key->entry, sizeof header);
    return usage_idle_ms(key->store, &header);
}

key_ref store_find(store *store, int database, slice key, unsigned how) {
    key_ref found = store_locate(store, database, key);
    if (found.entry && entry_earliest_ms(found.entry) <= store->now->ms && !store->is_replaying)
        expiry_meet_dead(&found, how & FIND_TO_WRITE || !(store->journal.group_depth || store->is_paused));
    if (store->reads.note && !(how & FIND_TO_WRITE)) store->reads.note(store->reads.context, &found);
    if (found.entry && how & FIND_TO_WRITE) remember_usage(&found);
    if (found.entry && how & FIND_USED && (how & FIND_TO_WRITE || !policy_is_lrm(store->host.options->policy)))
        note_use(&found);
    if (!(how & FIND_COUNTED)) return found;

    store_note_if_sampled(&found, found.entry ? SAMPLED_HIT : SAMPLED_MISS);
    if (found.entry) {
        store->counters.hits++;
    } else {
        store->counters.misses++;
        if (!(how & FIND_QUIET)) journal_notice(&store->journal, database, key, EVENT_KEYMISS);
    }
    return found;
}

static inline bool is_shown(store *store, keyspace *keyspace, entry *entry) {
    if (entry_earliest_ms(entry) > store_dead_by_ms(store)) return true;
    key_ref met = {store, keyspace, entry_key(entry), .entry = entry};
    expiry_meet_dead(&met, false);
    return met.entry;
}

void store_scan(store *store, int database, table_reader *reader, entry_visitor *visit, void *context) {
    keyspace *keyspace = store->keyspaces[database];
    void *entries[TABLE_READ_LIMIT];
    for (size_t count; (count = table_read(&keyspace->table, reader, entries));)
        for (size_t i = 0; i < count; i++)
            if (is_shown(store, keyspace, entries[i])) visit(context, entries[i]);
}

const entry *store_find_shown(store *store, int database, slice key) {
    key_ref found = store_locate(store, database, key);
    return found.entry && is_shown(store, found.keyspace, found.entry) ? found.entry : NULL;
}

const entry *store_random_entry(store *store, int database) {
    keyspace *keyspace = store->keyspaces[database];
    const table *table = &keyspace->table;
    if (!table->count) return NULL;

    /* Where live keys are too rare to be hit by chance, go on through every bucket in turn. */
    size_t bucket = 0;
    for (size_t tries = 0; tries < RANDOM_TRIES + table->buckets.count; tries++) {
        bucket = (tries < RANDOM_TRIES ? random_next(&store->generator) : bucket + 1) % table->buckets.count;
        size_t size = table_bucket_size(table, bucket), first = random_below(&store->generator, size);
        for (size_t i = 0; i < size; i++) {
            entry *entry = table_bucket_item(table, bucket, (first + i) % size);
            if (is_shown(store, keyspace, entry)) return entry;
        }
    }
    return NULL;
}

static void discard(store *store, const meter *size, void (*free_it)(void *), void *garbage) {
    if (size->bytes > FREED_IN_PLACE_BYTES)
        store->host.offload(store->host.context, free_it, garbage);
    else
        free_it(garbage);
}

static void free_large_value(void *value) { operations_of(((large_value *)value)->type)->free(value); }

static void free_keyspace(void *keyspace) { keyspace_destroy(keyspace); }

void store_discard_entry(store *store, entry *entry) {
    large_value *large = entry_large(entry);
    if (large && store->guard && store->guard->keeps_entry(store->guard, entry)) return;
    const type_operations *operations = operations_of(entry->type);
    if (large && operations->free_at_once)
        operations->free_at_once(large);
    else if (large && operations->is_quick_to_free && operations->is_quick_to_free(large))
        operations->free(large);
    else if (large)
        discard(store, &large->meter, free_large_value, large);
    keyspace_free_entry(store->keyspaces[0], entry);
}

void store_discard_keyspace(store *store, keyspace *keyspace) {
    meter_move(&keyspace->total, NULL);
    if (store->guard && store->guard->keeps_keyspace(store->guard, keyspace)) return;
    list_node *cursor = NULL;
    for (blob *shared; (shared = blob_next_under(store->host.account, &keyspace->total, &cursor));)
        large_string_abandon(shared);
    discard(store, &keyspace->total, free_keyspace, keyspace);
}

bool store_shrink_tables(store *store) {
    density_trim(store);
    int steps = 0;
    for (int i = store->occupancy.count; i-- > 0;) {
        keyspace *keyspace = store_occupied(store, i);
        while (keyspace_shrink(keyspace))
            if (++steps == SHRINK_STEPS) return true;
        if (!keyspace->table.count && !keyspace->incomplete_count) occupancy_remove_at(&store->occupancy, i);
    }
    return false;
}
