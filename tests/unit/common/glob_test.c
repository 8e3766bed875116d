#include "common/glob.h"

#include <fnmatch.h>

#include "tests/unit/runner.h"

START_TEST(classes_and_quotes_match_as_written) {
    ck_assert(glob_matches(SLICE("h[a-e]llo"), SLICE("hello")));
    ck_assert(!glob_matches(SLICE("h[^e]llo"), SLICE("hello")));
    ck_assert(glob_matches(SLICE("what\\?"), SLICE("what?")));
    ck_assert(!glob_matches(SLICE("what\\?"), SLICE("whats")));
    ck_assert(glob_matches(SLICE("[\\]]"), SLICE("]")));
}
END_TEST

START_TEST(any_byte_is_a_character) {
    ck_assert(glob_matches(SLICE("a?c\0*"), SLICE("a\0c\0\xff")));
    ck_assert(!glob_matches(SLICE("a"), SLICE("a\0")));
}
END_TEST

START_TEST(many_stars_do_not_backtrack_for_ever) {
    char pattern[201] = {[200] = 'b'}, text[1000];
    for (size_t i = 0; i < 200; i++) pattern[i] = i % 2 ? '*' : 'a';
    memset(text, 'a', sizeof text);
    ck_assert(!glob_matches((slice){pattern, sizeof pattern}, (slice){text, sizeof text}));
}
END_TEST

START_TEST(agrees_with_fnmatch) {
    static const char *const parts[] = {"a", "b", "*", "?", "[ab]", "[^a]", "[b-c]", "\\*"};
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < 20000; round++) {
        char pattern[64] = "", text[8] = "", *end = pattern;
        for (size_t i = 1 + random_below(&random, 6); i > 0; i--)
            end = stpcpy(end, parts[random_below(&random, COUNT_OF(parts))]);
        for (size_t i = 1 + random_below(&random, sizeof text - 1); i > 0; i--)
            text[i - 1] = "aabbc*"[random_below(&random, 6)];
        if (glob_matches(slice_of(pattern), slice_of(text)) != (fnmatch(pattern, text, 0) == 0))
            ck_abort_msg("%s against %s", pattern, text);
    }
}
END_TEST

START_TEST(a_prepared_pattern_selects_the_same) {
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < 200000; round++) {
        char pattern_bytes[8], text_bytes[5];
        for (size_t i = 0; i < sizeof pattern_bytes; i++) pattern_bytes[i] = "aab**?[]^-\\"[random_below(&random, 12)];
        for (size_t i = 0; i < sizeof text_bytes; i++) text_bytes[i] = "aaab]-\\"[random_below(&random, 8)];
        slice pattern = {pattern_bytes, random_below(&random, sizeof pattern_bytes + 1)};
        slice text = {text_bytes, random_below(&random, sizeof text_bytes + 1)};
        prepared_glob prepared = glob_prepare(pattern);
        if (glob_selects(&prepared, text) != glob_matches(pattern, text))
            ck_abort_msg("%.*s against %.*s", SLICE_QUOTE(pattern), SLICE_QUOTE(text));
    }
}
END_TEST

SUITE("common/glob", classes_and_quotes_match_as_written, any_byte_is_a_character, many_stars_do_not_backtrack_for_ever)
SEEDED_SUITE("common/glob", 1, agrees_with_fnmatch, a_prepared_pattern_selects_the_same)
