/* What a target answers to MIGRATE, in parts that are separated by `@@` and a letter, which `act` explains. The caller
 * has to get one reply, and no more keys may go than the target has confirmed. */
#include "tests/fuzz/nodes.h"

#define MARK "@@"
#define CONFIRMATION "+OK\r\n"

enum { KEY_COUNT = 5, TIMEOUT_MS = 20 };

static void act(cluster *cluster, uint8_t letter) {
    if (letter == 'w') cluster_advance_ms(cluster, TIMEOUT_MS / 2);
    if (letter == 'c')
        cluster_run(cluster, PRIMARY, "EVAL \"if redis.call('EXISTS', 'a') == 1 then redis.call('INCR', 'a') end\" 0");
}

static size_t count_confirmations(slice bytes) {
    size_t count = 0;
    for (; bytes.length; take_byte(&bytes)) count += slice_starts_with(bytes, SLICE(CONFIRMATION));
    return count;
}

/* The simulator hands a connection to Sentinel's port to the test. */
void fuzz_try(slice input) {
    cluster *cluster = nodes_start(0);
    nodes_fill(cluster, PRIMARY);
    cluster->has_sentinel = true;
    caller *mover = cluster_connect(cluster, PRIMARY);
    buffer command = {0}, answers = {0};
    buffer_print(&command, "MIGRATE 127.0.0.1 %d \"\" 0 %d KEYS a b c d e", SENTINEL_PORT, TIMEOUT_MS);
    caller_queue(mover, buffer_slice(&command));
    CLUSTER_AWAIT(cluster, cluster->sentinel_call);
    while (input.length) {
        slice part = take_until(&input, SLICE(MARK));
        buffer_append(&cluster->sentinel_call->output, part);
        buffer_append(&answers, part);
        nodes_rest(cluster);
        act(cluster, take_byte(&input));
    }
    bool is_confirmed = strcmp(cluster_await_reply(cluster, mover), "OK") == 0;
    size_t kept = (size_t)(cluster_run(cluster, PRIMARY, "EXISTS a b c d e")[0] - '0');
    EXPECT(is_confirmed == !kept);
    EXPECT(kept == KEY_COUNT || KEY_COUNT - kept < count_confirmations(buffer_slice(&answers)));
    ck_assert_str_eq(cluster_run(cluster, PRIMARY, "SET a 1"), "OK");
    ck_assert_ptr_null(caller_take_reply(mover));
    buffer_free(&command);
    buffer_free(&answers);
    nodes_stop(cluster);
}

void fuzz_prepare(void) {
    fuzz_offer_words(CONFIRMATION " -BUSYKEY\r\n :1\r\n $-1\r\n \r\n @@w @@c @@.");
    fuzz_offer_seed(SLICE("+OK\r\n@@.+OK\r\n+OK\r\n@@w+OK\r\n+OK\r\n+OK\r\n"));
    fuzz_offer_seed(SLICE("+OK\r\n@@c+OK\r\n-OOM no room\r\n+OK\r\n+OK\r\n+O@@.K\r\n@@.+OK\r\n"));
    fuzz_offer_seed(SLICE("-NOAUTH Authentication required.\r\n"));
}
