#include "common/series.h"

#include "tests/unit/runner.h"

START_TEST(label_values_stay_text) {
    buffer text = {0};
    series_add(&(series){&text, SLICE("x"), SLICE("fixed=\"1\""), "one,two", .per_unit = 1000},
               LABEL_VALUES("a\"} 1\nb\\", ""), 1500);
    EXPECT_SLICE(buffer_slice(&text), SLICE("x{fixed=\"1\",one=\"a\\\"} 1\\nb\\\\\",two=\"\"} 1.5\n"));
    buffer_free(&text);
}
END_TEST

START_TEST(buckets_add_up_and_include_their_bounds) {
    histogram durations_us = {0};
    histogram_add(&durations_us, 64, 2);
    histogram_add(&durations_us, 65, 1);
    histogram_add(&durations_us, 5000000, 1);
    buffer text = {0};
    series_add_histogram(&(series){&text, SLICE("x"), .bounds_us = 64 | 1 << 20}, NULL, &durations_us);
    EXPECT_SLICE(buffer_slice(&text), SLICE("x_bucket{le=\"0.000064\"} 2\n"
                                            "x_bucket{le=\"1.048576\"} 3\n"
                                            "x_bucket{le=\"+Inf\"} 4\n"
                                            "x_sum 5.000193\n"
                                            "x_count 4\n"));
    buffer_free(&text);
}
END_TEST

SUITE("common/series", label_values_stay_text, buckets_add_up_and_include_their_bounds)
