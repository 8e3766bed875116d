/* Chooses the key that an eviction policy evicts next. */
#pragma once

#include "server/store/store.h"

static inline bool policy_is_volatile(eviction_policy policy) { return policy >= VOLATILE_LRU; }

static inline bool policy_is_random(eviction_policy policy) {
    return policy == ALLKEYS_RANDOM || policy == VOLATILE_RANDOM;
}

static inline bool policy_may_evict(eviction_policy policy, const entry *entry) {
    return policy != NO_EVICTION && (entry->has_deadline || !policy_is_volatile(policy));
}

static inline size_t evictable_count(const keyspace *keyspace, eviction_policy policy) {
    return policy_is_volatile(policy) ? keyspace->expiring_count : keyspace->table.count;
}

/* Of all databases. */
size_t total_evictable_count(const store *store, eviction_policy policy);

/* Picks a database, with a chance in proportion to its evictable keys. NULL if none has any. */
keyspace *random_evictable_keyspace(store *store, eviction_policy policy);

/* Adds to a pool that has its best last. A full pool drops its worst. */
static inline void victim_add_candidate(candidate candidates[static CANDIDATE_LIMIT], size_t *count, candidate added) {
    size_t at = *count;
    if (at == CANDIDATE_LIMIT) {
        if (added.rank >= candidates[0].rank) return;
        memmove(candidates, candidates + 1, --at * sizeof *candidates);
    }
    *count = at + 1;
    for (; at && candidates[at - 1].rank < added.rank; at--) candidates[at] = candidates[at - 1];
    candidates[at] = added;
}

/* An evictable key, without its name and hash. It has no entry if there is none, or none in the bucket that was hit. */
key_ref random_evictable_key(store *store);

/* The share of the evictable keys that the policy would evict before this one, from a sample. It is negative if the
 * policy may not evict the key. */
double victim_share_ahead(const key_ref *key);

/* The caller must evict the key. The reference has no entry if the policy may evict nothing. */
key_ref victim_choose(store *store);

/* Moves the hand to the next bucket, and returns that. It prefetches the evictable keys of those that follow. */
size_t victim_advance_hand(keyspace *keyspace, eviction_policy policy);

enum { EXPIRING_BUCKETS_LIMIT = 16 };

/* Lists the next buckets after the hand that may have keys with a deadline, about enough for `wanted_keys`, and returns
 * their number. They may lie far apart, so it prefetches those keys all together. The keyspace must have such a key. */
size_t victim_fetch_expiring(const keyspace *keyspace, size_t wanted_keys,
                             size_t buckets[static EXPIRING_BUCKETS_LIMIT]);
