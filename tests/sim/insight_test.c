#include "tests/sim/cluster.h"

static const insight *insight_of(const cluster *c) { return &cluster_node(c, PRIMARY)->insight; }

static double share_missed(const cluster *c) {
    miss_point points[MISS_CURVE_POINTS];
    misses_curve(&insight_of(c)->misses, points);
    return points[MISS_CURVE_POINTS - 1].share;
}

START_TEST(the_curve_of_misses_covers_the_last_hour) {
    cluster *c = cluster_start(.flags = "--maxmemory 2mb");
    c->plan.step_ms = 1000;
    const misses *misses = &insight_of(c)->misses;
    cluster_run(c, PRIMARY, "SET held 1\nMGET absent absent absent");
    cluster_advance_ms(c, (int64_t)31 * MINUTE_MS);
    cluster_run(c, PRIMARY, "GET held");
    cluster_advance_ms(c, (int64_t)23 * MINUTE_MS);
    ck_assert_uint_eq(misses_covered_reads(misses), 4);
    ck_assert_double_eq(share_missed(c), 0.75);

    cluster_advance_ms(c, (int64_t)7 * MINUTE_MS);
    ck_assert_uint_eq(misses_covered_reads(misses), 1);
    ck_assert_double_eq(share_missed(c), 0);

    cluster_advance_ms(c, (int64_t)31 * MINUTE_MS);
    ck_assert_uint_eq(misses_covered_reads(misses), 0);
    cluster_stop(c);
}
END_TEST

static uint64_t uses_by(cluster *c, const char *commands) {
    uint64_t before = insight_of(c)->misses.miniature.uses;
    cluster_run(c, PRIMARY, "%s", commands);
    return insight_of(c)->misses.miniature.uses - before;
}

START_TEST(a_simulated_command_uses_each_key_once_at_its_final_size) {
    cluster *c = cluster_start(.flags = "--maxmemory 2mb --lru-exact yes");
    cluster_run(c, PRIMARY, "SADD set first");
    const miniature_cache *largest = &insight_of(c)->misses.miniature.caches[MINIATURE_SIZES - 1];
    size_t bytes = largest->bytes;
    char long_name[200] = {0}, command[256];
    snprintf(command, sizeof command, "SADD set a b c %s", (char *)memset(long_name, 'x', sizeof long_name - 1));
    ck_assert_uint_eq(uses_by(c, command), 1);
    ck_assert_uint_ge(largest->bytes, bytes + sizeof long_name);
    ck_assert_uint_eq(uses_by(c, "MULTI\nSADD set d e\nSADD set f g\nEXEC"), 2);
    ck_assert_uint_eq(uses_by(c, "MSET one 1 two 2"), 2);

    cluster_run(c, PRIMARY, "MULTI\nSADD set h\nDEL set one two\nEXEC");
    ck_assert_uint_eq(largest->count, 0);
    cluster_run(c, PRIMARY, "SELECT 1\nSET kept 1\nSELECT 0\nMULTI\nSADD set i\nFLUSHDB\nEXEC");
    ck_assert_uint_eq(largest->count, 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_report_goes_early_once_many_keys_were_removed_or_read) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_fill(c, PRIMARY, "key", 100, "value");
    cluster_advance_ms(c, 200);
    cluster_run(c, REPLICA(0), "GET key:0");
    cluster_run(c, PRIMARY, "DEL key:1");
    cluster_advance_ms(c, 5);
    ck_assert_uint_eq(insight_of(c)->host.replica_reads, 0);
    cluster_run(c, PRIMARY, "DEL key:2 key:3");
    cluster_advance_ms(c, 5);
    ck_assert_uint_eq(insight_of(c)->host.replica_reads, 1);

    cluster_run(c, REPLICA(0), "MGET a b c d e f g h i j k l m n o");
    cluster_advance_ms(c, 8);
    ck_assert_uint_eq(insight_of(c)->host.replica_reads, 16);
    cluster_stop(c);
}
END_TEST

/* The key is read in both samples, which costs over 2,000 bytes each time. */
static uint64_t reads_reported_of(cluster *c, int count) {
    uint64_t before = insight_of(c)->host.replica_reads;
    for (int i = 0; i < count; i++) {
        cluster_run(c, REPLICA(0), "GET #1000");
        cluster_advance_ms(c, 50);
    }
    return insight_of(c)->host.replica_reads - before;
}

START_TEST(samples_keep_to_the_budget_for_reads) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--repl-reads-budget 0");
    cluster_advance_ms(c, 200);
    ck_assert_uint_eq(reads_reported_of(c, 10), 0);

    cluster_run(c, PRIMARY, "CONFIG SET repl-reads-budget 10000");
    uint64_t reads = reads_reported_of(c, 200); /* ten seconds */
    ck_assert_uint_ge(reads, 40);
    ck_assert_uint_le(reads, 60);

    cluster_run(c, PRIMARY, "CONFIG SET repl-reads-budget 1mb");
    cluster_advance_ms(c, 200);
    ck_assert_uint_eq(reads_reported_of(c, 10), 10);
    cluster_stop(c);
}
END_TEST

START_TEST(only_the_primarys_budget_counts_in_a_chain) {
    cluster *c = cluster_start(.replicas = 2);
    cluster_follow(c, REPLICA(1), REPLICA(0));
    cluster_settle(c);
    cluster_run(c, REPLICA(0), "CONFIG SET repl-reads-budget 0");
    cluster_advance_ms(c, 300);
    cluster_run(c, REPLICA(1), "GET key");
    cluster_advance_ms(c, 200);
    ck_assert_uint_eq(insight_of(c)->host.replica_reads, 1);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/insight", the_curve_of_misses_covers_the_last_hour,
      a_simulated_command_uses_each_key_once_at_its_final_size, a_report_goes_early_once_many_keys_were_removed_or_read,
      samples_keep_to_the_budget_for_reads, only_the_primarys_budget_counts_in_a_chain)
