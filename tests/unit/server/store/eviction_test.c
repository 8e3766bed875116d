#include "server/store/eviction/victim.h"
#include "tests/unit/server/store/fixture.h"

enum { KEYS = 200, ABSENT = 0 };

static const char filler[2 * LARGE_VALUE];

static key_ref find(fixture *fixture, size_t number, unsigned how) {
    return store_find(fixture->store, (int)(number % FIXTURE_DATABASES), numbered_key(number), how);
}

static void expect_victim(fixture *fixture, int64_t *ranks) {
    size_t lowest = KEYS;
    for (size_t i = 0; i < KEYS; i++)
        if (ranks[i] != ABSENT && (lowest == KEYS || ranks[i] < ranks[lowest])) lowest = i;
    key_ref victim = victim_choose(fixture->store);
    EXPECT((victim.entry == NULL) == (lowest == KEYS));
    if (!victim.entry) return;
    EXPECT_SLICE(victim.key, numbered_key(lowest));
    store_delete(&victim, DELETED_BY_EVICTION);
    ranks[lowest] = ABSENT;
}

START_TEST(exact_lru_evicts_the_least_recently_used_of_all_databases) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = ALLKEYS_LRU, .exact_lru = true});
    int64_t used_at[KEYS] = {ABSENT};
    for (int64_t step = 1; step < 10000; step++) {
        size_t number = random_below(&random, KEYS), other = random_below(&random, KEYS);
        bool is_use = !one_in(&random, 4);
        key_ref chosen = find(fixture, number, FIND_TO_WRITE | (is_use ? FIND_USED : 0));
        if (is_use || !chosen.entry) used_at[number] = step;

        /* Each of these moves the entry, which must keep its place in the order. */
        slice value = {filler, random_below(&random, one_in(&random, 10) ? sizeof filler : 40)};
        if (!chosen.entry || one_in(&random, 4)) store_put_string(&chosen, value, NEVER);
        if (one_in(&random, 4)) store_splice_string(&chosen, 20, value);
        if (one_in(&random, 4)) store_set_deadline(&chosen, one_in(&random, 2) ? NEVER : 5000);
        if (other != number && one_in(&random, 10)) {
            key_ref to = find(fixture, other, FIND_TO_WRITE);
            store_rename(&chosen, &to);
            used_at[number] = ABSENT;
            used_at[other] = step;
        }
        if (one_in(&random, 4)) expect_victim(fixture, used_at);
    }
    fixture_destroy(fixture);
}
END_TEST

START_TEST(volatile_ttl_evicts_the_earliest_deadline) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = VOLATILE_TTL});
    int64_t deadlines_ms[KEYS] = {ABSENT};
    for (int step = 0; step < 5000; step++) {
        size_t number = random_below(&random, KEYS);
        int64_t deadline_ms = one_in(&random, 4) ? NEVER : 5000 + (int64_t)(random_next(&random) >> 16);
        key_ref chosen = find(fixture, number, FIND_TO_WRITE);
        store_put_string(&chosen, SLICE("value"), deadline_ms);
        deadlines_ms[number] = deadline_ms == NEVER ? ABSENT : deadline_ms;
        if (one_in(&random, 3)) expect_victim(fixture, deadlines_ms);
    }
    fixture_destroy(fixture);
}
END_TEST

START_TEST(replaced_key_that_is_evicted_first_frees_its_room_only_once) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){.policy = VOLATILE_TTL, .maxmemory_bytes = 20 * KIB});
    for (size_t i = 0; fixture->store->used.bytes < 19 * KIB; i++) {
        key_ref added = find(fixture, i, FIND_TO_WRITE);
        store_put_string(&added, (slice){filler, 200}, 5000 + (int64_t)i * 1000);
    }
    for (size_t bytes = 2 * KIB, next = 0; bytes < 10 * KIB; bytes += KIB) {
        while (!find(fixture, next, 0).entry) next++;
        key_ref first = find(fixture, next, 0);
        replaced_key replaced = {first.entry, keyspace_entry_bytes(first.keyspace, first.entry)};
        ck_assert(eviction_make_room_replacing(fixture->store, bytes, replaced));
        ck_assert_ptr_null(find(fixture, next, 0).entry);
        ck_assert_uint_le(fixture->store->used.bytes + bytes, 20 * KIB);
    }
    fixture_destroy(fixture);
}
END_TEST

START_TEST(each_policy_makes_room_from_its_own_keys_or_evicts_nothing) {
    generator random = SEEDED_GENERATOR;
    for (eviction_policy policy = ALLKEYS_LRU; policy <= VOLATILE_TTL; policy++) {
        fixture *fixture = fixture_create(&random, (store_options){.policy = policy, .maxmemory_bytes = 100 * KIB});
        for (size_t i = 0; i < NUMBERED_KEYS; i++) {
            EXPECT(eviction_make_room(fixture->store, 400));
            EXPECT(fixture->store->used.bytes + 400 <= 100 * KIB);
            key_ref added = find(fixture, i, FIND_TO_WRITE);
            store_put_string(&added, (slice){filler, 200}, i < KEYS ? NEVER : 5000);
        }
        uint64_t evicted = fixture->store->counters.evicted;
        ck_assert(!eviction_make_room(fixture->store, policy_is_volatile(policy) ? 70 * KIB : 101 * KIB));
        ck_assert_uint_eq(fixture->store->counters.evicted, evicted);
        for (size_t i = 0; policy_is_volatile(policy) && i < KEYS; i++) EXPECT(find(fixture, i, 0).entry);
        fixture_destroy(fixture);
    }
}
END_TEST

SEEDED_SUITE("store/eviction", 2, exact_lru_evicts_the_least_recently_used_of_all_databases,
             volatile_ttl_evicts_the_earliest_deadline, replaced_key_that_is_evicted_first_frees_its_room_only_once,
             each_policy_makes_room_from_its_own_keys_or_evicts_nothing)
