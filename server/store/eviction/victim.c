/* Samples are whole buckets, taken by a hand that goes round the table, as in the CLOCK algorithm. Hash order is as
 * good as random, no key is skipped for long, and the next sample can be prefetched. The best candidates of earlier
 * samples are kept in a pool, which brings five samples close to the exact order. */
#include "server/store/eviction/victim.h"

#include "server/store/eviction/usage.h"
#include "server/store/eviction/use_order.h"

/* How many stale bounds in the deadline index `volatile-ttl` corrects before it takes the best key that it has seen. */
enum { TIGHTENED_BUCKETS = 32 };

size_t total_evictable_count(const store *store, eviction_policy policy) {
    size_t total = 0;
    for (int i = 0; i < store->occupancy.count; i++) total += evictable_count(store_occupied(store, i), policy);
    return total;
}

keyspace *random_evictable_keyspace(store *store, eviction_policy policy) {
    size_t chosen = random_below(&store->generator, total_evictable_count(store, policy));
    for (int i = 0; i < store->occupancy.count; i++) {
        size_t count = evictable_count(store_occupied(store, i), policy);
        if (chosen < count) return store_occupied(store, i);
        chosen -= count;
    }
    return NULL;
}

size_t victim_fetch_expiring(const keyspace *keyspace, size_t wanted_keys,
                             size_t buckets[static EXPIRING_BUCKETS_LIMIT]) {
    const table *table = &keyspace->table;
    size_t likely = 1 + wanted_keys * table->buckets.count / (keyspace->expiring_count + table->buckets.count / 2);
    size_t count = deadlines_list(&keyspace->deadlines, keyspace->eviction_hand + 1, NEVER, buckets,
                                  MIN(MIN(wanted_keys, likely), EXPIRING_BUCKETS_LIMIT));
    for (size_t i = 0; i < count; i++) table_prefetch_bucket(table, buckets[i]);
    for (size_t i = 0; i < count; i++) table_prefetch_overflow(table, buckets[i]);
    for (size_t i = 0; i < count; i++) table_prefetch_marked(table, buckets[i]);
    return count;
}

size_t victim_advance_hand(keyspace *keyspace, eviction_policy policy) {
    const size_t step = 3;
    const table *table = &keyspace->table;
    size_t bucket = keyspace->eviction_hand + 1;
    if (bucket >= table->buckets.count) bucket = 0;
    if (bucket + 3 * step < table->buckets.count) {
        table_prefetch_bucket(table, bucket + 3 * step);
        table_prefetch_overflow(table, bucket + 2 * step);
        (policy_is_volatile(policy) ? table_prefetch_marked : table_prefetch_items)(table, bucket + step);
    }
    return keyspace->eviction_hand = bucket;
}

static void keep_earliest(void *context, void *item) {
    entry **earliest = context;
    if (!*earliest || entry_deadline_ms(item) < entry_deadline_ms(*earliest)) *earliest = item;
}

/* Returns the bucket's entry with the earliest deadline, or NULL. */
static entry *tighten_bucket(keyspace *keyspace, size_t bucket) {
    entry *earliest = NULL;
    table_visit_marked(&keyspace->table, bucket, keep_earliest, &earliest);
    deadlines_tighten(&keyspace->deadlines, bucket, earliest ? entry_deadline_ms(earliest) : NEVER);
    return earliest;
}

static inline uint64_t rank_of(store *store, const entry *entry, eviction_policy policy) {
    if (policy_is_random(policy)) return random_next(&store->generator);
    uint64_t recency = usage_recency(store, entry);
    return policy_is_lfu(policy) ? (uint64_t)usage_frequency(store, entry) << 56 | recency : recency;
}

typedef struct sample {
    store *store;
    keyspace *keyspace;
    eviction_policy policy;
    size_t seen;
} sample;

/* The entry is in the bucket at the hand. */
static inline void add_to_sample(void *context, void *item) {
    sample *sample = context;
    const entry *entry = item;
    const keyspace *keyspace = sample->keyspace;
    uint64_t rank = rank_of(sample->store, entry, sample->policy);
    eviction *eviction = &sample->store->eviction;
    victim_add_candidate(eviction->candidates, &eviction->candidate_count,
                         (candidate){rank, entry, keyspace->eviction_hand, keyspace->database, entry->used_at});
    sample->seen++;
}

/* The deadline index leads the hand past the buckets without a deadline. */
static void sample_expiring(sample *sample, size_t wanted) {
    keyspace *keyspace = sample->keyspace;
    size_t buckets[EXPIRING_BUCKETS_LIMIT];
    size_t count = victim_fetch_expiring(keyspace, wanted - sample->seen, buckets);
    for (size_t i = 0; i < count && sample->seen < wanted; i++) {
        size_t seen = sample->seen;
        keyspace->eviction_hand = buckets[i];
        table_visit_marked(&keyspace->table, buckets[i], add_to_sample, sample);
        if (sample->seen == seen) deadlines_tighten(&keyspace->deadlines, buckets[i], NEVER);
    }
}

static void take_sample(store *store, keyspace *keyspace, eviction_policy policy) {
    size_t wanted = MIN((size_t)store->host.options->samples, evictable_count(keyspace, policy));
    for (sample sample = {store, keyspace, policy}; sample.seen < wanted;) {
        if (policy_is_volatile(policy))
            sample_expiring(&sample, wanted);
        else
            table_visit(&keyspace->table, victim_advance_hand(keyspace, policy), add_to_sample, &sample);
    }
}

/* NULL if it has gone, moved or been used since it was sampled. */
static entry *entry_of_candidate(const keyspace *keyspace, const candidate *candidate, eviction_policy policy) {
    if (candidate->bucket >= keyspace->table.buckets.count) return NULL;
    entry *entry = table_bucket_find(&keyspace->table, candidate->bucket, candidate->entry);
    return entry && entry->used_at == candidate->used_at && policy_may_evict(policy, entry) ? entry : NULL;
}

static __attribute__((flatten)) key_ref best_sampled(store *store, eviction_policy policy) {
    eviction *eviction = &store->eviction;
    for (keyspace *sampled; (sampled = random_evictable_keyspace(store, policy));) {
        take_sample(store, sampled, policy);
        while (eviction->candidate_count) {
            const candidate *best = &eviction->candidates[--eviction->candidate_count];
            keyspace *keyspace = store->keyspaces[best->database];
            entry *entry = entry_of_candidate(keyspace, best, policy);
            if (entry) return store_ref_of(store, keyspace, entry);
        }
    }
    return (key_ref){0};
}

static key_ref least_recent(store *store) {
    keyspace *chosen = NULL;
    const use_link *oldest = NULL;
    for (int i = 0; i < store->occupancy.count; i++) {
        const use_link *first = list_first(&store_occupied(store, i)->by_use, use_link, node);
        if (!first || (oldest && oldest->sequence <= first->sequence)) continue;
        chosen = store_occupied(store, i);
        oldest = first;
    }
    return oldest ? store_ref_of(store, chosen, use_link_entry(oldest)) : (key_ref){0};
}

static keyspace *keyspace_of_lowest_bound(const store *store) {
    keyspace *lowest = store->keyspaces[0];
    for (int i = 0; i < store->occupancy.count; i++)
        if (store_occupied(store, i)->deadlines.earliest_ms < lowest->deadlines.earliest_ms)
            lowest = store_occupied(store, i);
    return lowest;
}

static key_ref earliest_deadline(store *store) {
    key_ref best = {0};
    for (int tightened = 0; !best.entry || tightened < TIGHTENED_BUCKETS; tightened++) {
        keyspace *keyspace = keyspace_of_lowest_bound(store);
        int64_t best_ms = best.entry ? entry_deadline_ms(best.entry) : NEVER;
        if (keyspace->deadlines.earliest_ms >= best_ms) break;
        size_t bucket = deadlines_find(&keyspace->deadlines, 0, keyspace->deadlines.earliest_ms);
        entry *earliest = tighten_bucket(keyspace, bucket);
        if (earliest && entry_deadline_ms(earliest) < best_ms) best = store_ref_of(store, keyspace, earliest);
    }
    return best;
}

key_ref victim_choose(store *store) {
    eviction_policy policy = store->host.options->policy;
    if (policy == NO_EVICTION) return (key_ref){0};
    if (policy_is_density(policy)) return density_take_victim(store);
    if (policy == VOLATILE_TTL) return earliest_deadline(store);
    if (policy == ALLKEYS_LRU && store->host.options->exact_lru && !use_order_sort(store)) return least_recent(store);
    return best_sampled(store, policy);
}

key_ref random_evictable_key(store *store) {
    eviction_policy policy = store->host.options->policy;
    keyspace *keyspace = random_evictable_keyspace(store, policy);
    if (!keyspace) return (key_ref){0};
    size_t bucket = random_below(&store->generator, keyspace->table.buckets.count);
    if (policy_is_volatile(policy)) bucket = deadlines_find(&keyspace->deadlines, bucket, NEVER);
    size_t size = table_bucket_size(&keyspace->table, bucket), first = random_below(&store->generator, size);
    for (size_t i = 0; i < size; i++) {
        entry *entry = table_bucket_item(&keyspace->table, bucket, (first + i) % size);
        if (policy_may_evict(policy, entry)) return (key_ref){store, keyspace, .entry = entry};
    }
    return (key_ref){0};
}

/* 1 if the policy would evict `one` first, 0 if `other`, and a half if it has no preference. */
static double goes_before(const key_ref *one, const key_ref *other, eviction_policy policy) {
    store *store = one->store;
    if (policy_is_density(policy)) {
        double first = density_rank_of(store, one->keyspace, one->entry);
        double second = density_rank_of(store, other->keyspace, other->entry);
        return first < second ? 1 : first > second ? 0 : 0.5;
    }
    bool by_deadline = policy == VOLATILE_TTL;
    uint64_t first = by_deadline ? (uint64_t)entry_deadline_ms(one->entry) : rank_of(store, one->entry, policy);
    uint64_t second = by_deadline ? (uint64_t)entry_deadline_ms(other->entry) : rank_of(store, other->entry, policy);
    return first < second ? 1 : first > second ? 0 : 0.5;
}

double victim_share_ahead(const key_ref *key) {
    enum { COMPARED_KEYS = 256 };
    eviction_policy policy = key->store->host.options->policy;
    if (!policy_may_evict(policy, key->entry)) return -1;
    if (policy_is_random(policy)) return 0.5;
    double ahead = 0;
    int compared = 0;
    for (int i = 0; i < COMPARED_KEYS; i++) {
        key_ref other = random_evictable_key(key->store);
        if (!other.entry || other.entry == key->entry) continue;
        ahead += goes_before(&other, key, policy);
        compared++;
    }
    return compared ? ahead / compared : 0;
}
