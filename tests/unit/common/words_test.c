#include "common/words.h"

#include "tests/unit/runner.h"

/* `expected` has each word in brackets, or is "refused". */
static void expect_words(const char *line, slice expected) {
    buffer words = {0}, shown = {0};
    char *text = memory_allocate(NULL, strlen(line));
    bool is_split = words_split(slice_of(line), text, &words);
    for (size_t i = 0; i < BUFFER_COUNT(&words, slice); i++) {
        buffer_append_byte(&shown, '[');
        buffer_append(&shown, BUFFER_ITEMS(&words, slice)[i]);
        buffer_append_byte(&shown, ']');
    }
    EXPECT_SLICE(is_split ? buffer_slice(&shown) : SLICE("refused"), expected);
    memory_free(NULL, text, strlen(line));
    buffer_free(&words);
    buffer_free(&shown);
}

START_TEST(white_space_separates) {
    expect_words("  set\tkey  value\r", SLICE("[set][key][value]"));
    expect_words(" \t\r", SLICE(""));
}
END_TEST

START_TEST(quotes_take_their_escapes) {
    expect_words("\"a b\\n\\x00\\x4A\\\"\" \"\"", SLICE("[a b\n\0J\"][]"));
    expect_words("'a\\n\\'b'", SLICE("[a\\n'b]"));
    expect_words("\"\\x4\"", SLICE("[x4]"));
}
END_TEST

START_TEST(unbalanced_quotes_are_refused) {
    expect_words("\"open", SLICE("refused"));
    expect_words("\"open\\", SLICE("refused"));
    expect_words("'closed'early", SLICE("refused"));
}
END_TEST

SUITE("common/words", white_space_separates, quotes_take_their_escapes, unbalanced_quotes_are_refused)
