#include "server/store/deadlines.h"

#include "tests/unit/runner.h"

/* The model's buckets lie ever further apart, so that they span four levels of the tree. */
enum { SLOTS = 150 };

static size_t bucket_at(size_t slot) { return slot < 40 ? slot : slot * slot * slot / 30; }

static size_t model_find(const int64_t *bounds_ms, size_t start, int64_t limit_ms) {
    for (size_t i = 0; i < SLOTS; i++) {
        size_t slot = (start + i) % SLOTS;
        if (bounds_ms[slot] <= limit_ms && bounds_ms[slot] != NEVER) return bucket_at(slot);
    }
    return NO_BUCKET;
}

START_TEST(agrees_with_an_array_of_bounds) {
    generator random = SEEDED_GENERATOR;
    meter meter = {0};
    deadlines index = deadlines_make(&meter);
    int64_t bounds_ms[SLOTS];
    for (size_t i = 0; i < SLOTS; i++) bounds_ms[i] = NEVER;

    for (size_t round = 0; round < 10000; round++) {
        size_t slot = random_below(&random, MIN(SLOTS, 1 + round / 20));
        int64_t time_ms = one_in(&random, 3) ? NEVER : (int64_t)random_below(&random, 200), earliest_ms = NEVER;
        if (time_ms < bounds_ms[slot] || one_in(&random, 4)) {
            deadlines_lower(&index, bucket_at(slot), time_ms);
            bounds_ms[slot] = MIN(bounds_ms[slot], time_ms);
        } else {
            deadlines_tighten(&index, bucket_at(slot), time_ms);
            bounds_ms[slot] = time_ms;
        }
        for (size_t i = 0; i < SLOTS; i++) earliest_ms = MIN(earliest_ms, bounds_ms[i]);
        EXPECT(index.earliest_ms == earliest_ms);

        slot = random_below(&random, SLOTS);
        EXPECT(deadlines_bound(&index, bucket_at(slot)) == bounds_ms[slot]);
        EXPECT(deadlines_find(&index, bucket_at(slot), time_ms) == model_find(bounds_ms, slot, time_ms));
    }
    for (size_t i = 0; i < SLOTS; i++) deadlines_tighten(&index, bucket_at(i), NEVER);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

SEEDED_SUITE("store/deadlines", 3, agrees_with_an_array_of_bounds)
