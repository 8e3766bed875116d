/* Chooses the key that an eviction policy evicts next. */
#pragma once

#include "server/store/store.h"

static inline bool policy_is_volatile(eviction_policy policy) { return policy >= VOLATILE_LRU; }

static inline bool policy_may_evict(eviction_policy policy, const entry *entry) {
    return policy != NO_EVICTION && (entry->has_deadline || !policy_is_volatile(policy));
}

/* The caller must evict the key. The reference has no entry if the policy may evict nothing. */
key_ref victim_choose(store *store);
