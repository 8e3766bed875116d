/* Two stores take the same changes, and one of them has all of its memory moved meanwhile. */
#include <stdio.h>

#include "server/store/sweep.h"
#include "tests/unit/server/store/fixture.h"

enum { KEYS = 1500, COLLECTIONS = 15, MEMBERS = 3000, STEPS = 50000 };

static bool wants_all(mover *mover, const void *block) {
    (void)mover, (void)block;
    return true;
}

/* Short ones lie in their runs, and long ones outside. */
static slice text_of(size_t number) {
    static char text[700];
    return (slice){text, (size_t)sprintf(text, "%0*zux", number % 3 ? 8 : 600, number)};
}

static void change_collection(store *store, generator *random) {
    size_t number = random_below(random, COLLECTIONS);
    value_type type = (value_type)(1 + number % (TYPE_COUNT - 1));
    key_ref key = store_find(store, 0, numbered_key(KEYS + number), FIND_TO_WRITE);
    if (type == TYPE_STREAM) {
        change_stream_at_random(&key, random);
        return;
    }
    size_t count = collection_count(key.entry), position = random_below(random, count + 1);
    slice text = text_of(random_below(random, MEMBERS));
    bool removes = one_in(random, 4) && position < count;
    if (type == TYPE_LIST && removes)
        store_remove_elements(&key, position, 1);
    else if (type == TYPE_LIST)
        store_insert_element(&key, position, text);
    else if (removes)
        store_remove_member(&key, text);
    else
        store_put_member(
            &key, type, &(member){text, text, (double)(position % 5), position % 3 ? NEVER : 5000 + (int64_t)position});
}

static void change_string(store *store, generator *random) {
    static const char filler[2 * LARGE_VALUE] = "filler";
    int database = (int)random_below(random, FIXTURE_DATABASES);
    key_ref key = store_find(store, database, numbered_key(random_below(random, KEYS)), FIND_TO_WRITE | FIND_USED);
    size_t length = random_below(random, one_in(random, 20) ? sizeof filler : 100);
    if (key.entry && one_in(random, 3))
        store_delete(&key, DELETED_BY_COMMAND);
    else
        store_put_string(&key, (slice){filler, length}, one_in(random, 2) ? NEVER : 5000 + (int64_t)length);
}

static void expect_same_order_of_use(const keyspace *one, const keyspace *other) {
    const list_node *twin = other->by_use.next;
    list_each (link, &one->by_use, use_link, node) {
        EXPECT(link->node.next->previous == &link->node);
        EXPECT(slice_equals(entry_key(use_link_entry(link)), entry_key(use_link_entry((const use_link *)twin))));
        twin = twin->next;
    }
    EXPECT(twin == &other->by_use);
}

START_TEST(moving_everything_changes_nothing) {
    generator random = SEEDED_GENERATOR, twin_random = random;
    store_options options = {.exact_lru = _i % 2, .policy = ALLKEYS_LRU, .stream_node_entries = 5};
    fixture *moved = fixture_create(&random, options), *twin = fixture_create(&twin_random, options);
    mover mover = {wants_all};
    sweep sweep = {0};
    int sweeps = 0;
    for (int step = 0; step < STEPS; step++) {
        (step % 4 ? change_collection : change_string)(moved->store, &random);
        (step % 4 ? change_collection : change_string)(twin->store, &twin_random);
        if (step % 4 || sweep_step(&sweep, moved->store, &mover)) continue;
        sweep = (struct sweep){0};
        sweeps++;
    }
    ck_assert_int_gt(sweeps, 5);
    ck_assert_uint_eq(store_digest(moved->store), store_digest(twin->store));
    ck_assert_uint_eq(moved->account.data.bytes, twin->account.data.bytes);
    for (int i = 0; i < FIXTURE_DATABASES; i++)
        expect_same_order_of_use(moved->store->keyspaces[i], twin->store->keyspaces[i]);

    /* No step takes more than a small part, even of one collection. */
    uint64_t most_in_a_step = 0;
    sweep = (struct sweep){0};
    mover.moved = 0;
    for (uint64_t before = 0; sweep_step(&sweep, moved->store, &mover); before = mover.moved)
        most_in_a_step = MAX(most_in_a_step, mover.moved - before);
    ck_assert_uint_lt(most_in_a_step, 500);
    ck_assert_uint_gt(mover.moved, 10000);
    fixture_destroy(moved);
    fixture_destroy(twin);
}
END_TEST

SEEDED_SUITE("store/sweep", 2, moving_everything_changes_nothing)
