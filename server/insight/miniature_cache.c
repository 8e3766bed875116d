#include "server/insight/miniature_cache.h"

#include "server/store/eviction/usage.h"
#include "server/store/eviction/victim.h"

enum {
    BUCKET_EXCESS_KEYS = 3, /* the store samples whole buckets, and so about this many more keys than it wants */
    EXACT_SAMPLE_KEYS = 32, /* stands in for a policy that finds the very best victim */
    SWEEPS_PER_TURNOVER = 32,
    MINUTE_MS = 60000,
};

static const store_options *options_of(const miniature *miniature) { return miniature->host->store->host.options; }

static bool is_listed(const miniature *miniature, uint32_t deadline_step) {
    return deadline_step != NO_STEP || (miniature->policy != NO_EVICTION && !policy_is_volatile(miniature->policy));
}

static bool is_evictable(const miniature_cache *cache, size_t slot) {
    return cache->evictable[slot / 64] >> slot % 64 & 1;
}

void miniature_cache_add(miniature *miniature, int size, size_t slot) {
    miniature_cache *cache = &miniature->caches[size];
    miniature_key *key = &miniature->keys[slot];
    key->held |= 1U << size;
    cache->bytes += key->bytes;
    cache->count++;
    cache->earliest_step = MIN(cache->earliest_step, key->deadlines[size]);
    if (!is_listed(miniature, key->deadlines[size])) return;
    cache->evictable[slot / 64] |= UINT64_C(1) << slot % 64;
    cache->evictable_count++;
}

void miniature_cache_remove(miniature *miniature, int size, size_t slot) {
    miniature_cache *cache = &miniature->caches[size];
    miniature_key *key = &miniature->keys[slot];
    key->held &= ~(1U << size);
    cache->bytes -= key->bytes;
    cache->count--;
    cache->evictable_count -= is_evictable(cache, slot);
    cache->evictable[slot / 64] &= ~(UINT64_C(1) << slot % 64);
}

void miniature_cache_clear(miniature_cache *cache) {
    memset(cache->evictable, 0, sizeof cache->evictable);
    cache->bytes = cache->count = cache->evictable_count = cache->candidate_count = 0;
    cache->earliest_step = NO_STEP;
}

void miniature_cache_free(miniature *miniature, int size) {
    miniature_cache *cache = &miniature->caches[size];
    memory_free(&miniature->host->memory, cache->ghosts, cache->ghost_count);
    cache->ghosts = NULL;
    cache->ghost_count = 0;
}

/* Moves the hand to the next evictable key. There must be one. */
static size_t advance_hand(miniature *miniature, miniature_cache *cache) {
    size_t last = miniature->slot_count - 1, slot = (cache->hand + 1) & last;
    while (!(cache->evictable[slot / 64] >> slot % 64)) slot = ((slot | 63) + 1) & last;
    miniature->work++;
    return cache->hand = slot + (size_t)__builtin_ctzll(cache->evictable[slot / 64] >> slot % 64);
}

/* Usage. */

static int64_t present_minute(const miniature *miniature) { return miniature->host->store->now->ms / MINUTE_MS; }

static unsigned frequency_of(const miniature *miniature, const miniature_key *key, int size) {
    int64_t minute = present_minute(miniature), used_minute = minute - (uint16_t)(minute - key->ticks[size]);
    return frequency_decayed(options_of(miniature), key->levels[size], used_minute * MINUTE_MS, minute * MINUTE_MS);
}

/* Ghosts are in the order of positions. So a narrower sample uses fewer of them, and they last as long as before. */
static uint8_t *ghost_of(const miniature_cache *cache, const miniature_key *key) {
    return &cache->ghosts[(uint64_t)key->position * cache->ghost_count / cache->ghost_bound % cache->ghost_count];
}

void miniature_cache_begin_usage(miniature *miniature, int size, size_t slot) {
    const miniature_cache *cache = &miniature->caches[size];
    miniature_key *key = &miniature->keys[slot];
    uint32_t id = miniature->ids[slot];
    if (policy_is_lfu(miniature->policy)) {
        key->ticks[size] = (uint16_t)present_minute(miniature);
        key->levels[size] = FIRST_FREQUENCY;
    } else {
        key->ticks[size] = cache->clock.tick;
        key->levels[size] = cache->ghosts && *ghost_of(cache, key) == (uint8_t)id ? RETURNING_LEVEL : 0;
    }
}

void miniature_cache_use(miniature *miniature, cache_set caches, miniature_key *key, bool is_write) {
    eviction_policy policy = miniature->policy;
    bool is_lfu = policy_is_lfu(policy);
    if (!is_lfu && !policy_is_density(policy) && !(policy_is_lrm(policy) && is_write)) return;
    for (int size = 0; size < MINIATURE_SIZES; size++) {
        if (!cache_set_has(caches, size)) continue;
        if (is_lfu) {
            unsigned frequency = frequency_of(miniature, key, size);
            key->levels[size] = frequency + frequency_rises(options_of(miniature), frequency, &miniature->generator);
            key->ticks[size] = (uint16_t)present_minute(miniature);
        } else {
            density_mark mark =
                density_use(&miniature->caches[size].clock, (density_mark){key->ticks[size], key->levels[size]});
            key->ticks[size] = mark.last;
            key->levels[size] = (uint8_t)mark.level;
        }
    }
}

static unsigned capped_age(const miniature_cache *cache, miniature_key *key, int size) {
    unsigned age = (uint16_t)(cache->clock.tick - key->ticks[size]);
    if (age > HIGHEST_AGE) key->ticks[size] = (uint16_t)(cache->clock.tick - HIGHEST_AGE);
    return MIN(age, (unsigned)HIGHEST_AGE);
}

/* Victims. */

static size_t least_dense(miniature *miniature, int size) {
    miniature_cache *cache = &miniature->caches[size];
    size_t victim = 0, wanted = MIN(cache->evictable_count, DENSITY_SAMPLE_KEYS + BUCKET_EXCESS_KEYS);
    double lowest = 0;
    for (size_t i = 0; i < wanted; i++) {
        miniature_key *key = &miniature->keys[advance_hand(miniature, cache)];
        double rank = density_rank(key->levels[size], capped_age(cache, key, size), key->bytes);
        if (i && rank >= lowest) continue;
        lowest = rank;
        victim = cache->hand;
    }
    size_t ghosts_in_use = cache->ghosts ? cache->ghost_count * miniature->bound / cache->ghost_bound : 0;
    if (!density_ghosts_suit(ghosts_in_use, cache->evictable_count)) {
        miniature_cache_free(miniature, size);
        cache->ghosts = memory_allocate_zeroed(&miniature->host->memory, cache->evictable_count);
        cache->ghost_count = cache->evictable_count;
        cache->ghost_bound = miniature->bound;
    }
    *ghost_of(cache, &miniature->keys[victim]) = (uint8_t)miniature->ids[victim];
    return victim;
}

/* Under LRM each cache has its own time for a key, since a miss that stores the key modifies it. */
static uint64_t rank_of(miniature *miniature, miniature_key *key, int size) {
    eviction_policy policy = miniature->policy;
    if (policy_is_random(policy)) return random_next(&miniature->generator);
    if (policy == VOLATILE_TTL) return key->deadlines[size];
    if (policy_is_lrm(policy)) return HIGHEST_AGE - capped_age(&miniature->caches[size], key, size);
    uint64_t recency = miniature->uses - (uint32_t)(miniature->uses - key->used);
    return policy_is_lfu(policy) ? (uint64_t)frequency_of(miniature, key, size) << 56 | recency : recency;
}

static size_t best_sampled(miniature *miniature, int size) {
    miniature_cache *cache = &miniature->caches[size];
    const store_options *options = options_of(miniature);
    bool is_exact = miniature->policy == VOLATILE_TTL || (miniature->policy == ALLKEYS_LRU && options->exact_lru);
    size_t wanted = is_exact ? EXACT_SAMPLE_KEYS : (size_t)options->samples + BUCKET_EXCESS_KEYS;
    for (;;) {
        for (size_t i = MIN(wanted, cache->evictable_count); i > 0; i--) {
            miniature_key *key = &miniature->keys[advance_hand(miniature, cache)];
            candidate added = {rank_of(miniature, key, size), .bucket = cache->hand, .used_at = key->used};
            victim_add_candidate(cache->candidates, &cache->candidate_count, added);
        }
        while (cache->candidate_count) {
            const candidate *best = &cache->candidates[--cache->candidate_count];
            if (is_evictable(cache, best->bucket) && miniature->keys[best->bucket].used == best->used_at)
                return best->bucket;
        }
    }
}

/* This looks at every key, so it waits for a number of stores in proportion. Returns whether it ran. */
static bool sweep_dead(miniature *miniature, int size) {
    miniature_cache *cache = &miniature->caches[size];
    uint32_t now = miniature_now(miniature);
    if (cache->earliest_step > now || cache->stores_until_sweep) return false;
    cache->earliest_step = NO_STEP;
    for (size_t i = cache->evictable_count; i > 0; i--) {
        uint32_t deadline_step = miniature->keys[advance_hand(miniature, cache)].deadlines[size];
        if (deadline_step <= now)
            miniature_cache_remove(miniature, size, cache->hand);
        else
            cache->earliest_step = MIN(cache->earliest_step, deadline_step);
    }
    cache->stores_until_sweep = cache->evictable_count / SWEEPS_PER_TURNOVER;
    return true;
}

/* Without a limit, the present size holds everything, however the sample happens to differ from its share. */
static bool make_room(miniature *miniature, int size, size_t bytes) {
    if (!options_of(miniature)->maxmemory_bytes && miniature_quarters[size] >= 4) return true;
    miniature_cache *cache = &miniature->caches[size];
    size_t limit_bytes = (size_t)((double)miniature_full_bytes(miniature, size) * miniature_share(miniature));
    if (bytes > limit_bytes) return false;
    while (cache->bytes + cache->count * miniature->overhead_bytes + bytes > limit_bytes) {
        if (sweep_dead(miniature, size)) continue;
        if (!cache->evictable_count || miniature->policy == NO_EVICTION) return false;
        miniature_cache_remove(miniature, size,
                               (policy_is_density(miniature->policy) ? least_dense : best_sampled)(miniature, size));
    }
    return true;
}

void miniature_cache_trim(miniature *miniature, int size) { make_room(miniature, size, 0); }

void miniature_cache_store(miniature *miniature, int size, size_t slot, uint32_t deadline_step) {
    miniature_cache *cache = &miniature->caches[size];
    miniature_key *key = &miniature->keys[slot];
    if (cache->stores_until_sweep) cache->stores_until_sweep--;
    if (!make_room(miniature, size, key->bytes)) return;
    key->deadlines[size] = deadline_step;
    miniature_cache_add(miniature, size, slot);
    if (is_evictable(cache, slot)) density_count_insertion(&cache->clock, cache->evictable_count);
    miniature_cache_begin_usage(miniature, size, slot);
}
