/* The tree against an array of flags, while it grows from either end and at random, and is emptied again. */
#include "server/store/streams/id_tree.h"

#include "tests/unit/runner.h"

enum { IDS = 3000, ROUNDS = 8 };

typedef struct item {
    stream_id id;
    size_t number;
} item;

/* They differ in both halves. */
static stream_id id_of(size_t number) { return stream_id_of(number / 3, number % 3 * 2); }

static size_t number_in(const item *found) { return found ? found->number : SIZE_MAX; }

static void expect_neighbours(const id_tree *tree, const bool *is_held, size_t number) {
    size_t after = number, before = number;
    while (after < IDS && !is_held[after]) after++;
    while (before != SIZE_MAX && !is_held[before]) before--;
    EXPECT(number_in(id_tree_find(tree, id_of(number))) == (is_held[number] ? number : SIZE_MAX));
    EXPECT(number_in(id_tree_at_or_after(tree, id_of(number))) == (after < IDS ? after : SIZE_MAX));
    EXPECT(number_in(id_tree_at_or_before(tree, id_of(number) + 1)) == before);
}

START_TEST(it_finds_what_was_put_in_and_gives_its_memory_back) {
    generator random = SEEDED_GENERATOR;
    id_tree tree = {.item_bytes = sizeof(item)};
    meter meter = {0};
    bool is_held[IDS] = {0};
    size_t count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        bool adds = round % 2 == 0;
        uint64_t order = random_below(&random, 3);
        for (size_t step = 0; step < IDS; step++) {
            size_t number = order == 0 ? step : order == 1 ? IDS - 1 - step : random_below(&random, IDS);
            if (is_held[number] == adds || (!adds && one_in(&random, 40))) continue;
            if (adds)
                ((item *)id_tree_insert(&tree, id_of(number), &meter))->number = number;
            else
                id_tree_remove(&tree, id_of(number), &meter);
            is_held[number] = adds;
            count += adds ? 1 : -1;
            expect_neighbours(&tree, is_held, random_below(&random, IDS));
        }
        ck_assert_uint_eq(tree.count, count);
        ck_assert_uint_le(meter.bytes, 16 * sizeof(item) * count);
        for (size_t number = 0; number < IDS; number++) expect_neighbours(&tree, is_held, number);
    }
    id_tree_clear(&tree, NULL, &meter);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

START_TEST(pages_stay_full_when_it_grows_at_either_end) {
    id_tree tree = {.item_bytes = sizeof(item)};
    meter meter = {0};
    for (size_t step = 0; step < IDS; step++) id_tree_insert(&tree, id_of(_i % 2 ? step : IDS - step), &meter);
    ck_assert_uint_le(meter.bytes, sizeof(item) * IDS * 5 / 4);
    id_tree_clear(&tree, NULL, &meter);
}
END_TEST

SEEDED_SUITE("store/id_tree", 6, it_finds_what_was_put_in_and_gives_its_memory_back,
             pages_stay_full_when_it_grows_at_either_end)
