/* A key's rank is (level + 1)^2 / ((age + 1) * size), and the lowest of a sample goes.
 *
 * Age is in ticks, which count insertions and not time: 64 of them pass while as many keys come as are held. So ranks
 * mean the same at any size and speed of cache. The level counts the ticks in which the key was used again, so that
 * a burst is one use. An evicted key leaves a ghost, one byte of its hash, and if it comes back while that lasts it
 * starts at a higher level. Nothing is learned, so the first eviction is as good as any.
 *
 * All databases share the tick and the ghosts. Each has its own hand, and gives its share of every sample. */
#include "server/store/eviction/density.h"

#include "common/invariant.h"
#include "server/store/eviction/usage.h"

enum {
    SAMPLE_KEYS = 16,
    RETURNING_LEVEL = 2,
    INSERTIONS_PER_SWEEP = 64,
    PREFETCHED_BUCKETS = 4, /* about one sample ahead */
};

void density_free(store *store) {
    density *density = &store->density;
    memory_free(&store->used, density->ghosts, density->ghost_count);
    density->ghosts = NULL;
    density->ghost_count = 0;
}

/* Room for the ghosts is set aside as the keys come, or allocating it would evict many keys at once. A size class
 * adds at most a quarter. */
static void reserve_for_ghosts(density *density, size_t keys) {
    size_t wanted_bytes = keys + keys / 4, held_bytes = memory_footprint(density->ghost_count);
    density->reserved_bytes = wanted_bytes - MIN(wanted_bytes, held_bytes);
}

void density_trim(store *store) {
    size_t keys = store->host.options->policy == ALLKEYS_DENSITY ? store_total_key_count(store) : 0;
    if (2 * keys < store->density.ghost_count) density_free(store);
    reserve_for_ghosts(&store->density, keys);
}

static void fit_ghosts(store *store, size_t keys) {
    density *density = &store->density;
    if (keys > 2 * density->ghost_count || 2 * keys < density->ghost_count) {
        size_t old_bytes = store->used.bytes;
        density_free(store);
        density->ghosts = memory_allocate_zeroed(&store->used, keys);
        density->ghost_count = keys;
        /* A cache that was full when the policy took over has set nothing aside, and catches up in slices. */
        if (store->used.bytes > old_bytes) store->eviction.ceiling_bytes += store->used.bytes - old_bytes;
    }
    reserve_for_ghosts(density, keys);
}

/* The same name in another database is another key. */
static uint8_t *ghost_of(const key_ref *ref) {
    const density *density = &ref->store->density;
    return &density->ghosts[((ref->hash >> 32) + (uint64_t)ref->keyspace->database) % density->ghost_count];
}

static uint8_t fingerprint_of(const key_ref *ref) { return (uint8_t)(ref->hash >> 24); }

typedef struct lowest {
    double rank;
    keyspace *keyspace;
    entry *entry;
} lowest;

static double rank_of(const store *store, const keyspace *keyspace, entry *entry) {
    uint16_t tick = store->density.clock.tick;
    density_mark mark = usage_mark(store, entry);
    unsigned age = (uint16_t)(tick - mark.last);
    if (age > HIGHEST_AGE) {
        age = HIGHEST_AGE;
        usage_set_mark(entry, (density_mark){(uint16_t)(tick - age), mark.level});
    }
    return (mark.level + 1) * (mark.level + 1) / ((age + 1) * (double)keyspace_entry_bytes(keyspace, entry));
}

/* Moves the hand through one bucket, and returns how many keys it saw. */
static size_t visit_bucket(const store *store, keyspace *keyspace, lowest *lowest) {
    const table *table = &keyspace->table;
    size_t count = table->buckets.count, bucket = keyspace->eviction_hand + 1;
    if (bucket >= count) bucket = 0;
    keyspace->eviction_hand = bucket;
    size_t ahead = bucket + PREFETCHED_BUCKETS;
    if (ahead + PREFETCHED_BUCKETS < count) table_prefetch_bucket(table, ahead + PREFETCHED_BUCKETS);
    if (ahead < count) table_prefetch_items(table, ahead);

    size_t size = table_bucket_size(table, bucket);
    for (size_t i = 0; i < size; i++) {
        entry *entry = table_bucket_item(table, bucket, i);
        double rank = rank_of(store, keyspace, entry);
        if (!lowest->entry || rank < lowest->rank) *lowest = (struct lowest){rank, keyspace, entry};
    }
    return size;
}

key_ref density_take_victim(store *store) {
    size_t keys = store_total_key_count(store);
    if (!keys) return (key_ref){0};

    /* Shares are rounded from a random start, so that a small database is not always passed over. */
    lowest lowest = {0};
    size_t sample_keys = MIN(keys, SAMPLE_KEYS), remainder = random_below(&store->generator, keys);
    for (int i = 0; i < store->occupancy.count; i++) {
        remainder += sample_keys * store_occupied(store, i)->table.count;
        if (remainder < keys) continue;
        for (size_t seen = 0, share = remainder / keys; seen < share;)
            seen += visit_bucket(store, store_occupied(store, i), &lowest);
        remainder %= keys;
    }

    INVARIANT(lowest.entry);
    key_ref victim = store_ref_of(store, lowest.keyspace, lowest.entry);
    fit_ghosts(store, keys);
    *ghost_of(&victim) = fingerprint_of(&victim);
    return victim;
}

/* Some database must have keys. */
static void sweep_bucket(store *store) {
    density *density = &store->density;
    int *index = &density->swept_index, count = store->occupancy.count;
    while (!density->buckets_to_sweep || *index >= count || !store_occupied(store, *index)->table.count) {
        *index = (*index + 1) % count;
        density->buckets_to_sweep = store_occupied(store, *index)->table.buckets.count;
    }
    density->buckets_to_sweep--;
    visit_bucket(store, store_occupied(store, *index), &(lowest){0});
}

density_mark density_insert(const key_ref *inserted) {
    store *store = inserted->store;
    density *density = &store->density;
    density_clock *clock = &density->clock;
    if (density->usage_clock.is_senders) return (density_mark){clock->tick};
    /* The first test nearly always avoids counting the other databases. */
    if (++clock->insertions >= inserted->keyspace->table.count / TICKS_PER_TURNOVER &&
        clock->insertions >= store_total_key_count(store) / TICKS_PER_TURNOVER) {
        clock->insertions = 0;
        clock->tick++;
    }
    if (++density->sweep_insertions == INSERTIONS_PER_SWEEP) {
        density->sweep_insertions = 0;
        sweep_bucket(store);
        reserve_for_ghosts(density, store_total_key_count(store));
    }
    bool is_back = density->ghosts && *ghost_of(inserted) == fingerprint_of(inserted);
    return (density_mark){clock->tick, is_back ? RETURNING_LEVEL : 0};
}

/* NULL if it hits an empty bucket. */
static const entry *random_entry(store *store, size_t keys) {
    size_t chosen = random_below(&store->generator, keys);
    const table *table = &store_occupied(store, 0)->table;
    for (int i = 1; chosen >= table->count; i++) {
        chosen -= table->count;
        table = &store_occupied(store, i)->table;
    }
    size_t bucket = random_below(&store->generator, table->buckets.count), size = table_bucket_size(table, bucket);
    return size ? table_bucket_item(table, bucket, random_below(&store->generator, size)) : NULL;
}

/* Keys without a mark get the ticks that they would have, had they been inserted in the order of their last use. */
static void sample_unmarked(store *store) {
    density_clock *clock = &store->density.clock;
    size_t keys = store_total_key_count(store);
    clock->sampled_count = 0;
    for (int i = 0; keys && i < TICKS_PER_TURNOVER; i++) {
        const entry *entry = random_entry(store, keys);
        if (entry && !usage_has_mark(entry))
            clock->sampled_ms[clock->sampled_count++] = usage_now_ms(store) - usage_idle_ms(store, entry);
    }
}

/* Marks that are left from an earlier period under this policy are older than any use since. */
static void take_over(store *store) {
    density_clock *clock = &store->density.clock;
    sample_unmarked(store);
    clock->first_tick = clock->tick = (uint16_t)(clock->tick + clock->sampled_count);
}

/* If some loaded keys have no mark, the marks of the others are from writes during the load, and so are the newest. */
void density_take_loaded(store *store, const density_clock *loaded) {
    store->density.clock = (density_clock){loaded->tick, loaded->insertions, .first_tick = loaded->tick};
    if (store->host.options->policy == ALLKEYS_DENSITY) sample_unmarked(store);
}

uint16_t density_tick_at(const density_clock *clock, int64_t used_ms) {
    unsigned later = 0;
    for (size_t i = 0; i < clock->sampled_count; i++) later += clock->sampled_ms[i] > used_ms;
    return (uint16_t)(clock->first_tick - later);
}

void density_restart(store *store) {
    bool is_on = store->host.options->policy == ALLKEYS_DENSITY;
    if (is_on && !store->density.is_on) take_over(store);
    store->density.is_on = is_on;
    density_trim(store);
}
