#include "server/store/eviction/eviction.h"

#include "server/store/change.h"
#include "server/store/eviction/victim.h"

enum { CATCH_UP_KEYS = 32, SPARING_TRIES = 16 };

const char *const eviction_policy_names[] = {
    [NO_EVICTION] = "noeviction",
    [ALLKEYS_LRU] = "allkeys-lru",
    [ALLKEYS_LFU] = "allkeys-lfu",
    [ALLKEYS_RANDOM] = "allkeys-random",
    [ALLKEYS_DENSITY] = "allkeys-density",
    [VOLATILE_LRU] = "volatile-lru",
    [VOLATILE_LFU] = "volatile-lfu",
    [VOLATILE_RANDOM] = "volatile-random",
    [VOLATILE_TTL] = "volatile-ttl",
    [ALLKEYS_LRM] = "allkeys-lrm",
    [VOLATILE_LRM] = "volatile-lrm",
    [VOLATILE_DENSITY] = "volatile-density",
    NULL,
};

size_t eviction_limit_bytes(const store *store) {
    int64_t maxmemory_bytes = store->host.options->maxmemory_bytes;
    if (!maxmemory_bytes || store_is_replica(store) || store->is_paused || store->is_replaying) return SIZE_MAX;
    return (size_t)maxmemory_bytes - MIN((size_t)maxmemory_bytes, store->density.reserved_bytes);
}

void eviction_restart(store *store) {
    density_restart(store);
    store->eviction.ceiling_bytes = store->used.bytes;
    store->eviction.candidate_count = 0;
    store->eviction.maxmemory_bytes = store->host.options->maxmemory_bytes;
    store->eviction.policy = store->host.options->policy;
}

void eviction_reconsider(store *store) {
    eviction before = store->eviction;
    eviction_restart(store);
    bool is_lowered = !before.maxmemory_bytes || store->eviction.maxmemory_bytes < before.maxmemory_bytes;
    if (!is_lowered && store->eviction.policy == before.policy) store->eviction.ceiling_bytes = before.ceiling_bytes;
}

/* What writes have to keep the data within. */
static size_t bound_bytes(const store *store) {
    return MAX(eviction_limit_bytes(store), store->eviction.ceiling_bytes);
}

/* Not inside a group, because a rollback may bring back what the group has freed. */
static void lower_ceiling(store *store) {
    if (!store->journal.group_depth)
        store->eviction.ceiling_bytes = MIN(store->eviction.ceiling_bytes, store->used.bytes);
}

size_t eviction_overdraft_bytes(const store *store) {
    size_t over_bytes = store->used.bytes - MIN(store->used.bytes, bound_bytes(store));
    return MIN(over_bytes, store->host.account->allowance_bytes / 2);
}

static size_t evictable_bytes(const store *store) {
    eviction_policy policy = store->host.options->policy;
    size_t bytes = 0;
    for (int i = 0; policy != NO_EVICTION && i < store->occupancy.count; i++) {
        const keyspace *keyspace = store_occupied(store, i);
        bytes += keyspace->expiring.bytes + (policy_is_volatile(policy) ? 0 : keyspace->lasting.bytes);
    }
    return bytes;
}

/* Whether the data could grow by `bytes` once it has shrunk by `freed_bytes`. */
static bool has_room(const store *store, size_t bytes, size_t freed_bytes) {
    return store->used.bytes - freed_bytes + bytes <= bound_bytes(store);
}

static bool reclaim_one_bucket(store *store) {
    return expiry_next_ms(store) <= store->now->ms && expiry_reclaim(store, 1);
}

data_mark eviction_mark(store *store) {
    lower_ceiling(store);
    return (data_mark){store->used.bytes, evictable_bytes(store)};
}

bool eviction_could_hold(store *store, data_mark mark, size_t bytes, size_t overdraft_bytes) {
    do {
        size_t wanted_bytes = store->used.bytes + bytes, bound = bound_bytes(store);
        if (wanted_bytes <= bound) return true;
        size_t evictable = evictable_bytes(store);
        if (wanted_bytes - bound <= overdraft_bytes + MIN(evictable, mark.evictable_bytes)) return true;
    } while (reclaim_one_bucket(store));
    return false;
}

static bool evict(key_ref *victim) {
    if (!victim->entry) return false;
    store_delete(victim, DELETED_BY_EVICTION);
    victim->store->counters.evicted++;
    /* Without this, the empty buckets of a shrinking table would get more keys evicted. */
    keyspace_shrink(victim->keyspace);
    return true;
}

/* Clears `replaced` if that key is the victim. */
static bool evict_one(store *store, replaced_key *replaced) {
    key_ref victim = victim_choose(store);
    if (victim.entry == replaced->entry) *replaced = (replaced_key){0};
    return evict(&victim);
}

static bool can_fit(store *store, size_t bytes, replaced_key replaced) {
    if (eviction_limit_bytes(store) == SIZE_MAX) return true;
    if (bytes > eviction_limit_bytes(store)) return false;
    lower_ceiling(store);
    do {
        if (has_room(store, bytes, replaced.bytes)) return true;
    } while (!store->journal.group_depth && reclaim_one_bucket(store));
    bool is_evictable = replaced.entry && policy_may_evict(store->host.options->policy, replaced.entry);
    return has_room(store, bytes, evictable_bytes(store) + (is_evictable ? 0 : replaced.bytes));
}

bool eviction_can_fit(store *store, size_t bytes) { return can_fit(store, bytes, (replaced_key){0}); }

bool eviction_make_room_replacing(store *store, size_t bytes, replaced_key replaced) {
    if (!can_fit(store, bytes, replaced)) return false;
    store->eviction.undone_bytes = 0;
    while (!has_room(store, bytes, replaced.bytes) && evict_one(store, &replaced)) continue;
    return true;
}

bool eviction_make_room(store *store, size_t bytes) {
    return eviction_make_room_replacing(store, bytes, (replaced_key){0});
}

static bool was_written(const eviction *eviction, const key_ref *victim) {
    return victim->entry && entry_large(victim->entry) &&
           eviction->written[victim->hash % WRITTEN_BITS / 64] >> victim->hash % 64 & 1;
}

void eviction_after_group(store *store) {
    store->eviction.undone_bytes = 0;
    while (!has_room(store, 0, 0)) {
        if (reclaim_one_bucket(store)) continue;
        key_ref victim = victim_choose(store);
        for (int i = 0; i < SPARING_TRIES && was_written(&store->eviction, &victim); i++) victim = victim_choose(store);
        if (!evict(&victim)) return;
    }
}

bool eviction_is_behind(const store *store) {
    size_t excused_bytes = MIN(store->eviction.undone_bytes, eviction_overdraft_bytes(store));
    return store->used.bytes - excused_bytes > eviction_limit_bytes(store);
}

bool eviction_catch_up(store *store) {
    for (int i = 0; i < CATCH_UP_KEYS; i++)
        if (!eviction_is_behind(store) || !(reclaim_one_bucket(store) || evict_one(store, &(replaced_key){0})))
            return false;
    return true;
}
