/* Miniature simulation (Waldspurger and others, USENIX ATC 2017): a cache that is given one key in n, and an nth of the
 * memory, misses about as often as the whole one. This runs such caches at several sizes, under the store's policy.
 *
 * The caches share one table of keys, which holds neither names nor values. When it is full, it forgets keys that no
 * cache holds, or else takes a smaller share of all keys. */
#pragma once

#include "server/insight/base.h"

enum { MINIATURE_SIZES = 8, MINIATURE_SLOTS = 8192 };

/* The sizes of the caches, in quarters of the present size. */
extern const uint8_t miniature_quarters[MINIATURE_SIZES];

/* A bit for each cache. */
typedef uint8_t cache_set;
enum { ALL_CACHES = (1 << MINIATURE_SIZES) - 1 };

/* Times are in steps since the simulation began. Deadlines of 32 bits then reach over two years. */
enum { MINIATURE_STEP_MS = 16 };
#define NO_STEP UINT32_MAX

typedef struct miniature_key {
    uint32_t position; /* the high half of its rank in the sample */
    uint32_t bytes, ttl_steps;
    uint32_t used; /* the number of its last use, which is a time unless LRU is exact */

    /* The caches that did not hold it at its latest real miss or write, and when that was. */
    uint32_t lacked_step;
    cache_set lacked;

    cache_set held;
    uint16_t database : 10;
    uint16_t awaits_refill : 1;   /* it has really missed, and has not been written since */
    uint16_t repeated_misses : 5; /* the real ones after that first */

    /* For each cache, since each stores it at other times. LFU keeps the minute of the last use and the frequency in
     * place of the tick and the level. */
    uint32_t deadlines[MINIATURE_SIZES];
    uint16_t ticks[MINIATURE_SIZES];
    uint8_t levels[MINIATURE_SIZES];
} miniature_key;

typedef struct miniature_cache {
    size_t bytes, count;

    /* The slots of the keys that the policy may evict. Under `noeviction`, of those that may expire. */
    uint64_t evictable[MINIATURE_SLOTS / 64];
    size_t evictable_count, hand;

    uint32_t earliest_step; /* a lower bound on its deadlines */
    size_t stores_until_sweep;

    candidate candidates[CANDIDATE_LIMIT];
    size_t candidate_count;
    density_clock clock;
    uint8_t *ghosts;
    size_t ghost_count;
    uint64_t ghost_bound; /* the bound when the ghosts were allocated */
} miniature_cache;

typedef struct miniature {
    insight_host *host;
    eviction_policy policy;
    uint64_t bound;        /* it takes the keys whose position is below this */
    size_t overhead_bytes; /* each key's share of the store's tables */
    int64_t began_ms;
    uint64_t uses;
    uint64_t work; /* done so far, in units of looking at one key in one cache */
    generator generator;

    /* Linear probing, so slots are in the order of hashes, like the store's buckets. An empty slot has the id 0. */
    uint32_t *ids;
    miniature_key *keys;
    size_t slot_count, key_count;

    miniature_cache caches[MINIATURE_SIZES];
} miniature;

#define WHOLE_BOUND (UINT64_C(1) << 32)

void miniature_init(miniature *miniature, insight_host *host);
void miniature_free(miniature *miniature);

static inline double miniature_share(const miniature *miniature) { return (double)miniature->bound / WHOLE_BOUND; }

/* Takes another share of the keys, and sets the store's sample to match. */
void miniature_set_bound(miniature *miniature, uint64_t bound);

/* To be called when the policy or the limit has changed. */
void miniature_reconsider(miniature *miniature);

/* Both add to each cache's figure the misses that it has had, less the real ones. */
void miniature_read(miniature *miniature, const key_event *event, double excess_misses[static MINIATURE_SIZES]);
void miniature_write(miniature *miniature, const key_event *event, double excess_misses[static MINIATURE_SIZES]);

void miniature_delete(miniature *miniature, const key_event *event);
void miniature_flush(miniature *miniature, int database);

/* The bytes that a cache stands for. */
size_t miniature_full_bytes(const miniature *miniature, int size);

/* Whether the table has room for many more keys that a cache holds. */
bool miniature_is_roomy(const miniature *miniature);
