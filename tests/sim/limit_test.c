/* The memory limit, where it takes a slow link or a moved clock to show. */
#include <stdlib.h>

#include "tests/sim/cluster.h"

static size_t data_bytes(const cluster *c) { return cluster_node(c, PRIMARY)->store->used.bytes; }

static uint64_t evicted(const cluster *c) { return cluster_node(c, PRIMARY)->store->counters.evicted; }

START_TEST(lowering_the_limit_evicts_in_slices_and_forces_no_resync) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--maxmemory 512mb --maxmemory-policy allkeys-lru");
    const repl_stream *stream = cluster_node(c, PRIMARY)->stream;
    cluster_fill(c, PRIMARY, "small", 100 * 1000, "value");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_fill(c, PRIMARY, "large", 200, "#100000");
    ck_assert_uint_gt(repl_stream_longest_lag_bytes(stream), 16 * MIB);

    ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG SET maxmemory 1mb buffer-allowance 16mb"), "OK");
    cluster_advance_ms(c, 10);
    cluster_heal(c);
    int rounds = 0;
    for (size_t before; (before = data_bytes(c)) > MIB; rounds++) {
        ck_assert_str_eq(cluster_run(c, PRIMARY, "SET new:%d value", rounds), "OK");
        ck_assert_str_eq(cluster_run(c, PRIMARY, "GET new:%d", rounds), "value");
        ck_assert_uint_le(data_bytes(c), before + KIB);
    }
    ck_assert_int_gt(rounds, 3);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(stream->full_syncs + stream->resumes, 1);
    cluster_advance_ms(c, 200);
    ck_assert_uint_le(stream->lag_limit_bytes, 16 * MIB);
    cluster_stop(c);
}
END_TEST

START_TEST(a_percentage_follows_the_containers_limit) {
    cluster *c = cluster_start(.flags = "--maxmemory 75% --maxmemory-policy allkeys-lru");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG GET maxmemory"), "[maxmemory, 805306368]");
    cluster_fill(c, PRIMARY, "key", 5000, "#1000");
    node_set_machine_bytes(cluster_node(c, PRIMARY), 4 * MIB);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG GET maxmemory"), "[maxmemory, 3145728]");
    CLUSTER_AWAIT(c, data_bytes(c) <= 3 * MIB);

    cluster_run(c, PRIMARY, "CONFIG SET maxmemory 10mb");
    node_set_machine_bytes(cluster_node(c, PRIMARY), GIB);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG GET maxmemory"), "[maxmemory, 10485760]");
    cluster_stop(c);
}
END_TEST

#define NO_ROOM(what)                                                                                                  \
    "-OOM the " what " is larger than buffer-allowance, and the machine or container has no room for it now"

/* A node that has room for 2 MB of buffers, and hardly any more. */
static cluster *start_in_small_container(void) {
    cluster *c = cluster_start(.flags = "--buffer-allowance 2mb");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "RPUSH list #1000000 #1000000 #1000000 #1000000"), "4");
    node_set_machine_bytes(cluster_node(c, PRIMARY), 8 * MIB);
    return c;
}

static void expect(cluster *c, const char *lines, const char *last_reply) {
    ck_assert_str_eq(cluster_run(c, PRIMARY, "%s", lines), last_reply);
}

START_TEST(a_request_that_has_no_room_is_refused_and_the_connection_goes_on) {
    cluster *c = start_in_small_container();
    expect(c, "EXISTS list\nSET a #5000000", NO_ROOM("request"));
    expect(c, "MSET a #1500000 b #1500000 c #1500000 d 1", NO_ROOM("request"));
    expect(c, "MULTI\nSET b 1\nSET a #5000000\nEXEC", "-EXECABORT Transaction discarded because of previous errors.");
    expect(c, "SET a #5000000\nDBSIZE", "1");
    node_set_machine_bytes(cluster_node(c, PRIMARY), 64 * MIB);
    expect(c, "SET a #5000000", "OK");
    cluster_stop(c);
}
END_TEST

START_TEST(only_a_command_that_changes_nothing_loses_a_reply_that_has_no_room) {
    cluster *c = start_in_small_container();
    expect(c, "LRANGE list 0 -1", NO_ROOM("reply"));
    expect(c, "MULTI\nLRANGE list 0 -1\nEXEC", NO_ROOM("reply"));
    expect(c, "SADD set #1000\nSRANDMEMBER set -100000", NO_ROOM("reply"));
    expect(c, "LRANGE list 0 -1\nLLEN list", "4");
    ck_assert_int_eq(*cluster_run(c, PRIMARY, "MULTI\nLRANGE list 0 -1\nSELECT 0\nEXEC"), '[');
    ck_assert_int_eq(*cluster_run(c, PRIMARY, "LPOP list 4"), '[');
    cluster_stop(c);
}
END_TEST

/* Smaller keys take the place of larger ones, so the table more than doubles while the data is at the limit. */
START_TEST(growing_tables_and_collections_set_off_no_wave_of_evictions) {
    static const char *const writes[] = {"SET k%d v EX 1000", "HSET h f%d v", "SADD s %d", "ZADD z 1 m%d",
                                         "RPUSH l %d"};
    cluster *c = cluster_start(.flags = "--maxmemory 2mb --maxmemory-policy allkeys-lru --lru-exact yes");
    cluster_fill(c, PRIMARY, "old", 3000, "#900");
    size_t buckets = cluster_node(c, PRIMARY)->store->keyspaces[0]->table.buckets.count;
    for (int i = 0; i < 20 * 1000; i++) {
        uint64_t before = evicted(c);
        EXPECT(*cluster_run(c, PRIMARY, writes[i % COUNT_OF(writes)], i) != '-');
        EXPECT(evicted(c) - before <= 32 && data_bytes(c) <= 2 * MIB + 32 * KIB);
    }
    ck_assert_uint_gt(cluster_node(c, PRIMARY)->store->keyspaces[0]->table.buckets.count, 2 * buckets);
    cluster_stop(c);
}
END_TEST

START_TEST(a_key_that_is_idle_for_a_year_never_looks_fresh) {
    const char *policies[] = {"allkeys-lru", "allkeys-density"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        cluster *c = cluster_start();
        cluster_run(c, PRIMARY, "CONFIG SET maxmemory-policy %s\nSELECT 3\nSET idle 1", policies[i]);
        for (int64_t day = 1; day <= 365; day++) {
            c->network.now_us += INT64_C(24000) * HOUR_MS;
            int64_t idle_days = strtoll(cluster_run(c, PRIMARY, "OBJECT IDLETIME idle"), NULL, 10) / 86400;
            ck_assert(idle_days <= day && idle_days >= MIN(day, i ? 20 : 60));
        }
        cluster_stop(c);
    }
}
END_TEST

SUITE("cluster/limit", a_request_that_has_no_room_is_refused_and_the_connection_goes_on,
      only_a_command_that_changes_nothing_loses_a_reply_that_has_no_room,
      a_key_that_is_idle_for_a_year_never_looks_fresh, lowering_the_limit_evicts_in_slices_and_forces_no_resync,
      a_percentage_follows_the_containers_limit, growing_tables_and_collections_set_off_no_wave_of_evictions)
