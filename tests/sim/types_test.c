/* What holds for a value of any type. The suite runs once for each. */
#include "tests/sim/cluster.h"

enum { MEMBER_BYTES = 50, SMALL = 10, LARGE = 5000, HUGE = 10 * 1000, RECORD_LIMIT_BYTES = 200 };

static const struct kind {
    const char *add;        /* the arguments that add the member `m`, whose number is `i` */
    const char *changes[4]; /* each changes one member of `key` */
} kinds[] = {
    {"'APPEND', KEYS[1], m", {"SETBIT key 1000 1", "BITFIELD key INCRBY u9 77 1", "SETRANGE key 5 x", "APPEND key x"}},
    {"'HSET', KEYS[1], m, i", {"HSET key new 1", "HSET key new 2", "HINCRBY key new 1", "HDEL key new"}},
    {"'RPUSH', KEYS[1], m", {"LPUSH key new", "LSET key 5000 new", "LREM key -1 new", "RPOP key"}},
    {"'SADD', KEYS[1], m", {"SADD key new", "SMOVE key other new", "SMOVE other key new", "SPOP key"}},
    {"'ZADD', KEYS[1], i, m", {"ZADD key 7 new", "ZINCRBY key 5000 new", "ZREM key new", "ZPOPMIN key"}},
    {"'XADD', KEYS[1], i, 'f', m",
     {"XADD key MAXLEN 5000 * f new", "XGROUP CREATE key g 0", "XCLAIM key g c 0 7000 FORCE",
      "XACKDEL key g IDS 1 7000"}},
};

static void fill(cluster *c, int kind, const char *key, int count) {
    const char *reply =
        cluster_run(c, PRIMARY, "EVAL \"for i = 1, %d do local m = ('m%%0%dd'):format(i) redis.call(%s) end\" 1 %s",
                    count, MEMBER_BYTES - 1, kinds[kind].add, key);
    ck_assert_str_eq(reply, "(nil)");
}

static size_t used_bytes(const cluster *c, int node) { return cluster_node(c, node)->store->used.bytes; }

START_TEST(it_is_counted_in_memory_until_it_expires_unread) {
    cluster *c = cluster_start(.replicas = 1);
    fill(c, _i, "small", SMALL);
    fill(c, _i, "large", LARGE);
    cluster_settle(c);
    for (int node = PRIMARY; node <= REPLICA(0); node++) {
        ck_assert_uint_gt(used_bytes(c, node), (size_t)LARGE * MEMBER_BYTES);
        ck_assert_uint_lt(used_bytes(c, node), (size_t)LARGE * MEMBER_BYTES * 4);
    }

    cluster_run(c, PRIMARY, "PEXPIRE small 100\nPEXPIRE large 100");
    cluster_advance_ms(c, 90);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "EXISTS small large"), "2");
    cluster_advance_ms(c, 20);
    for (int node = PRIMARY; node <= REPLICA(0); node++) {
        ck_assert_uint_eq(cluster_keys_held(c, node), 0);
        ck_assert_uint_lt(used_bytes(c, node), 20 * KIB);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(it_is_evicted_to_make_room) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--maxmemory 3mb --maxmemory-policy allkeys-lru");
    for (char key[] = "a"; *key <= 't'; ++*key) {
        fill(c, _i, key, LARGE);
        cluster_advance_ms(c, 10);
        ck_assert_uint_le(used_bytes(c, PRIMARY), 3 * MIB);
    }
    ck_assert_str_eq(cluster_run(c, PRIMARY, "EXISTS a"), "0");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "EXISTS t"), "1");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

static void expect_small_record(cluster *c, const char *command) {
    const repl_stream *stream = cluster_node(c, PRIMARY)->stream;
    uint64_t before = repl_stream_offset(stream);
    cluster_run(c, PRIMARY, "%s", command);
    uint64_t bytes = repl_stream_offset(stream) - before;
    ck_assert_msg(bytes > 0 && bytes < RECORD_LIMIT_BYTES, "%s took %" PRIu64 " bytes", command, bytes);
}

START_TEST(a_change_to_one_member_sends_only_that_member) {
    cluster *c = cluster_start(.replicas = 1);
    fill(c, _i, "key", HUGE);
    for (size_t i = 0; i < COUNT_OF(kinds[_i].changes); i++) expect_small_record(c, kinds[_i].changes[i]);
    expect_small_record(c, "PEXPIRE key 100000");
    expect_small_record(c, "RENAME key renamed");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_change_to_one_register_sends_only_that_register) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "EVAL \"for i = 1, 3000 do redis.call('PFADD', 'key', i) end\" 0");
    expect_small_record(c, "PFCOUNT key");
    expect_small_record(c, "PFADD key one two three");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

__attribute__((constructor)) static void add_suite_for_each_kind(void) {
    runner_add("cluster/types",
               (const TTest *const[]){it_is_counted_in_memory_until_it_expires_unread, it_is_evicted_to_make_room,
                                      a_change_to_one_member_sends_only_that_member, NULL},
               0, COUNT_OF(kinds));
}

SUITE("cluster/hyperloglog", a_change_to_one_register_sends_only_that_register)
