#include "server/store/prefetch.h"

#include "server/store/collection/large.h"

/* The processor finds the rest of a longer entry by itself, as it is read in order. */
enum { CACHE_LINE_BYTES = 64, ENTRY_PREFETCH_BYTES = KIB };

static void prefetch_rest(const entry *entry) {
    if (entry->value_length < CACHE_LINE_BYTES) return;
    size_t bytes = MIN(entry_size(entry), ENTRY_PREFETCH_BYTES);
    for (size_t offset = CACHE_LINE_BYTES; offset < bytes; offset += CACHE_LINE_BYTES)
        memory_prefetch((const char *)entry + MIN(offset + CACHE_LINE_BYTES, bytes) - 1);
}

/* NULL unless the entry is a large collection in which a member will be looked up. */
static block **bucket_of_member(const entry *entry, const coming_lookup *lookup) {
    if (entry->value_length != LARGE_VALUE || entry->type == TYPE_STRING || entry->type == TYPE_LIST) return NULL;
    const slice *name = entry->type == TYPE_SORTED_SET ? lookup->scored_member : lookup->member;
    const large_collection *large = (const large_collection *)entry_large(entry);
    return name ? large_bucket(large, buckets_index_of(&large->by_name, hash_of(large->secret, *name))) : NULL;
}

void store_prefetch(const store *store, const coming_lookup *lookups, size_t count) {
    const table *tables[PREFETCH_LIMIT];
    uint64_t hashes[PREFETCH_LIMIT];
    for (size_t i = 0; i < count; i++) {
        tables[i] = &store->keyspaces[lookups[i].database]->table;
        hashes[i] = hash_of(store->host.secret, lookups[i].key);
        table_prefetch_bucket(tables[i], table_bucket_of(tables[i], hashes[i]));
    }
    for (size_t i = 0; i < count; i++) table_prefetch_match(tables[i], hashes[i]);

    block **buckets[PREFETCH_LIMIT];
    size_t bucket_count = 0;
    for (size_t i = 0; i < count; i++) {
        const entry *entry = table_guess(tables[i], hashes[i]);
        if (!entry) continue;
        prefetch_rest(entry);
        block **bucket = bucket_of_member(entry, &lookups[i]);
        if (bucket) memory_prefetch(buckets[bucket_count++] = bucket);
    }
    for (size_t i = 0; i < bucket_count; i++) memory_prefetch(*buckets[i]);
    for (size_t i = 0; i < bucket_count; i++) block_prefetch(*buckets[i]);
}
