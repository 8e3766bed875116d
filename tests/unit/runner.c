#include "tests/unit/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/number.h"

enum { TEST_TIMEOUT_SECONDS = 120 };

static SRunner *runner;

void runner_add(const char *suite_name, const TTest *const *tests, int first, int end) {
    Suite *suite = suite_create(suite_name);
    for (; *tests; tests++) {
        TCase *test_case = tcase_create((*tests)->name);
        tcase_set_timeout(test_case, TEST_TIMEOUT_SECONDS);
        tcase_add_loop_test(test_case, *tests, first, end);
        suite_add_tcase(suite, test_case);
    }
    if (!runner) runner = srunner_create(NULL);
    srunner_add_suite(runner, suite);
}

static int parse_seed(slice text) {
    int64_t seed;
    if (parse_integer(text, &seed) && seed >= 0 && seed < INT32_MAX) return (int)seed;
    fputs("LAPSE_SEED must be a number, such as 17, or a range, such as 1-5000\n", stderr);
    exit(EXIT_FAILURE);
}

void runner_add_seeded(const char *suite_name, const TTest *const *tests, int usual_count) {
    int first = 1, last = usual_count;
    const char *chosen = getenv("LAPSE_SEED");
    if (chosen) {
        size_t first_length = strcspn(chosen, "-");
        first = parse_seed((slice){chosen, first_length});
        last = chosen[first_length] ? parse_seed(slice_of(chosen + first_length + 1)) : first;
    }
    runner_add(suite_name, tests, first, last + 1);
}

void runner_expect_slice(slice actual, slice expected, const char *file, int line) {
    if (slice_equals(actual, expected)) return;
    ck_abort_msg("%s:%d: got \"%.*s\" (%zu bytes), expected \"%.*s\" (%zu bytes)", file, line, SLICE_QUOTE(actual),
                 actual.length, SLICE_QUOTE(expected), expected.length);
}

int main(void) {
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
