#include "replication/lag/timeline.h"

#include "tests/unit/runner.h"

enum { WRITES = 100000 };

START_TEST(ages_are_never_too_low_and_hardly_too_high) {
    static int64_t times_us[WRITES];
    generator random = SEEDED_GENERATOR;
    meter meter = {0};
    timeline timeline = {.marks.meter = &meter};
    int64_t now_us = 1;
    for (uint64_t i = 0; i < WRITES; i++) {
        now_us += (int64_t)random_below(&random, one_in(&random, 1000) ? 1000000000 : 2000);
        timeline_mark(&timeline, 10 * i, times_us[i] = now_us);
    }
    for (uint64_t i = 0; i < WRITES; i++) {
        int64_t excess_us = times_us[i] - timeline_time_us(&timeline, 10 * i + random_below(&random, 10));
        EXPECT(excess_us >= 0 && excess_us <= MAX(50, (now_us - times_us[i]) / 100));
    }
    ck_assert_uint_le(meter.bytes, 256 * KIB);
    timeline_clear(&timeline);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

SEEDED_SUITE("replication/timeline", 5, ages_are_never_too_low_and_hardly_too_high)
