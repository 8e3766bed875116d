/* Keeps the data within `maxmemory`: dead keys go first, then live ones by the policy. Only a primary evicts.
 *
 * Nothing is evicted during a script or a transaction, so a script may take the data over the limit. That excess is the
 * *overdraft*. It is bounded, and evicted afterwards. */
#pragma once

#include <string.h>

#include "common/basics.h"

struct entry;
struct store;

typedef enum eviction_policy {
    NO_EVICTION,
    ALLKEYS_LRU,
    ALLKEYS_LFU,
    ALLKEYS_RANDOM,
    ALLKEYS_DENSITY,
    ALLKEYS_LRM,
    VOLATILE_LRU,
    VOLATILE_LFU,
    VOLATILE_RANDOM,
    VOLATILE_TTL,
    VOLATILE_LRM,
    VOLATILE_DENSITY,
} eviction_policy;

extern const char *const eviction_policy_names[];

static inline bool policy_is_lfu(eviction_policy policy) { return policy == ALLKEYS_LFU || policy == VOLATILE_LFU; }

static inline bool policy_is_density(eviction_policy policy) {
    return policy == ALLKEYS_DENSITY || policy == VOLATILE_DENSITY;
}

/* Least recently modified: LRU, in which only a write counts as a use. */
static inline bool policy_is_lrm(eviction_policy policy) { return policy == ALLKEYS_LRM || policy == VOLATILE_LRM; }

/* A good victim from an earlier sample. The entry may have been freed since, so it is looked for in its bucket before
 * it is used. */
typedef struct candidate {
    uint64_t rank; /* the lowest goes first */
    const void *entry;
    size_t bucket;
    int database;
    uint32_t used_at;
} candidate;

enum { CANDIDATE_LIMIT = 16, WRITTEN_BITS = 256 };

typedef struct eviction {
    /* The smallest size that the data has had since the limit was lowered. While the data is being evicted down to the
     * new limit, a write only has to keep it under this ceiling. What is over both the ceiling and the limit is the
     * overdraft. */
    size_t ceiling_bytes;
    /* Data that is rolled back can end up packed less tightly. No key is evicted for that before the next write. */
    size_t undone_bytes;
    int64_t maxmemory_bytes; /* the options at the last restart */
    eviction_policy policy;

    const int64_t *script_max_memory_bytes; /* the option, or NULL; the script engine sets this */
    size_t script_growth_bytes;             /* counts the bytes that scripts have added as overdraft */

    uint64_t written[WRITTEN_BITS / 64]; /* a Bloom filter of the keys with large values that a group has changed */

    candidate candidates[CANDIDATE_LIMIT]; /* best last */
    size_t candidate_count;
    uint64_t uses; /* counts uses, to number them under `lru-exact` */
} eviction;

/* To be called on promotion. What the data takes now becomes the ceiling. */
void eviction_restart(struct store *store);

/* To be called when the limit or the policy may have changed. Only a lower limit or another policy is a restart, so
 * that setting other options gives scripts no new overdraft. */
void eviction_reconsider(struct store *store);

/* What the data may take. It is SIZE_MAX without `maxmemory`, on a replica, and while writes are paused. */
size_t eviction_limit_bytes(const struct store *store);

/* The present overdraft, but at most half of the buffer allowance, which is all that scripts may keep. */
size_t eviction_overdraft_bytes(const struct store *store);

/* Whether the data could grow by this much after all possible evictions. Outside a group it reclaims dead keys. */
bool eviction_can_fit(struct store *store, size_t bytes);

/* The size of the data before a script or a transaction changes it. */
typedef struct data_mark {
    size_t used_bytes, evictable_bytes;
} data_mark;

data_mark eviction_mark(struct store *store);

/* Whether the data, grown by `bytes`, would be at most `overdraft_bytes` over the limit after all possible evictions.
 * What has been added since the mark does not count as evictable. If need be it reclaims dead keys, also in a group,
 * where no command can see them; so the caller must hold no entry. */
bool eviction_could_hold(struct store *store, data_mark mark, size_t bytes, size_t overdraft_bytes);

/* Outside a group: makes room for the data to grow by this much, or evicts nothing and returns false. */
bool eviction_make_room(struct store *store, size_t bytes);

/* A live key that a write will replace, and the memory that this will free. It is zeroed for none. */
typedef struct replaced_key {
    const struct entry *entry;
    size_t bytes;
} replaced_key;

/* As eviction_make_room, for such a write. */
bool eviction_make_room_replacing(struct store *store, size_t bytes, replaced_key replaced);

/* Eviction follows a transaction, so a large value that it wrote could be the first to go, before anyone has read it.
 * The change layer notes such keys, and eviction_after_group spares them if it finds others. */
static inline void eviction_forget_written(eviction *eviction) {
    memset(eviction->written, 0, sizeof eviction->written);
}

static inline void eviction_note_written(eviction *eviction, uint64_t hash) {
    eviction->written[hash % WRITTEN_BITS / 64] |= UINT64_C(1) << hash % 64;
}

void eviction_after_group(struct store *store);

/* Whether the data is over the limit, as it can be after a script or when the limit has been lowered. */
bool eviction_is_behind(const struct store *store);

/* Evicts a few keys if the data is over the limit. Returns whether it should be called again. */
bool eviction_catch_up(struct store *store);
