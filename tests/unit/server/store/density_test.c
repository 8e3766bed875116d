#include "server/store/eviction/usage.h"
#include "server/store/eviction/victim.h"
#include "tests/unit/server/store/fixture.h"

static const char filler[300];

static key_ref find(fixture *fixture, int database, size_t number, unsigned how) {
    return store_find(fixture->store, database, numbered_key(number), how | FIND_TO_WRITE);
}

static key_ref put(fixture *fixture, int database, size_t number, size_t value_bytes) {
    key_ref found = find(fixture, database, number, FIND_USED);
    store_put_string(&found, (slice){filler, value_bytes}, NEVER);
    return found;
}

static size_t number_of(const entry *entry) {
    size_t number = 0;
    slice key = entry_key(entry);
    for (size_t i = 0; i < key.length; i++) number = 10 * number + (size_t)(key.data[i] - '0');
    return number;
}

static void evict(fixture *fixture, size_t count) {
    while (count--) {
        key_ref victim = victim_choose(fixture->store);
        store_delete(&victim, DELETED_BY_EVICTION);
    }
}

static void set_policy(fixture *fixture, eviction_policy policy) {
    fixture->options.policy = policy;
    eviction_restart(fixture->store);
}

/* The policy for one database, with a tick that never wraps. It takes only the layout of the table from the store. */
typedef struct model {
    const keyspace *keyspace;
    int64_t tick, last[NUMBERED_KEYS];
    unsigned level[NUMBERED_KEYS];
    size_t count, insertions, hand, slots;
    uint8_t ghosts[NUMBERED_KEYS];
} model;

static size_t model_visit(model *model, const entry **lowest, double *lowest_rank) {
    const table *table = &model->keyspace->table;
    if (++model->hand >= table->buckets.count) model->hand = 0;
    size_t size = table_bucket_size(table, model->hand);
    for (size_t i = 0; i < size; i++) {
        const entry *entry = table_bucket_item(table, model->hand, i);
        size_t number = number_of(entry);
        model->last[number] = MAX(model->last[number], model->tick - 32768);
        double weight = model->level[number] + 1, age = (double)(model->tick - model->last[number]);
        double rank = weight * weight / ((age + 1) * (double)memory_footprint(entry_size(entry)));
        if (*lowest && rank >= *lowest_rank) continue;
        *lowest = entry;
        *lowest_rank = rank;
    }
    return size;
}

static const entry *model_evict(model *model) {
    const table *table = &model->keyspace->table;
    const entry *lowest = NULL;
    double rank = 0;
    for (size_t seen = 0; seen < 16 && seen < table->count;) seen += model_visit(model, &lowest, &rank);
    if (!lowest) return NULL;
    if (!model->slots || table->count > 2 * model->slots || 2 * table->count < model->slots) {
        model->slots = table->count;
        memset(model->ghosts, 0, sizeof model->ghosts);
    }
    uint64_t hash = hash_of(table->secret, entry_key(lowest));
    model->ghosts[(hash >> 32) % model->slots] = hash >> 24 & 255;
    return lowest;
}

static void model_insert(model *model, size_t number, uint64_t hash) {
    if (++model->count >= model->keyspace->table.count / 64) {
        model->count = 0;
        model->tick++;
    }
    model->last[number] = model->tick;
    model->level[number] = model->slots && model->ghosts[(hash >> 32) % model->slots] == (hash >> 24 & 255) ? 2 : 0;
    if (++model->insertions % 64 == 0) model_visit(model, &(const entry *){NULL}, &(double){0});
}

static void model_use(model *model, size_t number) {
    if (model->last[number] != model->tick && model->level[number] < 3) model->level[number]++;
    model->last[number] = model->tick;
}

START_TEST(evicts_what_a_plain_model_evicts) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = ALLKEYS_DENSITY});
    keyspace *keyspace = fixture->store->keyspaces[0];
    model model = {keyspace};
    static const size_t capacities[] = {500, 5, 2000, 40, 100, 60};
    for (size_t step = 0; model.tick < 70000; step++) {
        fixture->now.ms += 7;
        size_t number = random_below(&random, 1 + random_below(&random, NUMBERED_KEYS));
        key_ref chosen = find(fixture, 0, number, FIND_USED);
        if (chosen.entry) {
            model_use(&model, number);
            if (one_in(&random, 10)) put(fixture, 0, number, random_below(&random, sizeof filler));
            if (one_in(&random, 20)) chosen = find(fixture, 0, number, 0), store_delete(&chosen, DELETED_BY_COMMAND);
            continue;
        }
        while (keyspace->table.count >= capacities[step / 10000 % COUNT_OF(capacities)]) {
            const entry *expected = model_evict(&model);
            key_ref victim = victim_choose(fixture->store);
            EXPECT(victim.entry == expected);
            store_delete(&victim, DELETED_BY_EVICTION);
            keyspace_shrink(keyspace);
            EXPECT(fixture->store->used.bytes == keyspace->total.bytes + memory_footprint(model.slots));
        }
        model_insert(&model, number, put(fixture, 0, number, random_below(&random, sizeof filler)).hash);
    }
    fixture_destroy(fixture);
}
END_TEST

START_TEST(no_age_wraps_in_any_database_while_memory_is_free) {
    enum { IDLE_KEYS = 90 };
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = ALLKEYS_DENSITY});
    for (size_t i = 0; i < IDLE_KEYS; i++) put(fixture, (int)(i % FIXTURE_DATABASES), i, 10);
    fixture->now.ms += 5000;
    for (int ticks = 1; ticks <= 140000; ticks++) {
        key_ref passing = put(fixture, 0, IDLE_KEYS, 10);
        store_delete(&passing, DELETED_BY_COMMAND);
        size_t number = random_below(&random, IDLE_KEYS);
        entry *idle = find(fixture, (int)(number % FIXTURE_DATABASES), number, 0).entry;
        uint16_t age = (uint16_t)(fixture->store->density.clock.tick - usage_mark(fixture->store, idle).last);
        EXPECT(age >= MIN(ticks, 32768) && usage_idle_ms(fixture->store, idle) == 5000);
    }
    fixture_destroy(fixture);
}
END_TEST

enum { KEYS = 3000, HOT_KEYS = 300 };

static size_t count_hot(fixture *fixture) {
    size_t held = 0;
    for (size_t i = 0; i < HOT_KEYS; i++) held += find(fixture, 0, i, 0).entry != NULL;
    return held;
}

/* The hot keys come first, in database 0. They are read ten times while the keys up to `read_until` come. */
static void fill(fixture *fixture, int cold_database, size_t read_until) {
    for (size_t i = 0; i < KEYS; i++) {
        fixture->now.ms += i % 10 == 0;
        put(fixture, i < HOT_KEYS ? 0 : cold_database, i, i % 7 ? 230 : 100);
        if (i >= read_until || (read_until - 1 - i) % 100 || read_until - i > 1000) continue;
        for (size_t hot = 0; hot < HOT_KEYS; hot++) find(fixture, 0, hot, FIND_USED);
    }
}

START_TEST(a_database_of_hot_keys_is_spared_for_another) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = ALLKEYS_DENSITY});
    fill(fixture, 2, KEYS);
    evict(fixture, KEYS * 3 / 4);
    ck_assert_uint_eq(count_hot(fixture), HOT_KEYS);
    fixture_destroy(fixture);
}
END_TEST

static size_t hot_keys_after_change(generator *random, eviction_policy from, eviction_policy to, size_t read_until) {
    fixture *fixture = fixture_create(random, (store_options){.lfu_log_factor = 1, .lfu_decay_minutes = 1});
    set_policy(fixture, from);
    fill(fixture, 0, read_until);
    set_policy(fixture, to);
    evict(fixture, KEYS * 2 / 3);
    size_t held = count_hot(fixture);
    fixture_destroy(fixture);
    return held;
}

/* Chance would keep a third. */
START_TEST(every_change_of_policy_keeps_the_keys_used_last) {
    generator random = SEEDED_GENERATOR;
    static const eviction_policy policies[] = {ALLKEYS_LRU, ALLKEYS_LFU, ALLKEYS_DENSITY};
    for (size_t from = 0; from < COUNT_OF(policies); from++)
        for (size_t to = 0; to < COUNT_OF(policies); to++)
            ck_assert_uint_gt(hot_keys_after_change(&random, policies[from], policies[to], KEYS), HOT_KEYS * 95 / 100);
}
END_TEST

START_TEST(every_policy_hands_lfu_and_density_the_keys_used_most) {
    generator random = SEEDED_GENERATOR;
    ck_assert_uint_gt(hot_keys_after_change(&random, ALLKEYS_LRU, ALLKEYS_LFU, KEYS / 2), HOT_KEYS * 9 / 10);
    ck_assert_uint_gt(hot_keys_after_change(&random, ALLKEYS_LRU, ALLKEYS_DENSITY, KEYS / 2), HOT_KEYS * 9 / 10);
    ck_assert_uint_gt(hot_keys_after_change(&random, ALLKEYS_LFU, ALLKEYS_DENSITY, KEYS / 2), HOT_KEYS * 9 / 10);
    ck_assert_uint_gt(hot_keys_after_change(&random, ALLKEYS_DENSITY, ALLKEYS_LFU, KEYS / 2), HOT_KEYS * 9 / 10);
    ck_assert_uint_lt(hot_keys_after_change(&random, ALLKEYS_DENSITY, ALLKEYS_LRU, KEYS / 2), HOT_KEYS / 3);
}
END_TEST

START_TEST(idle_time_outlasts_changes_of_policy) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = ALLKEYS_LRU});
    fixture->now.ms = 1800000000000;
    entry *entry = put(fixture, 0, 1, 10).entry;
    fixture->now.ms += 90000;
    set_policy(fixture, ALLKEYS_DENSITY);
    usage_mark(fixture->store, entry);
    ck_assert_int_eq(usage_idle_ms(fixture->store, entry), 90000);
    find(fixture, 0, 1, FIND_USED);
    fixture->now.ms += 2000000000;
    set_policy(fixture, ALLKEYS_LRU);
    ck_assert_int_eq(usage_idle_ms(fixture->store, entry), 2000000000);
    fixture_destroy(fixture);
}
END_TEST

/* The ghosts take as much as a hundred of these keys. */
START_TEST(no_write_pays_for_all_the_ghosts) {
    generator random = SEEDED_GENERATOR;
    for (int starts_full = 0; starts_full < 2; starts_full++) {
        fixture *fixture = fixture_create(&random, (store_options){.maxmemory_bytes = 400 * KIB});
        store *store = fixture->store;
        set_policy(fixture, starts_full ? ALLKEYS_LRU : ALLKEYS_DENSITY);
        for (size_t i = 0, last_bytes = 0; i < (size_t)FIXTURE_DATABASES * NUMBERED_KEYS; i++) {
            if (store->counters.evicted && !store->density.is_on) set_policy(fixture, ALLKEYS_DENSITY);
            EXPECT(eviction_make_room(store, 200));
            EXPECT(starts_full || store->used.bytes <= 400 * KIB);
            /* What the last write added, which may be a segment of a table, is all that should have gone. */
            size_t bytes = store->used.bytes - memory_footprint(store->density.ghost_count);
            EXPECT(bytes + KIB > last_bytes);
            last_bytes = bytes;
            put(fixture, (int)(i % FIXTURE_DATABASES), i / FIXTURE_DATABASES, 10);
        }
        ck_assert_uint_gt(store->density.ghost_count, 4000);

        for (int i = 0; i < FIXTURE_DATABASES; i++) store_flush(store, i);
        store_shrink_tables(store);
        ck_assert_uint_eq(store->used.bytes, 0);
        fixture_destroy(fixture);
    }
}
END_TEST

enum { TRACE_KEYS = 1000, CACHED_KEYS = 100, FIRST_LASTING = TRACE_KEYS + 1, FAR_MS = 1000000 };

static void put_lasting_keys(fixture *fixture) {
    for (size_t i = FIRST_LASTING; i < NUMBERED_KEYS; i++) put(fixture, 0, i, 10);
}

/* As a queue does, which is created and emptied again and again. */
static void pass_a_lasting_key(fixture *fixture) {
    key_ref passing = put(fixture, 0, TRACE_KEYS, 10);
    store_delete(&passing, DELETED_BY_COMMAND);
}

/* The key gets its deadline in one of the three ways that commands have. */
static void put_expiring(fixture *fixture, int database, size_t number) {
    key_ref key = number % 3 ? put(fixture, database, number, 10) : find(fixture, database, number, FIND_USED);
    if (number % 3 == 1)
        store_set_deadline(&key, FAR_MS);
    else
        store_put_string(&key, (slice){filler, 10}, FAR_MS);
}

/* Replays a skewed trace through a cache of CACHED_KEYS. */
static size_t count_misses(generator random, eviction_policy policy) {
    fixture *fixture = fixture_create(&random, (store_options){.policy = policy});
    bool has_lasting_keys = policy_is_volatile(policy);
    if (has_lasting_keys) put_lasting_keys(fixture);
    size_t misses = 0;
    for (int i = 0; i < 30000; i++) {
        size_t number = TRACE_KEYS;
        for (int j = 0; j < 3; j++) number = 1 + random_below(&random, number);
        for (int j = 0; has_lasting_keys && j < 3; j++) pass_a_lasting_key(fixture);
        if (find(fixture, 0, --number, FIND_USED).entry) continue;
        if (++misses > CACHED_KEYS) evict(fixture, 1);
        put_expiring(fixture, 0, number);
    }
    evict(fixture, CACHED_KEYS);
    EXPECT(!victim_choose(fixture->store).entry);
    ck_assert_uint_eq(store_total_key_count(fixture->store), has_lasting_keys ? NUMBERED_KEYS - FIRST_LASTING : 0);
    fixture_destroy(fixture);
    return misses;
}

START_TEST(keys_without_a_deadline_cost_the_others_no_hits) {
    generator random = SEEDED_GENERATOR;
    size_t alone = count_misses(random, ALLKEYS_DENSITY);
    ck_assert_uint_lt(count_misses(random, VOLATILE_DENSITY), alone * 101 / 100);
    ck_assert_uint_gt(count_misses(random, VOLATILE_LRU), alone * 110 / 100);
}
END_TEST

START_TEST(no_age_wraps_among_many_keys_without_a_deadline) {
    enum { IDLE_KEYS = 9 };
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = VOLATILE_DENSITY});
    put_lasting_keys(fixture);
    for (size_t i = 0; i < IDLE_KEYS; i++) put_expiring(fixture, (int)(i % FIXTURE_DATABASES), i);
    for (int ticks = 1; ticks <= 70000; ticks++) {
        put_expiring(fixture, 0, IDLE_KEYS);
        key_ref passing = find(fixture, 0, IDLE_KEYS, 0);
        store_delete(&passing, DELETED_BY_COMMAND);
        size_t number = random_below(&random, IDLE_KEYS);
        entry *idle = find(fixture, (int)(number % FIXTURE_DATABASES), number, 0).entry;
        EXPECT((uint16_t)(fixture->store->density.clock.tick - usage_mark(fixture->store, idle).last) >=
               MIN(ticks, 32768));
    }
    fixture_destroy(fixture);
}
END_TEST

/* The keys without a deadline are all older, so a sample of them would give the others one and the same tick. */
START_TEST(volatile_density_takes_over_the_order_of_use) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = VOLATILE_LRU});
    put_lasting_keys(fixture);
    for (size_t i = 0; i < CACHED_KEYS; i++) {
        fixture->now.ms += 10;
        put_expiring(fixture, 0, i);
    }
    set_policy(fixture, VOLATILE_DENSITY);
    uint16_t oldest = usage_mark(fixture->store, find(fixture, 0, 0, 0).entry).last;
    ck_assert_uint_gt((uint16_t)(fixture->store->density.clock.tick - oldest), TICKS_PER_TURNOVER / 2);
    fixture_destroy(fixture);
}
END_TEST

SEEDED_SUITE("store/density", 2, evicts_what_a_plain_model_evicts, no_age_wraps_in_any_database_while_memory_is_free,
             a_database_of_hot_keys_is_spared_for_another, every_change_of_policy_keeps_the_keys_used_last,
             every_policy_hands_lfu_and_density_the_keys_used_most, idle_time_outlasts_changes_of_policy,
             no_write_pays_for_all_the_ghosts, keys_without_a_deadline_cost_the_others_no_hits,
             no_age_wraps_among_many_keys_without_a_deadline, volatile_density_takes_over_the_order_of_use)
