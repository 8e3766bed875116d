/* Runs the Check suites that are linked into a program. A suite is one file, which ends with
 *
 *     SUITE("common/glob", first_test, second_test)
 *
 * CK_RUN_SUITE=common/glob runs one suite, CK_RUN_CASE=first_test one test, and CK_FORK=no suits a debugger. */
#pragma once

#include <check.h>

#include "common/containers/slice.h"
#include "common/random.h"

/* Runs each test once for every `_i` from `first` up to, but without, `end`. `tests` ends in NULL. */
void runner_add(const char *suite_name, const TTest *const *tests, int first, int end);

/* The same with seeds for `_i`, from 1 to `usual_count`. Check shows a failing one after the name of the test.
 * LAPSE_SEED=17 replays that seed, and LAPSE_SEED=1-5000 runs them all. */
void runner_add_seeded(const char *suite_name, const TTest *const *tests, int usual_count);

#define SUITE(name, ...)                                                                                               \
    __attribute__((constructor)) static void add_suite(void) {                                                         \
        runner_add((name), (const TTest *const[]){__VA_ARGS__, NULL}, 0, 1);                                           \
    }

#define SEEDED_SUITE(name, usual_count, ...)                                                                           \
    __attribute__((constructor)) static void add_seeded_suite(void) {                                                  \
        runner_add_seeded((name), (const TTest *const[]){__VA_ARGS__, NULL}, (usual_count));                           \
    }

/* The generator of a test in a seeded suite. */
#define SEEDED_GENERATOR ((generator){(uint64_t)_i})

/* For inner loops: ck_assert makes a system call even when it passes. */
#define EXPECT(condition) ((condition) ? (void)0 : (void)ck_abort_msg("Expected %s", #condition))

#define EXPECT_SLICE(actual, expected) runner_expect_slice((actual), (expected), __FILE__, __LINE__)
void runner_expect_slice(slice actual, slice expected, const char *file, int line);

static inline bool one_in(generator *generator, uint64_t count) { return random_below(generator, count) == 0; }
