#include "replication/backlog.h"

#include "tests/unit/runner.h"

START_TEST(holds_the_bytes_of_its_offsets_and_little_else) {
    static uint64_t words[2 * MIB];
    generator random = SEEDED_GENERATOR;
    for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = random_next(&random);
    const char *stream = (const char *)words;

    memory_account account = {0};
    backlog backlog = backlog_make(&account.links);
    backlog_restart(&backlog, random_below(&random, 300 * KIB));
    while (backlog.end + 2 * MIB < sizeof words) {
        if (one_in(&random, 8)) {
            blob *value = blob_create(&account, &account.clients, MIB);
            slice_copy(value->bytes, (slice){stream + backlog.end, MIB});
            backlog_append_shared(&backlog, &(segment){value, blob_slice(value)});
            blob_release(value, &account.clients);
        }
        /* Round lengths end at the edges of blocks. */
        size_t length = one_in(&random, 2) ? 64 * KIB - backlog.end % (64 * KIB) : random_below(&random, 300 * KIB);
        backlog_append(&backlog, (slice){stream + backlog.end, length});
        uint64_t from = backlog.start + random_below(&random, backlog.end - backlog.start);
        backlog_forget_before(&backlog, one_in(&random, 4) ? backlog.end : from);
        for (uint64_t at = backlog.start; at < backlog.end;) {
            slice read = backlog_read(&backlog, at, backlog.end).bytes;
            EXPECT_SLICE(read, ((slice){stream + at, read.length}));
            at += read.length;
        }
        size_t per_value_bytes = backlog.shared.bytes / 4 + (backlog.shared.bytes ? MIB : 0);
        EXPECT(account.links.bytes <= backlog.end - backlog.start + 260 * KIB + per_value_bytes);
        EXPECT(account.clients.bytes == 0);
    }
    backlog_restart(&backlog, 0);
    ck_assert_uint_eq(account.links.bytes, 0);
}
END_TEST

SEEDED_SUITE("replication/backlog", 5, holds_the_bytes_of_its_offsets_and_little_else)
