/* A key's rank is (level + 1)^2 / ((age + 1) * size), and the lowest of a sample goes.
 *
 * Age is in ticks, which count insertions and not time: 64 of them pass while as many keys come as are held. So ranks
 * mean the same at any size and speed of cache. The level counts the ticks in which the key was used again, so that
 * a burst is one use. An evicted key leaves a ghost, one byte of its hash, and if it comes back while that lasts it
 * starts at a higher level. Nothing is learned, so the first eviction is as good as any.
 *
 * Under `volatile-density` only the keys with a deadline exist, for ticks, ghosts and samples alike, and a key counts
 * as inserted when it gets its deadline. So the other keys, however many and however busy, change no rank.
 *
 * All databases share the tick and the ghosts. Each has its own hand, and gives its share of every sample. */
#include "server/store/eviction/density.h"

#include "common/invariant.h"
#include "server/store/eviction/usage.h"
#include "server/store/eviction/victim.h"

enum { INSERTIONS_PER_SWEEP = 64 };

static eviction_policy policy_of(const store *store) { return store->host.options->policy; }

static size_t keys_in(const store *store, const keyspace *keyspace) {
    return evictable_count(keyspace, policy_of(store));
}

static size_t total_keys(const store *store) { return total_evictable_count(store, policy_of(store)); }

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
    size_t keys = policy_is_density(policy_of(store)) ? total_keys(store) : 0;
    if (2 * keys < store->density.ghost_count) density_free(store);
    reserve_for_ghosts(&store->density, keys);
}

static void fit_ghosts(store *store, size_t keys) {
    density *density = &store->density;
    if (!density_ghosts_suit(density->ghost_count, keys)) {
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

double density_rank_of(const store *store, const keyspace *keyspace, entry *entry) {
    uint16_t tick = store->density.clock.tick;
    density_mark mark = usage_mark(store, entry);
    unsigned age = (uint16_t)(tick - mark.last);
    if (age > HIGHEST_AGE) {
        age = HIGHEST_AGE;
        usage_set_mark(entry, (density_mark){(uint16_t)(tick - age), mark.level});
    }
    return density_rank(mark.level, age, keyspace_entry_bytes(keyspace, entry));
}

typedef struct bucket_visit {
    const store *store;
    keyspace *keyspace;
    lowest *lowest;
    size_t seen;
} bucket_visit;

static void consider(void *context, void *entry) {
    bucket_visit *visit = context;
    double rank = density_rank_of(visit->store, visit->keyspace, entry);
    if (!visit->lowest->entry || rank < visit->lowest->rank) *visit->lowest = (lowest){rank, visit->keyspace, entry};
    visit->seen++;
}

/* Returns how many of the bucket's keys may be evicted. */
static size_t consider_bucket(const store *store, keyspace *keyspace, size_t bucket, lowest *lowest) {
    bucket_visit visit = {store, keyspace, lowest};
    if (policy_is_volatile(policy_of(store)))
        table_visit_marked(&keyspace->table, bucket, consider, &visit);
    else
        table_visit(&keyspace->table, bucket, consider, &visit);
    return visit.seen;
}

/* Moves the hand through about `wanted` keys with a deadline, and returns how many it saw. */
static size_t visit_expiring(const store *store, keyspace *keyspace, size_t wanted, lowest *lowest) {
    size_t buckets[EXPIRING_BUCKETS_LIMIT], seen = 0, count = victim_fetch_expiring(keyspace, wanted, buckets);
    keyspace->eviction_hand = buckets[count - 1];
    for (size_t i = 0; i < count; i++) {
        size_t found = consider_bucket(store, keyspace, buckets[i], lowest);
        if (!found) deadlines_tighten(&keyspace->deadlines, buckets[i], NEVER); /* so the hand passes it next time */
        seen += found;
    }
    return seen;
}

/* Moves the hand through at least one bucket, and returns how many evictable keys it saw. The database must have some,
 * and `wanted` is at most DENSITY_SAMPLE_KEYS. Where most buckets have one, taking them in order is quicker than the
 * index. */
static size_t visit(const store *store, keyspace *keyspace, size_t wanted, lowest *lowest) {
    bool is_sparse = policy_is_volatile(policy_of(store)) && keyspace->expiring_count < keyspace->table.buckets.count;
    if (is_sparse) return visit_expiring(store, keyspace, wanted, lowest);
    return consider_bucket(store, keyspace, victim_advance_hand(keyspace, policy_of(store)), lowest);
}

key_ref density_take_victim(store *store) {
    size_t keys = total_keys(store);
    if (!keys) return (key_ref){0};

    /* Shares are rounded from a random start, so that a small database is not always passed over. */
    lowest lowest = {0};
    size_t sample_keys = MIN(keys, DENSITY_SAMPLE_KEYS), remainder = random_below(&store->generator, keys);
    for (int i = 0; i < store->occupancy.count; i++) {
        remainder += sample_keys * keys_in(store, store_occupied(store, i));
        if (remainder < keys) continue;
        for (size_t seen = 0, share = remainder / keys; seen < share;)
            seen += visit(store, store_occupied(store, i), share - seen, &lowest);
        remainder %= keys;
    }

    INVARIANT(lowest.entry);
    key_ref victim = store_ref_of(store, lowest.keyspace, lowest.entry);
    fit_ghosts(store, keys);
    *ghost_of(&victim) = fingerprint_of(&victim);
    return victim;
}

/* Some database must have evictable keys. */
static void sweep_bucket(store *store) {
    density *density = &store->density;
    int *index = &density->swept_index, count = store->occupancy.count;
    while (!density->buckets_to_sweep || *index >= count || !keys_in(store, store_occupied(store, *index))) {
        *index = (*index + 1) % count;
        const keyspace *next = store_occupied(store, *index);
        density->buckets_to_sweep = next->table.buckets.count;
        if (policy_is_volatile(policy_of(store)))
            density->buckets_to_sweep = MIN(density->buckets_to_sweep, next->expiring_count);
    }
    density->buckets_to_sweep--;
    visit(store, store_occupied(store, *index), 1, &(lowest){0});
}

density_mark density_insert(const key_ref *inserted) {
    store *store = inserted->store;
    density *density = &store->density;
    density_clock *clock = &density->clock;
    if (density->usage_clock.is_senders || !policy_may_evict(policy_of(store), inserted->entry))
        return (density_mark){clock->tick};
    /* The test nearly always avoids counting the other databases. */
    size_t keys = keys_in(store, inserted->keyspace);
    density_count_insertion(clock, clock->insertions + 1 < keys / TICKS_PER_TURNOVER ? keys : total_keys(store));
    if (++density->sweep_insertions == INSERTIONS_PER_SWEEP) {
        density->sweep_insertions = 0;
        sweep_bucket(store);
        reserve_for_ghosts(density, total_keys(store));
    }
    bool is_back = density->ghosts && *ghost_of(inserted) == fingerprint_of(inserted);
    return (density_mark){clock->tick, is_back ? RETURNING_LEVEL : 0};
}

/* Keys without a mark get the ticks that they would have, had they been inserted in the order of their last use. */
static void sample_unmarked(store *store) {
    density_clock *clock = &store->density.clock;
    clock->sampled_count = 0;
    for (int i = 0; i < TICKS_PER_TURNOVER; i++) {
        const entry *entry = random_evictable_key(store).entry;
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
    if (policy_is_density(policy_of(store))) sample_unmarked(store);
}

uint16_t density_tick_at(const density_clock *clock, int64_t used_ms) {
    unsigned later = 0;
    for (size_t i = 0; i < clock->sampled_count; i++) later += clock->sampled_ms[i] > used_ms;
    return (uint16_t)(clock->first_tick - later);
}

void density_restart(store *store) {
    bool is_on = policy_is_density(policy_of(store));
    if (is_on && !store->density.is_on) take_over(store);
    store->density.is_on = is_on;
    density_trim(store);
}
