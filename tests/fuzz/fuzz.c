#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static const char *prepared_directory;
static FILE *dictionary_file;

/* These stand in for Check's library, which needs a test to be running. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void _mark_point(const char *file, int line) { (void)file, (void)line; }

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...) {
    va_list arguments;
    va_start(arguments, msg);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, msg ? msg : expr, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}
/* NOLINTEND(bugprone-reserved-identifier) */

void runner_expect_slice(slice actual, slice expected, const char *file, int line) {
    if (slice_equals(actual, expected)) return;
    _ck_assert_failed(file, line, NULL, "Got\n%.*s\nand expected\n%.*s", (int)actual.length, actual.data,
                      (int)expected.length, expected.data);
}

static FILE *create_prepared_file(const char *name) {
    buffer path = {0};
    buffer_print(&path, "%s/%s", prepared_directory, name);
    FILE *file = fopen(buffer_text(&path), "w");
    ck_assert_msg(file, "Cannot create %s", buffer_text(&path));
    buffer_free(&path);
    return file;
}

void fuzz_offer_seed(slice input) {
    static int count;
    char name[32];
    snprintf(name, sizeof name, "seeds/%03d", count++);
    FILE *file = create_prepared_file(name);
    fwrite(input.data, 1, input.length, file);
    EXPECT(fclose(file) == 0);
}

void fuzz_offer_word(slice word) {
    fputc('"', dictionary_file);
    while (word.length) fprintf(dictionary_file, "\\x%02x", take_byte(&word));
    fputs("\"\n", dictionary_file);
}

void fuzz_offer_words(const char *separated_by_spaces) {
    for (slice rest = slice_of(separated_by_spaces); rest.length;) fuzz_offer_word(take_until(&rest, SLICE(" ")));
}

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    if (*count != 3 || strcmp((*arguments)[1], "--prepare") != 0) return 0;
    prepared_directory = (*arguments)[2];
    dictionary_file = create_prepared_file("dictionary");
    fuzz_prepare();
    exit(fclose(dictionary_file) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    fuzz_try((slice){(const char *)data, length});
    return 0;
}
