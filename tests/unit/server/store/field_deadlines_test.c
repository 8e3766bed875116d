/* The deadlines of a hash's fields against a plain array, while the hash grows and shrinks and time passes. */
#include "server/store/types/field_deadlines.h"

#include "server/store/expiry.h"
#include "tests/unit/server/store/fixture.h"

enum { FIELDS = 1500, STEPS = 12000, ABSENT = 0 };

typedef struct trial {
    generator random;
    fixture *fixture;
    size_t name_count;
    int64_t deadlines_ms[FIELDS];
} trial;

static key_ref locate(const trial *trial) { return store_locate(trial->fixture->store, 0, SLICE("hash")); }

static void change_field(trial *trial, bool all_expire) {
    generator *random = &trial->random;
    size_t number = random_below(random, trial->name_count);
    int64_t *held_ms = &trial->deadlines_ms[number];
    int64_t new_ms = trial->fixture->now.ms + 1 + (int64_t)random_below(random, one_in(random, 2) ? 5 : 300);
    if (!all_expire && one_in(random, 3)) new_ms = NEVER;
    key_ref key = locate(trial);
    if (one_in(random, 8)) {
        EXPECT(store_remove_member(&key, numbered_key(number)) == (*held_ms != ABSENT));
        new_ms = ABSENT;
    } else if (*held_ms != ABSENT && one_in(random, 2)) {
        store_set_field_deadline(&key, numbered_key(number), *held_ms, new_ms);
    } else {
        store_put_member(&key, TYPE_HASH, &(member){numbered_key(number), numbered_key(number), 0, new_ms});
    }
    *held_ms = new_ms;
}

static void check(trial *trial) {
    int64_t now_ms = trial->fixture->now.ms, earliest_ms = NEVER, next_ms = NEVER;
    const entry *hash = locate(trial).entry;
    size_t held = 0, live = 0;
    for (size_t i = 0; i < trial->name_count; i++) {
        int64_t deadline_ms = trial->deadlines_ms[i];
        if (deadline_ms == ABSENT) continue;
        held++;
        live += deadline_ms > now_ms;
        earliest_ms = MIN(earliest_ms, deadline_ms);
        if (deadline_ms > now_ms) next_ms = MIN(next_ms, deadline_ms);
    }
    EXPECT(collection_count(hash) == held);
    EXPECT(trial->fixture->store->keyspaces[0]->expiring_hash_count == (earliest_ms != NEVER));
    if (!held) return;
    EXPECT(entry_is_dead(hash, now_ms) == !live);
    EXPECT(collection_live_count(hash, now_ms) == live);
    EXPECT(earliest_field_deadline_ms(hash) == earliest_ms && expiry_next_ms(trial->fixture->store) <= earliest_ms);
    EXPECT(next_field_deadline_ms(hash, now_ms) == next_ms);

    member found;
    size_t number = random_below(&trial->random, trial->name_count);
    EXPECT(collection_find_live(hash, numbered_key(number), now_ms, &found) == (trial->deadlines_ms[number] > now_ms));
    if (!live) return;
    live_draw draw = live_draw_start(hash, now_ms, one_in(&trial->random, 2) ? 1 : 1000, NULL);
    live_draw_next(&draw, &trial->random, &found);
    EXPECT(found.deadline_ms > now_ms && slice_equals(found.name, found.value));
    live_draw_free(&draw);
}

static void reclaim(trial *trial) {
    store *store = trial->fixture->store;
    uint64_t expected = store->counters.expired_fields;
    while (expiry_reclaim(store, 3)) continue;
    for (int64_t *each = trial->deadlines_ms; each < trial->deadlines_ms + FIELDS; each++) {
        if (*each == ABSENT || *each > store->now->ms) continue;
        *each = ABSENT;
        expected++;
    }
    EXPECT(store->counters.expired_fields == expected);
}

START_TEST(dead_fields_are_hidden_until_they_are_reclaimed) {
    trial trial = {SEEDED_GENERATOR, .name_count = _i % 3 == 0 ? 12 : _i % 3 == 1 ? 200 : FIELDS};
    generator *random = &trial.random;
    trial.fixture = fixture_create(random, (store_options){0});
    moment *now = &trial.fixture->now;
    for (int step = 0; step < STEPS; step++) {
        change_field(&trial, _i % 2);
        if (one_in(random, 30)) now->ms += one_in(random, 100) ? 400 : 1;
        if (one_in(random, 1000)) now->ms -= 3; /* as on a replica that takes another primary's clock */
        now->us = 1000 * now->ms;
        if (one_in(random, 2000)) reclaim(&trial);
        store_commit(trial.fixture->store);
        if (one_in(random, 1 + trial.name_count / 100)) check(&trial);
    }
    fixture_destroy(trial.fixture);
}
END_TEST

SEEDED_SUITE("store/field_deadlines", 6, dead_fields_are_hidden_until_they_are_reclaimed)
