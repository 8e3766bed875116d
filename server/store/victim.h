/* Chooses the key that an eviction policy gives up next. */
#pragma once

#include "server/store/store.h"

static inline bool policy_is_volatile(eviction_policy policy) { return policy >= VOLATILE_LRU; }

/* The caller must evict it. The place has no entry if the policy may evict nothing. */
place victim_choose(store *store);
