#include "common/containers/buffer.h"

#include <math.h>
#include <stdio.h>

#include "common/random.h"
#include "tests/unit/runner.h"

#define ASSERT_PRINTS_AS_LIBRARY(...)                                                                                  \
    do {                                                                                                               \
        char expected[1024];                                                                                           \
        buffer text = {0};                                                                                             \
        int length = snprintf(expected, sizeof expected, __VA_ARGS__);                                                 \
        buffer_print(&text, __VA_ARGS__);                                                                              \
        if (text.length != (size_t)length || strcmp(text.data, expected) != 0)                                         \
            ck_abort_msg("'%s' is not '%s'", text.data, expected);                                                     \
        buffer_free(&text);                                                                                            \
    } while (0)

START_TEST(edits_keep_the_rest) {
    buffer text = {0};
    buffer_print(&text, "%s %0300d", "hello", 7);
    ck_assert_uint_eq(text.length, 306);
    buffer_remove_first(&text, 303);
    buffer_insert(&text, 1, SLICE("--"));
    ck_assert_str_eq(buffer_text(&text), "0--07");
    ck_assert_uint_eq(text.length, 5);
    buffer_free(&text);
}
END_TEST

START_TEST(clearing_gives_back_only_what_is_oversized) {
    meter meter = {0};
    buffer bytes = {.meter = &meter};
    buffer_extend(&bytes, 100);
    buffer_clear(&bytes);
    ck_assert_uint_ge(meter.bytes, 100);
    buffer_extend(&bytes, 8 * MIB);
    ck_assert_uint_ge(meter.bytes, 8 * MIB);
    buffer_clear(&bytes);
    ck_assert_uint_lt(meter.bytes, MIB);
    buffer_free(&bytes);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

START_TEST(printing_agrees_with_the_library) {
    ASSERT_PRINTS_AS_LIBRARY("%s", "");
    ASSERT_PRINTS_AS_LIBRARY("0123456789abcdef%c0123456789abcdef0123456789abcdef%%, and 0123456789", 'x');
    ASSERT_PRINTS_AS_LIBRARY("%d %" PRId64 " %" PRIu64 " %zu", INT32_MIN, INT64_MIN, UINT64_MAX, (size_t)0);
    ASSERT_PRINTS_AS_LIBRARY("[%.*s] [%.*s] [%.*s] [%.*s]", 2, "abc", 5, "a\0bcd", 0, "abc", -1, "abc");
    ASSERT_PRINTS_AS_LIBRARY("%06" PRIu64 " %06" PRIu64, UINT64_C(0), UINT64_C(1234567));
    ASSERT_PRINTS_AS_LIBRARY("%s %.2f %5d %s %.2f %0200d", "before", 1.5, 7, "after", 2.5, 9);
}
END_TEST

START_TEST(decimals_are_rounded_as_the_library_does) {
    const double edges[] = {0,      -0.0,      -1.25,  0.125,        0.375, 0.005, 0.015,    2.675,
                            99.995, 9.9999999, 1e-300, 0x1p52 / 100, 1e15,  1e300, INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        ASSERT_PRINTS_AS_LIBRARY("%.1f %.2f %.6f", edges[i], edges[i], edges[i]);
    generator generator = {1};
    for (int i = 0; i < 20000; i++) {
        double value = (double)(random_next(&generator) >> (i % 64)) / 1000;
        ASSERT_PRINTS_AS_LIBRARY("%.1f %.2f %.6f", value, value, value);
    }
}
END_TEST

SUITE("common/buffer", printing_agrees_with_the_library, decimals_are_rounded_as_the_library_does, edits_keep_the_rest,
      clearing_gives_back_only_what_is_oversized)
