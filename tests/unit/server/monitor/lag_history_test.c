#include "server/monitor/lag_history.h"

#include <stdio.h>

#include "tests/unit/runner.h"

static meter used;

/* A primary's sample of so many replicas, numbered from `first`, which all have this lag. */
static void sample(lag_history *history, int64_t ms, int first, int count, int64_t lag_ms) {
    buffer replicas = {0};
    for (int i = 0; i < count; i++) {
        replica_status *status = BUFFER_PUSH(&replicas, replica_status);
        *status = (replica_status){.lag_us = 1000 * lag_ms};
        snprintf(status->name, sizeof status->name, "r%d", first + i);
    }
    lag_history_add(history, &(lag_sample){.ms = ms, .is_primary = true, .replicas = &replicas});
    buffer_free(&replicas);
}

static void expect_lags(const lag_history *history, int64_t since_second, int64_t now_ms, const char *expected) {
    buffer text = {0};
    lag_history_write(history, since_second, now_ms, &text);
    const char *lags = strstr(buffer_text(&text), "lags");
    ck_assert_str_eq(lags ? lags : "", expected);
    buffer_free(&text);
}

START_TEST(each_second_keeps_its_highest_lag_and_a_missed_one_is_empty) {
    lag_history history = lag_history_make(&used);
    sample(&history, 5000, 1, 1, 7);
    sample(&history, 5500, 1, 1, 900);
    sample(&history, 5999, 1, 1, 3);
    sample(&history, 7000, 0, 2, 0);
    expect_lags(&history, 0, 7000, "lags\tr0\t7\t0\nlags\tr1\t5\t900\t\t0\n");
    expect_lags(&history, 6, 7000, "lags\tr0\t7\t0\nlags\tr1\t6\t\t0\n");
    expect_lags(&history, INT64_MAX, 7000, "");
    lag_history_free(&history);
}
END_TEST

START_TEST(nothing_comes_round_again_after_five_minutes) {
    lag_history history = lag_history_make(&used);
    for (int64_t second = 0; second < LAG_HISTORY_SECONDS; second++) sample(&history, 1000 * second, 0, 1, 500);
    sample(&history, 302000, 0, 1, 2);
    expect_lags(&history, 299, 302000, "lags\tr0\t299\t500\t\t\t2\n");
    expect_lags(&history, 0, 601000, "lags\tr0\t302\t2\n");
    expect_lags(&history, 0, 602000, "");
    lag_history_free(&history);
}
END_TEST

START_TEST(memory_is_bounded_however_many_replicas_come_and_go) {
    lag_history history = lag_history_make(&used);
    for (int second = 0; second < 50; second++) sample(&history, INT64_C(1000) * second, 100 * second, 100, 1);
    ck_assert_uint_le(used.bytes, 1600 * KIB);
    sample(&history, 400000, 9999, 1, 4);
    expect_lags(&history, 0, 400000, "lags\tr9999\t400\t4\n");
    ck_assert_uint_le(used.bytes, 40 * KIB);
    lag_history_free(&history);
    ck_assert_uint_eq(used.bytes, 0);
}
END_TEST

SUITE("server/monitor/lag_history", each_second_keeps_its_highest_lag_and_a_missed_one_is_empty,
      nothing_comes_round_again_after_five_minutes, memory_is_bounded_however_many_replicas_come_and_go)
