/* The table of keys, and what each real event means to the simulated caches. */
#include "server/insight/miniature_cache.h"

#include "server/store/eviction/usage.h"

enum {
    FIRST_SLOTS = 128,
    GROWTH_FACTOR = 8,
    REFILL_STEPS = 2000 / MINIATURE_STEP_MS, /* a write this soon after a real miss is taken to be caused by it */
    EVENT_WORK = 10,
    LARGEST_KEY_PARTS = 16,
    DATABASE_MASK = (1 << 10) - 1,
    MOST_REPEATED_MISSES = (1 << 5) - 1,
};

#define NO_SLOT SIZE_MAX

const uint8_t miniature_quarters[MINIATURE_SIZES] = {1, 2, 3, 4, 6, 8, 12, 16};

_Static_assert(MINIATURE_SLOTS *(sizeof(miniature_key) + sizeof(uint32_t) + MINIATURE_SIZES) + sizeof(miniature) <=
                   (size_t)2000000 / 100 * SHARE_MISSES,
               "the table and the ghosts fit the smallest budget");

static size_t present_bytes(const miniature *miniature) {
    const store *store = miniature->host->store;
    size_t limit_bytes = (size_t)store->host.options->maxmemory_bytes;
    return limit_bytes ? limit_bytes : store->used.bytes;
}

size_t miniature_full_bytes(const miniature *miniature, int size) {
    return (size_t)MIN((unsigned __int128)present_bytes(miniature) * miniature_quarters[size] / 4, INT64_MAX);
}

/* One large key could flush a small cache, where it would displace little of the real one. So above a part of the
 * cache, it shrinks as the cache has, by `scale`. */
static uint32_t scaled_bytes(const miniature *miniature, size_t bytes, double scale) {
    double part_bytes = (double)present_bytes(miniature) * miniature_share(miniature) / LARGEST_KEY_PARTS;
    double scaled = MIN((double)bytes, MAX((double)bytes * scale, part_bytes));
    return (uint32_t)MAX(MIN(scaled, (double)UINT32_MAX), 1);
}

/* The table. */

static size_t key_limit(const miniature *miniature) { return miniature->slot_count / 8 * 7; }

static uint32_t position_of(const key_event *event) { return (uint32_t)(event->rank >> 32); }

static uint32_t id_of(const key_event *event) {
    uint32_t id = (uint32_t)event->hash + (uint32_t)event->database * 0x9e3779b9U;
    return id ? id : 1;
}

static size_t find(const miniature *miniature, const key_event *event) {
    if (!miniature->key_count) return NO_SLOT;
    uint32_t id = id_of(event);
    for (size_t last = miniature->slot_count - 1, slot = id & last; miniature->ids[slot]; slot = (slot + 1) & last)
        if (miniature->ids[slot] == id && miniature->keys[slot].position == position_of(event)) return slot;
    return NO_SLOT;
}

static size_t place(miniature *miniature, uint32_t id, const miniature_key *key) {
    size_t last = miniature->slot_count - 1, slot = id & last;
    while (miniature->ids[slot]) slot = (slot + 1) & last;
    miniature->ids[slot] = id;
    memmove(&miniature->keys[slot], key, sizeof *key);
    return slot;
}

static void recount(miniature *miniature) {
    for (int size = 0; size < MINIATURE_SIZES; size++) miniature_cache_clear(&miniature->caches[size]);
    miniature->key_count = 0;
    for (size_t slot = 0; slot < miniature->slot_count; slot++) {
        if (!miniature->ids[slot]) continue;
        miniature->key_count++;
        for (int size = 0; size < MINIATURE_SIZES; size++)
            if (cache_set_has(miniature->keys[slot].held, size)) miniature_cache_add(miniature, size, slot);
    }
    miniature->work += miniature->key_count * MINIATURE_SIZES;
}

/* Keeps the keys inside the bound, except those that no cache holds and that have been unused for `idle_uses`. It
 * starts after an empty slot, so that each key can move only into slots that it has already passed. */
static void prune(miniature *miniature, uint64_t idle_uses) {
    if (!miniature->slot_count) return;
    size_t start = 0;
    while (miniature->ids[start]) start++;
    for (size_t i = 1; i < miniature->slot_count; i++) {
        size_t slot = (start + i) & (miniature->slot_count - 1);
        uint32_t id = miniature->ids[slot];
        const miniature_key *key = &miniature->keys[slot];
        miniature->ids[slot] = 0;
        if (id && key->position < miniature->bound &&
            (key->held || (uint32_t)(miniature->uses - key->used) < idle_uses))
            place(miniature, id, key);
    }
    recount(miniature);
}

static void free_table(meter *meter, uint32_t *ids, miniature_key *keys, size_t slot_count) {
    memory_free(meter, ids, slot_count * sizeof *ids);
    memory_free(meter, keys, slot_count * sizeof *keys);
}

static void grow(miniature *miniature) {
    meter *meter = &miniature->host->memory;
    uint32_t *ids = miniature->ids;
    miniature_key *keys = miniature->keys;
    size_t old_count = miniature->slot_count;
    miniature->slot_count = old_count ? old_count * GROWTH_FACTOR : FIRST_SLOTS;
    miniature->ids = memory_allocate_zeroed(meter, miniature->slot_count * sizeof *ids);
    miniature->keys = memory_allocate(meter, miniature->slot_count * sizeof *keys);
    for (size_t slot = 0; slot < old_count; slot++)
        if (ids[slot]) place(miniature, ids[slot], &keys[slot]);
    free_table(meter, ids, keys, old_count);
    recount(miniature);
}

void miniature_set_bound(miniature *miniature, uint64_t bound) {
    uint64_t old_bound = miniature->bound;
    miniature->bound = MIN(MAX(bound, 1), WHOLE_BOUND);
    store *store = miniature->host->store;
    if (!store_is_replica(store))
        store->sample.threshold = miniature->bound == WHOLE_BOUND ? UINT64_MAX : miniature->bound << 32;
    if (miniature->bound >= old_bound) return;
    for (size_t slot = 0; slot < miniature->slot_count; slot++) {
        miniature_key *key = &miniature->keys[slot];
        if (miniature->ids[slot]) key->bytes = scaled_bytes(miniature, key->bytes, (double)bound / (double)old_bound);
    }
    prune(miniature, UINT64_MAX);
}

/* Returns the caches that hold the key alive. */
static cache_set drop_dead(miniature *miniature, size_t slot, uint32_t now) {
    const miniature_key *key = &miniature->keys[slot];
    for (int size = 0; size < MINIATURE_SIZES; size++)
        if (key->deadlines[size] <= now && cache_set_has(key->held, size))
            miniature_cache_remove(miniature, size, slot);
    return key->held;
}

/* Forgetting a key that no cache holds loses only that it was once written. The longer unused half of them goes. */
static void free_slots(miniature *miniature) {
    uint64_t unheld = 0, idle_uses = 0;
    uint32_t now = miniature_now(miniature);
    for (size_t slot = 0; slot < miniature->slot_count; slot++) {
        if (!miniature->ids[slot] || drop_dead(miniature, slot, now)) continue;
        unheld++;
        idle_uses += (uint32_t)(miniature->uses - miniature->keys[slot].used);
    }
    if (unheld > miniature->key_count / 4)
        prune(miniature, idle_uses / unheld);
    else
        miniature_set_bound(miniature, miniature->bound * 7 / 8);
}

/* NO_SLOT if making room has left the key outside the sample. */
static size_t add(miniature *miniature, const key_event *event) {
    if (miniature->key_count >= key_limit(miniature))
        (miniature->slot_count < MINIATURE_SLOTS ? grow : free_slots)(miniature);
    if (position_of(event) >= miniature->bound || miniature->key_count >= key_limit(miniature)) return NO_SLOT;
    miniature->key_count++;
    return place(miniature, id_of(event),
                 &(miniature_key){position_of(event), .database = event->database & DATABASE_MASK});
}

bool miniature_is_roomy(const miniature *miniature) {
    return miniature->caches[MINIATURE_SIZES - 1].count < MINIATURE_SLOTS / 2;
}

void miniature_init(miniature *miniature, insight_host *host) {
    *miniature = (struct miniature){host, host->store->host.options->policy, .began_ms = host->store->now->ms};
    miniature_set_bound(miniature, WHOLE_BOUND);
}

void miniature_free(miniature *miniature) {
    free_table(&miniature->host->memory, miniature->ids, miniature->keys, miniature->slot_count);
    for (int size = 0; size < MINIATURE_SIZES; size++) miniature_cache_free(miniature, size);
}

void miniature_reconsider(miniature *miniature) {
    eviction_policy policy = miniature->host->store->host.options->policy;
    bool is_new = policy != miniature->policy;
    miniature->policy = policy;
    recount(miniature);
    for (int size = 0; size < MINIATURE_SIZES; size++) {
        if (is_new) miniature_cache_free(miniature, size);
        for (size_t slot = 0; is_new && slot < miniature->slot_count; slot++)
            if (miniature->ids[slot]) miniature_cache_begin_usage(miniature, size, slot);
        miniature_cache_trim(miniature, size);
    }
}

/* Events. */

/* Without `lru-exact`, the store cannot tell uses in one step of time apart. That shows in a small, busy cache. */
static uint32_t number_use(miniature *miniature) {
    const store *store = miniature->host->store;
    if (store->host.options->exact_lru) return (uint32_t)++miniature->uses;
    miniature->uses = MAX(miniature->uses, (uint64_t)store->now->ms / USAGE_STEP_MS);
    return (uint32_t)miniature->uses;
}

static uint32_t ttl_steps_of(uint32_t deadline_step, uint32_t now) {
    return deadline_step == NO_STEP ? NO_STEP : deadline_step - MIN(deadline_step, now);
}

static void store_in(miniature *miniature, cache_set caches, size_t slot, uint32_t deadline_step) {
    for (int size = 0; caches >> size; size++)
        if (cache_set_has(caches, size)) miniature_cache_store(miniature, size, slot, deadline_step);
}

/* For a real hit on a key that was loaded, or written before it came into the sample. Returns the caches that are taken
 * to have missed: a smaller one would have held it with a chance of its share of the data. */
static cache_set adopt(miniature *miniature, const key_event *event, double excess_misses[static MINIATURE_SIZES]) {
    miniature_write(miniature, event, excess_misses);
    size_t drawn_bytes = random_below(&miniature->generator, miniature->host->store->used.bytes);
    cache_set missed = 0;
    for (int size = 0; miniature_quarters[size] < 4; size++)
        if (miniature_full_bytes(miniature, size) < drawn_bytes) missed |= 1U << size;
    return missed;
}

static void await_refill(miniature_key *key, cache_set missed, uint32_t count, uint32_t now) {
    bool is_repeated = key->awaits_refill && now - key->lacked_step <= REFILL_STEPS;
    uint64_t repeated = is_repeated ? (uint64_t)key->repeated_misses + count : count - 1;
    key->repeated_misses = MIN(repeated, (uint64_t)MOST_REPEATED_MISSES);
    key->awaits_refill = true;
    if (is_repeated) return;
    key->lacked = missed;
    key->lacked_step = now;
}

/* A simulated miss stores the key at once. The reads that came before the real refill would have missed too. */
static void count_repeated_misses(const miniature *miniature, const miniature_key *key,
                                  double excess_misses[static MINIATURE_SIZES]) {
    for (int size = 0; size < MINIATURE_SIZES; size++)
        if (cache_set_has(key->lacked & key->held, size))
            excess_misses[size] += key->repeated_misses / miniature_share(miniature);
}

void miniature_read(miniature *miniature, const key_event *event, double excess_misses[static MINIATURE_SIZES]) {
    if (position_of(event) >= miniature->bound) return;
    miniature->work += EVENT_WORK;
    bool is_miss = event->kind == SAMPLED_MISS;
    size_t slot = find(miniature, event);
    cache_set missed = 0, always_missed = 0; /* in the first of the reads, and in the others too */
    if (slot == NO_SLOT) {
        if (is_miss || !event->entry) return;
        missed = adopt(miniature, event, excess_misses);
    } else if (is_miss && event->entry) {
        /* A replica's report has come after the write that the miss caused. */
        missed = always_missed = miniature->keys[slot].lacked;
    } else if (!is_miss && !event->entry && !drop_dead(miniature, slot, miniature_now(miniature))) {
        /* A replica's report has come after the key was deleted or expired, and must not bring it back. After a mere
         * eviction the larger caches still hold it, and the hit counts as any other. */
        return;
    } else {
        miniature_key *key = &miniature->keys[slot];
        uint32_t now = miniature_now(miniature);
        missed = (cache_set)~drop_dead(miniature, slot, now);
        key->used = number_use(miniature);
        miniature_cache_use(miniature, key->held, key, false);
        store_in(miniature, missed, slot, (uint32_t)MIN((uint64_t)now + key->ttl_steps, NO_STEP));
        always_missed = (cache_set)~key->held;
        if (is_miss) await_refill(key, missed, event->count, now);
    }
    if (!missed && !is_miss) return;
    double weight = 1 / miniature_share(miniature), real = is_miss ? event->count : 0;
    for (int size = 0; size < MINIATURE_SIZES; size++) {
        double simulated = cache_set_has(always_missed, size) ? event->count : cache_set_has(missed, size);
        excess_misses[size] += (simulated - real) * weight;
    }
}

/* A write such as INCR leaves the deadline as it is, and must not shorten the TTL with which a miss stores the key. */
static bool keeps_deadline(const miniature_key *key, uint32_t deadline_step) {
    for (int size = 0; size < MINIATURE_SIZES; size++)
        if (cache_set_has(key->held, size) && key->deadlines[size] == deadline_step) return deadline_step != NO_STEP;
    return false;
}

/* A refill would not have happened in the caches that hit, so there it is no use and starts no new TTL. In the others,
 * the simulated miss has already stored the key. */
void miniature_write(miniature *miniature, const key_event *event, double excess_misses[static MINIATURE_SIZES]) {
    if (position_of(event) >= miniature->bound) return;
    miniature->work += (uint64_t)2 * EVENT_WORK;
    size_t slot = find(miniature, event);
    if (slot == NO_SLOT) slot = add(miniature, event);
    if (slot == NO_SLOT) return;

    miniature_key *key = &miniature->keys[slot];
    uint32_t now = miniature_now(miniature), deadline_step = miniature_step_at(miniature, event->deadline_ms);
    cache_set held = drop_dead(miniature, slot, now), lacking = (cache_set)~held;
    bool is_refill = key->awaits_refill && now - key->lacked_step <= REFILL_STEPS;
    if (is_refill && key->repeated_misses) count_repeated_misses(miniature, key, excess_misses);
    cache_set renewed = is_refill ? key->lacked : ALL_CACHES;
    if (keeps_deadline(key, deadline_step))
        renewed = 0;
    else
        key->ttl_steps = ttl_steps_of(deadline_step, now);
    /* One refill may be several writes, such as SET and EXPIRE, and the first of them tells. */
    if (lacking || is_refill || now - key->lacked_step > 1) {
        key->lacked = lacking;
        key->lacked_step = now;
    }
    key->awaits_refill = false;
    key->used = number_use(miniature);
    if (!is_refill) miniature_cache_use(miniature, held, key, true);

    uint32_t old_bytes = key->bytes, bytes = scaled_bytes(miniature, event->entry_bytes, miniature_share(miniature));
    for (int size = 0; size < MINIATURE_SIZES; size++)
        if (cache_set_has(held, size)) miniature_cache_remove(miniature, size, slot);
    key->bytes = bytes;
    for (int size = 0; size < MINIATURE_SIZES; size++) {
        if (!cache_set_has(held, size)) continue;
        if (cache_set_has(renewed, size) || (deadline_step == NO_STEP) != (key->deadlines[size] == NO_STEP))
            key->deadlines[size] = deadline_step;
        miniature_cache_add(miniature, size, slot);
        if (bytes > old_bytes) miniature_cache_trim(miniature, size);
    }
    store_in(miniature, lacking, slot, deadline_step);
}

void miniature_delete(miniature *miniature, const key_event *event) {
    miniature->work += EVENT_WORK;
    size_t slot = find(miniature, event);
    if (slot == NO_SLOT) return;
    drop_dead(miniature, slot, NO_STEP);
    miniature->keys[slot].awaits_refill = false;
}

void miniature_flush(miniature *miniature, int database) {
    for (size_t slot = 0; slot < miniature->slot_count; slot++)
        if (miniature->ids[slot] && miniature->keys[slot].database == (database & DATABASE_MASK))
            drop_dead(miniature, slot, NO_STEP);
}
