/* Sentinel's hellos, one on each line. What is taken from one goes into a request and the log, so it must be one word.
 * The latest Sentinel comes first, and none twice. */
#include "common/invariant.h"
#include "server/pubsub/sentinel_hello.h"
#include "tests/fuzz/fuzz.h"

void fuzz_try(slice input) {
    known_sentinels known = {0};
    while (input.length) {
        sentinel_hello hello;
        if (!sentinel_hello_parse(&hello, SLICE("__sentinel__:hello"), take_until(&input, SLICE("\n")))) continue;
        INVARIANT(hello.sentinel.port && is_host_name(slice_of(hello.sentinel.host)));
        INVARIANT(!strpbrk(hello.group_name, " \t\r"));
        known_sentinels_note(&known, &hello);
        INVARIANT(known.count <= SENTINEL_LIMIT);
        for (size_t i = 0; i < known.count; i++)
            INVARIANT(endpoint_equals(&known.hellos[i].sentinel, &hello.sentinel) == (i == 0));
    }
}

void fuzz_prepare(void) {
    fuzz_offer_words(", -1 65535 65536 127.0.0.1 ::1");
    buffer seed = {0};
    for (int i = 0; i < 2 * SENTINEL_LIMIT; i++)
        buffer_print(&seed, "::1,%d,0a1b,3,cache,primary.example,6379,2\n", 26379 + i % (SENTINEL_LIMIT + 1));
    fuzz_offer_seed(buffer_slice(&seed));
    buffer_free(&seed);
}
