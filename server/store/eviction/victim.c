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

static int64_t tighten_bucket(keyspace *keyspace, size_t bucket, entry **earliest) {
    int64_t earliest_ms = NEVER;
    for (size_t i = table_bucket_size(&keyspace->table, bucket); i-- > 0;) {
        entry *entry = table_bucket_item(&keyspace->table, bucket, i);
        if (entry_deadline_ms(entry) >= earliest_ms) continue;
        earliest_ms = entry_deadline_ms(entry);
        *earliest = entry;
    }
    deadlines_tighten(&keyspace->deadlines, bucket, earliest_ms);
    return earliest_ms;
}

/* Moves the hand to the next bucket that may hold a victim. The keyspace must have one. */
static size_t advance_hand(keyspace *keyspace, eviction_policy policy) {
    const table *table = &keyspace->table;
    size_t bucket = keyspace->eviction_hand + 1;
    if (policy_is_volatile(policy)) {
        bucket = deadlines_find(&keyspace->deadlines, bucket, NEVER);
        tighten_bucket(keyspace, bucket, &(entry *){NULL});
    }
    if (bucket >= table->buckets.count) bucket = 0;
    if (bucket + 3 < table->buckets.count) table_prefetch_items(table, bucket + 3);
    return keyspace->eviction_hand = bucket;
}

static uint64_t rank_of(store *store, const entry *entry, eviction_policy policy) {
    if (policy == ALLKEYS_RANDOM || policy == VOLATILE_RANDOM) return random_next(&store->generator);
    uint64_t recency = usage_recency(store, entry);
    return policy_is_lfu(policy) ? (uint64_t)usage_frequency(store, entry) << 56 | recency : recency;
}

static void consider(eviction *eviction, candidate added) {
    candidate *candidates = eviction->candidates;
    size_t at = eviction->candidate_count;
    if (at == CANDIDATE_LIMIT) {
        if (added.rank >= candidates[0].rank) return;
        memmove(candidates, candidates + 1, --at * sizeof *candidates);
    }
    eviction->candidate_count = at + 1;
    for (; at && candidates[at - 1].rank < added.rank; at--) candidates[at] = candidates[at - 1];
    candidates[at] = added;
}

static void take_sample(store *store, keyspace *keyspace, eviction_policy policy) {
    size_t wanted = MIN((size_t)store->host.options->samples, evictable_count(keyspace, policy));
    for (size_t seen = 0; seen < wanted;) {
        size_t bucket = advance_hand(keyspace, policy);
        for (size_t i = table_bucket_size(&keyspace->table, bucket); i-- > 0;) {
            const entry *entry = table_bucket_item(&keyspace->table, bucket, i);
            if (!policy_may_evict(policy, entry)) continue;
            uint64_t rank = rank_of(store, entry, policy);
            consider(&store->eviction, (candidate){rank, entry, bucket, keyspace->database, entry->used_at});
            seen++;
        }
    }
}

/* NULL if it has gone, moved or been used since it was sampled. */
static entry *entry_of_candidate(const keyspace *keyspace, const candidate *candidate, eviction_policy policy) {
    if (candidate->bucket >= keyspace->table.buckets.count) return NULL;
    for (size_t i = table_bucket_size(&keyspace->table, candidate->bucket); i-- > 0;) {
        entry *entry = table_bucket_item(&keyspace->table, candidate->bucket, i);
        if (entry != candidate->entry) continue;
        return entry->used_at == candidate->used_at && policy_may_evict(policy, entry) ? entry : NULL;
    }
    return NULL;
}

static key_ref best_sampled(store *store, eviction_policy policy) {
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
        entry *earliest = NULL;
        size_t bucket = deadlines_find(&keyspace->deadlines, 0, keyspace->deadlines.earliest_ms);
        if (tighten_bucket(keyspace, bucket, &earliest) < best_ms) best = store_ref_of(store, keyspace, earliest);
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
