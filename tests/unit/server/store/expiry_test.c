#include "tests/unit/server/store/fixture.h"

enum { ABSENT = 0 };

static void change_a_key(fixture *fixture, generator *random, int64_t *deadlines_ms) {
    size_t number = random_below(random, NUMBERED_KEYS);
    key_ref chosen = store_locate(fixture->store, (int)(number % FIXTURE_DATABASES), numbered_key(number));
    int64_t deadline_ms = one_in(random, 40) ? NEVER : fixture->now.ms + 1 + (int64_t)random_below(random, 30);
    if (chosen.entry && one_in(random, 2))
        store_set_deadline(&chosen, deadline_ms);
    else
        store_put_string(&chosen, SLICE("value"), deadline_ms);
    deadlines_ms[number] = deadline_ms;
}

START_TEST(reclaiming_takes_exactly_the_dead_while_tables_resize) {
    generator random = SEEDED_GENERATOR;
    fixture *fixture = fixture_create(&random, (store_options){0});
    int64_t deadlines_ms[NUMBERED_KEYS] = {ABSENT};
    for (int round = 0; round < 160; round++, fixture->now.ms++) {
        for (int i = round % 40 < 5 ? 800 : 3; i > 0; i--) change_a_key(fixture, &random, deadlines_ms);
        store_shrink_tables(fixture->store);
        while (expiry_reclaim(fixture->store, 1 + random_below(&random, 8))) continue;
        EXPECT(expiry_next_ms(fixture->store) > fixture->now.ms);

        for (size_t i = 0; i < NUMBERED_KEYS; i++) {
            const entry *held = store_locate(fixture->store, (int)(i % FIXTURE_DATABASES), numbered_key(i)).entry;
            EXPECT((held != NULL) == (deadlines_ms[i] > fixture->now.ms));
        }
    }
    fixture_destroy(fixture);
}
END_TEST

START_TEST(a_group_sees_the_keys_that_were_alive_at_its_start) {
    fixture *fixture = fixture_create(&SEEDED_GENERATOR, (store_options){0});
    key_ref lock = store_locate(fixture->store, 0, SLICE("lock"));
    store_put_string(&lock, SLICE("owner"), fixture->now.ms + 1);

    store_begin_group(fixture->store);
    fixture->now.ms += 1;
    ck_assert_ptr_nonnull(store_find(fixture->store, 0, SLICE("lock"), FIND_TO_WRITE).entry);
    store_end_group(fixture->store);
    ck_assert_ptr_null(store_find(fixture->store, 0, SLICE("lock"), 0).entry);
    ck_assert_uint_eq(store_key_count(fixture->store, 0), 0);
    fixture_destroy(fixture);
}
END_TEST

SEEDED_SUITE("store/expiry", 2, reclaiming_takes_exactly_the_dead_while_tables_resize,
             a_group_sees_the_keys_that_were_alive_at_its_start)
