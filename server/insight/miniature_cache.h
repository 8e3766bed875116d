/* One simulated cache of miniature.h: what it holds, and what its policy evicts. `size` is its index. */
#pragma once

#include "server/insight/miniature.h"

static inline uint32_t miniature_step_at(const miniature *miniature, int64_t ms) {
    return (uint32_t)MIN(MAX(ms - miniature->began_ms, 0) / MINIATURE_STEP_MS, (int64_t)NO_STEP);
}

static inline uint32_t miniature_now(const miniature *miniature) {
    return miniature_step_at(miniature, miniature->host->store->now->ms);
}

static inline bool cache_set_has(cache_set set, int size) { return set >> size & 1; }

/* Both keep the cache's totals. A held key's bytes or deadline may change only between a remove and an add. */
void miniature_cache_add(miniature *miniature, int size, size_t slot);
void miniature_cache_remove(miniature *miniature, int size, size_t slot);

/* Makes room for a key that the cache does not hold and adds it, unless the policy cannot make room. */
void miniature_cache_store(miniature *miniature, int size, size_t slot, uint32_t deadline_step);

/* Removes dead keys and evicts, until the cache is within its size or nothing more may go. */
void miniature_cache_trim(miniature *miniature, int size);

/* Counts a use of a key in these caches, which hold it. */
void miniature_cache_use(miniature *miniature, cache_set caches, miniature_key *key, bool is_write);

/* Gives the key what the policy knows of a new one. */
void miniature_cache_begin_usage(miniature *miniature, int size, size_t slot);

/* Zeroes the totals, before the keys are added again in other slots. */
void miniature_cache_clear(miniature_cache *cache);

void miniature_cache_free(miniature *miniature, int size);
