#include "common/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/runner.h"

START_TEST(only_canonical_integers_parse) {
    static const char *const refused[] = {"",
                                          "-",
                                          "+1",
                                          "01",
                                          "-0",
                                          " 1",
                                          "1 ",
                                          "1.0",
                                          "0x1",
                                          "9223372036854775808",
                                          "-9223372036854775809",
                                          "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!parse_integer(slice_of(refused[i]), &value), "took '%s'", refused[i]);
    ck_assert(parse_integer(SLICE("-9223372036854775808"), &value) && value == INT64_MIN);
    ck_assert(parse_integer(SLICE("9223372036854775807"), &value) && value == INT64_MAX);
}
END_TEST

START_TEST(doubles_parse_whole_and_in_range) {
    static const char *const refused[] = {"", " 1", "1 ", "nan", "1e999", "1e-999", "1,5"};
    double value;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!parse_double(slice_of(refused[i]), &value), "took '%s'", refused[i]);
    ck_assert(!parse_double(SLICE("1.5\0"), &value));
    ck_assert(parse_double(SLICE("-inf"), &value) && value == -INFINITY);
    ck_assert(parse_double(slice_first(SLICE("2.55"), 3), &value) && value == 2.5);
}
END_TEST

START_TEST(doubles_are_written_short) {
    char text[DOUBLE_TEXT_BYTES];
    EXPECT_SLICE(format_double(text, 0.1), SLICE("0.1"));
    EXPECT_SLICE(format_double(text, 0.1 + 0.2), SLICE("0.30000000000000004"));
    EXPECT_SLICE(format_double(text, -3), SLICE("-3"));
    EXPECT_SLICE(format_double(text, -0.0), SLICE("-0"));
    EXPECT_SLICE(format_double(text, 0.000001), SLICE("0.000001"));
    EXPECT_SLICE(format_double(text, 1e-7), SLICE("1e-7"));
    EXPECT_SLICE(format_double(text, 1e18), SLICE("1000000000000000000"));
    EXPECT_SLICE(format_double(text, -1.5e300), SLICE("-1.5e+300"));
}
END_TEST

START_TEST(numbers_read_back_as_written) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < 20000; round++) {
        char text[DOUBLE_TEXT_BYTES], expected[DOUBLE_TEXT_BYTES];
        int64_t bits = (int64_t)random_next(&random), integer = bits >> random_below(&random, 64), integer_back;
        snprintf(expected, sizeof expected, "%" PRId64, integer);
        EXPECT_SLICE(format_integer(text, integer), slice_of(expected));
        EXPECT(parse_integer(slice_of(expected), &integer_back) && integer_back == integer);

        double real, real_back;
        memcpy(&real, &bits, sizeof real);
        EXPECT(isnan(real) || (parse_double(format_double(text, real), &real_back) && real_back == real));
    }
}
END_TEST

START_TEST(decimals_agree_with_the_c_library) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < 50000; round++) {
        /* Long runs of nines and of zeros lie nearest to where rounding carries. */
        char text[48], written[DECIMAL_TEXT_BYTES], expected[DECIMAL_TEXT_BYTES];
        size_t length = 2 + random_below(&random, round % 7 ? 23 : 40), run_from = random_below(&random, 2 * length);
        for (size_t i = 0; i < length; i++)
            text[i] = (char)('0' + (i >= run_from && i + 1 < length ? round % 2 * 9 : (int)random_below(&random, 10)));
        text[random_below(&random, length + 3)] = '.';
        if (length > 2 && round % 3 == 0) text[0] = '-';
        text[length] = '\0';

        double real;
        long double longer;
        EXPECT(parse_double(slice_of(text), &real) && real == strtod(text, NULL));
        EXPECT(!signbit(real) == (text[0] != '-'));
        EXPECT(parse_long_double(slice_of(text), &longer) && longer == strtold(text, NULL));

        /* An odd number over 2^18 lies half way between two numbers of 17 decimals. */
        if (round % 5 == 0) longer = ldexpl((long double)random_below(&random, 1 << 20), -18);
        slice wanted = {expected, (size_t)snprintf(expected, sizeof expected, "%.17Lf", longer)};
        while (expected[wanted.length - 1] == '0') wanted.length--;
        wanted.length -= expected[wanted.length - 1] == '.';
        EXPECT_SLICE(format_decimal(written, longer), slice_equals(wanted, SLICE("-0")) ? SLICE("0") : wanted);
    }
}
END_TEST

SUITE("common/number", only_canonical_integers_parse, doubles_parse_whole_and_in_range, doubles_are_written_short)
SEEDED_SUITE("common/number", 1, numbers_read_back_as_written, decimals_agree_with_the_c_library)
