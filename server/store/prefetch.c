#include "server/store/prefetch.h"

#include "server/store/type_operations.h"
#include "server/store/types/run.h"

/* The processor finds the rest of a longer entry by itself, as it is read in order. */
enum { CACHE_LINE_BYTES = 64, ENTRY_PREFETCH_BYTES = KIB };

/* A database of up to this size is likely to be in the processor's cache. */
enum { CACHED_BYTES = MIB };

static void prefetch_rest(const entry *entry) {
    if (entry->value_length < CACHE_LINE_BYTES) return;
    size_t bytes = MIN(entry_size(entry), ENTRY_PREFETCH_BYTES);
    for (size_t offset = CACHE_LINE_BYTES; offset < bytes; offset += CACHE_LINE_BYTES)
        memory_prefetch((const char *)entry + MIN(offset + CACHE_LINE_BYTES, bytes) - 1);
}

/* NULL unless the entry has a large value in which something will be looked up. */
static block **bucket_of_member(const entry *entry, const coming_lookup *lookup) {
    if (entry->value_length != LARGE_VALUE) return NULL;
    const type_operations *operations = operations_of(entry->type);
    return operations->locate_block ? operations->locate_block(entry_large(entry), lookup) : NULL;
}

/* A prefetch that misses the TLB holds the processor up until its page is found, which in a virtual machine is slow.
 * Those page walks overlap only if the prefetch instructions are close together. */
static void prefetch_all(const void *const *addresses, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (addresses[i]) memory_prefetch(addresses[i]);
}

static void prefetch_values(const void *const *entries, const coming_lookup *lookups, size_t count) {
    block **buckets[PREFETCH_LIMIT];
    size_t bucket_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!entries[i]) continue;
        prefetch_rest(entries[i]);
        block **bucket = bucket_of_member(entries[i], &lookups[i]);
        if (bucket) memory_prefetch(buckets[bucket_count++] = bucket);
    }
    for (size_t i = 0; i < bucket_count; i++) memory_prefetch(*buckets[i]);
    for (size_t i = 0; i < bucket_count; i++) block_prefetch(*buckets[i]);
}

void store_prefetch(const store *store, const coming_lookup *lookups, size_t count) {
    if (!count) return;
    table_lookup started[PREFETCH_LIMIT];
    const void *entries[PREFETCH_LIMIT], *next[PREFETCH_LIMIT];
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = started[i].hash = hash_of(store->host.data_secret, lookups[i].key);
        next[i] = started[i].chain = table_first_step(&store->keyspaces[lookups[i].database]->table, hash);
    }
    prefetch_all(next, count);
    table_guess_all(started, count, entries);

    /* An entry may reach into a second line. A key that is absent may be about to be put, with a deadline. */
    for (size_t i = 0; i < count; i++) {
        const keyspace *keyspace = store->keyspaces[lookups[i].database];
        if (entries[i])
            next[i] = (const char *)entries[i] + CACHE_LINE_BYTES - 1;
        else
            next[i] = deadlines_locate(&keyspace->deadlines, table_bucket_of(&keyspace->table, started[i].hash));
    }
    prefetch_all(next, count);
    prefetch_values(entries, lookups, count);
}

void store_prefetch_keys(const store *store, int database, const slice *keys, size_t count, size_t step) {
    if (store->keyspaces[database]->total.bytes < CACHED_BYTES) return;
    coming_lookup lookups[PREFETCH_LIMIT];
    count = MIN(count, PREFETCH_LIMIT);
    for (size_t i = 0; i < count; i++) lookups[i] = (coming_lookup){database, keys[i * step]};
    store_prefetch(store, lookups, count);
}
