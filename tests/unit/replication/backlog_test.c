#include "replication/backlog.h"

#include "tests/unit/runner.h"

START_TEST(holds_the_bytes_of_its_offsets_and_little_else) {
    static uint64_t words[512 * KIB];
    generator random = SEEDED_GENERATOR;
    for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = random_next(&random);
    const char *stream = (const char *)words;

    meter meter = {0};
    backlog backlog = backlog_make(&meter);
    backlog_restart(&backlog, random_below(&random, 300 * KIB));
    while (backlog.end + 300 * KIB < sizeof words) {
        /* Round lengths end at the edges of blocks. */
        size_t length = one_in(&random, 2) ? 64 * KIB - backlog.end % (64 * KIB) : random_below(&random, 300 * KIB);
        backlog_append(&backlog, (slice){stream + backlog.end, length});
        uint64_t from = backlog.start + random_below(&random, backlog.end - backlog.start);
        backlog_forget_before(&backlog, one_in(&random, 4) ? backlog.end : from);
        for (uint64_t at = backlog.start; at < backlog.end;) {
            slice read = backlog_read(&backlog, at, backlog.end);
            EXPECT_SLICE(read, ((slice){stream + at, read.length}));
            at += read.length;
        }
        EXPECT(meter.bytes <= backlog.end - backlog.start + 260 * KIB);
    }
    backlog_restart(&backlog, 0);
    ck_assert_uint_eq(meter.bytes, 0);
}
END_TEST

SEEDED_SUITE("replication/backlog", 5, holds_the_bytes_of_its_offsets_and_little_else)
