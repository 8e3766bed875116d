#include "common/containers/buffer.h"

#include "tests/unit/runner.h"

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

SUITE("common/buffer", edits_keep_the_rest, clearing_gives_back_only_what_is_oversized)
