#include <stdlib.h>

#include "tests/sim/cluster.h"

#define UNDER(policy) "--maxmemory 2mb --maxmemory-policy " policy

enum { HOT_KEYS = 1000 };

static const char *const policies[] = {
    UNDER("allkeys-lru"),
    UNDER("allkeys-lru --lru-exact yes"),
    UNDER("allkeys-lfu"),
    UNDER("allkeys-density"),
};

enum { POLICY_COUNT = sizeof policies / sizeof *policies };

static const read_counters *reports_of(const cluster *c, int node) { return &cluster_node(c, node)->stream->reads; }

static const char *run_on_keys(cluster *c, int node, const char *command, const char *prefix, int count) {
    buffer line = {0};
    for (int i = 0; i < count; i++) buffer_print(&line, " %s:%d", prefix, i);
    const char *reply = cluster_run(c, node, "%s%s", command, buffer_text(&line));
    buffer_free(&line);
    return reply;
}

static long count_hot(cluster *c, int node) {
    return strtol(run_on_keys(c, node, "EXISTS", "hot", HOT_KEYS), NULL, 10);
}

/* Ten rounds are about as much as the limit holds. */
static void write_cold(cluster *c, int node, int round) {
    char prefix[32];
    snprintf(prefix, sizeof prefix, "cold%d", round);
    cluster_fill(c, node, prefix, 400, "#400");
    cluster_advance_ms(c, 10);
}

static void read_hot_among_cold_writes(cluster *c, int reader, int rounds) {
    cluster_fill(c, PRIMARY, "hot", HOT_KEYS, "#400");
    for (int round = 0; round < rounds; round++) {
        cluster_settle(c);
        run_on_keys(c, reader, "MGET", "hot", HOT_KEYS);
        cluster_advance_ms(c, 10);
        write_cold(c, PRIMARY, round);
    }
}

static cluster *start_chain(const char *flags) {
    cluster *c = cluster_start(.replicas = 1, .flags = flags);
    cluster_boot(c, REPLICA(1), REPLICA(0));
    cluster_settle(c);
    return c;
}

/* How many keys the primary is told of when the replica runs this. */
static uint64_t reported(cluster *c, int node, const char *commands) {
    cluster_settle(c);
    uint64_t before = reports_of(c, PRIMARY)->received;
    cluster_run(c, node, "%s", commands);
    cluster_advance_ms(c, 8);
    return reports_of(c, PRIMARY)->received - before;
}

START_TEST(keys_read_only_on_a_replica_outlast_cold_writes) {
    for (int i = 0; i < POLICY_COUNT; i++)
        for (int reader = REPLICA(0); reader <= REPLICA(1); reader++) {
            cluster *c = start_chain(policies[i]);
            read_hot_among_cold_writes(c, reader, 25);
            const store_counters *counters = &cluster_node(c, PRIMARY)->store->counters;
            ck_assert_uint_gt(counters->evicted, 5000);
            ck_assert_uint_eq(counters->hits + counters->misses, 0);
            ck_assert_int_ge(count_hot(c, PRIMARY), 980);
            cluster_stop(c);
        }
}
END_TEST

START_TEST(without_a_budget_they_do_not) {
    cluster *c = cluster_start(.replicas = 1, .flags = UNDER("allkeys-lru --repl-reads-budget 0"));
    read_hot_among_cold_writes(c, REPLICA(0), 25);
    ck_assert_int_lt(count_hot(c, PRIMARY), 100);
    cluster_stop(c);
}
END_TEST

START_TEST(a_promoted_replica_evicts_by_the_reads_that_it_served_or_passed_up) {
    for (int i = 0; i < POLICY_COUNT; i++)
        for (int reader = REPLICA(0); reader <= REPLICA(1); reader++) {
            cluster *c = start_chain(policies[i]);
            read_hot_among_cold_writes(c, reader, 8);
            cluster_follow(c, REPLICA(0), NOBODY);
            for (int round = 8; round < 11; round++) write_cold(c, REPLICA(0), round);
            ck_assert_uint_gt(cluster_node(c, REPLICA(0))->store->counters.evicted, 500);
            ck_assert_int_ge(count_hot(c, REPLICA(0)), 950);
            cluster_stop(c);
        }
}
END_TEST

START_TEST(a_write_is_one_use_on_a_replica_too) {
    cluster *c = cluster_start(.replicas = 1, .flags = UNDER("allkeys-lfu --lfu-log-factor 0 --lfu-decay-time 0"));
    cluster_run(c, PRIMARY, "HSET hash a 1 b 2\nSET text 1\nHSET hash c 3 d 4\nSET text 2\nHDEL hash a b");
    cluster_settle(c);
    for (int node = PRIMARY; node <= REPLICA(0); node++)
        ck_assert_str_eq(cluster_run(c, node, "MULTI\nOBJECT FREQ hash\nOBJECT FREQ text\nEXEC"), "[7, 6]");
    cluster_stop(c);
}
END_TEST

START_TEST(reports_follow_the_primarys_options_at_once) {
    static const struct {
        const char *options;
        uint64_t keys;
    } steps[] = {
        {"maxmemory-policy allkeys-lru", 0},  {"maxmemory 10mb", 2},
        {"maxmemory-policy volatile-lfu", 3}, {"maxmemory-policy allkeys-random", 0},
        {"maxmemory-policy volatile-lru", 2}, {"maxmemory-policy volatile-ttl", 0},
        {"maxmemory-policy allkeys-lfu", 3},  {"maxmemory 0", 0},
    };
    cluster *c = start_chain(NULL);
    cluster_run(c, PRIMARY, "MSET a 1 b 2");
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG SET %s", steps[i].options), "OK");
        ck_assert_uint_eq(reported(c, REPLICA(1), "MGET a b a"), steps[i].keys);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(only_uses_of_live_keys_are_reported) {
    cluster *c = cluster_start(.replicas = 1, .flags = UNDER("allkeys-lru"));
    cluster_run(c, PRIMARY, "SET a 1\nSELECT 1\nSET a 1");
    ck_assert_uint_eq(reported(c, REPLICA(0), "GET absent\nEXISTS a\nTTL a\nTYPE a\nOBJECT IDLETIME a\nKEYS *"), 0);
    ck_assert_uint_eq(reported(c, REPLICA(0), "CLIENT NO-TOUCH ON\nGET a"), 0);
    ck_assert_uint_eq(reported(c, REPLICA(0), "TOUCH a\nCLIENT NO-TOUCH OFF"), 1);
    cluster_advance_ms(c, 5000);
    ck_assert_uint_eq(reported(c, REPLICA(0), "MULTI\nGET a\nSELECT 1\nGET a\nEXEC"), 2);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "OBJECT IDLETIME a"), "0");
    cluster_stop(c);
}
END_TEST

START_TEST(a_late_report_neither_deletes_nor_revives) {
    cluster *c = cluster_start(.replicas = 1, .flags = UNDER("allkeys-lru --active-expire off"));
    cluster_run(c, PRIMARY, "SET dying 1 PX 100\nSET deleted 1");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "MGET dying deleted"), "[1, 1]");
    cluster_run(c, PRIMARY, "DEL deleted");
    cluster_advance_ms(c, 200);
    cluster_heal(c);
    CLUSTER_AWAIT(c, reports_of(c, PRIMARY)->received == 2);
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), 1);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "EXISTS dying deleted"), "0");
    cluster_stop(c);
}
END_TEST

START_TEST(over_the_budget_replicas_send_an_even_sample) {
    enum { REPLICAS = 3, KEYS = 1000, ROUNDS = 100, PARTS = 4, BUDGET_BYTES = 300000, SMALLEST_COST_BYTES = 8 + 5 };
    cluster *c = cluster_start(.replicas = REPLICAS, .flags = UNDER("allkeys-lfu --lfu-log-factor 0 --lfu-decay-time 0"
                                                                    " --repl-reads-budget 300000"));
    cluster_fill(c, PRIMARY, "key", KEYS, "value");
    cluster_settle(c);
    int64_t began_us = c->network.now_us;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < REPLICAS; i++) run_on_keys(c, REPLICA(i), "MGET", "key", KEYS);
        cluster_advance_ms(c, 10);
    }
    cluster_advance_ms(c, 50);

    /* An idle link saves up a second's worth. */
    double allowed = BUDGET_BYTES * (1 + (double)(c->network.now_us - began_us) / 1e6) / SMALLEST_COST_BYTES;
    uint64_t received = reports_of(c, PRIMARY)->received, dropped = 0;
    for (int i = 0; i < REPLICAS; i++) dropped += reports_of(c, REPLICA(i))->dropped;
    ck_assert(received < allowed && received > allowed / 3);
    ck_assert_uint_eq(received + dropped, (uint64_t)REPLICAS * ROUNDS * KEYS);

    double uses[PARTS] = {0};
    for (int i = 0; i < KEYS; i++)
        uses[i * PARTS / KEYS] += strtod(cluster_run(c, PRIMARY, "OBJECT FREQ key:%d", i), NULL) - 5;
    for (int i = 0; i < PARTS; i++) ck_assert_double_eq_tol(uses[i] * PARTS / (double)received, 1, 0.1);
    cluster_stop(c);
}
END_TEST

START_TEST(reports_do_not_pile_up_in_front_of_acknowledgements) {
    cluster *c = cluster_start(.replicas = 1, .flags = UNDER("allkeys-lru"));
    cluster_fill(c, PRIMARY, "key", 1000, "value");
    cluster_settle(c);
    c->machines[PRIMARY].is_frozen = true;
    for (int round = 0; round < 100; round++) {
        run_on_keys(c, REPLICA(0), "MGET", "key", 1000);
        cluster_advance_ms(c, 5);
    }
    ck_assert_uint_le(cluster_receiver(c, REPLICA(0))->read_reports.sent_bytes, (uint64_t)2 * READS_LIMIT_BYTES);
    ck_assert_uint_gt(reports_of(c, REPLICA(0))->dropped, 10000);

    c->machines[PRIMARY].is_frozen = false;
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SET a 1\nWAIT 1 20"), "1");
    cluster_advance_ms(c, 20);
    ck_assert_uint_eq(reported(c, REPLICA(0), "GET a"), 1);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/reads", keys_read_only_on_a_replica_outlast_cold_writes, without_a_budget_they_do_not,
      a_promoted_replica_evicts_by_the_reads_that_it_served_or_passed_up, a_write_is_one_use_on_a_replica_too,
      reports_follow_the_primarys_options_at_once, only_uses_of_live_keys_are_reported,
      a_late_report_neither_deletes_nor_revives, over_the_budget_replicas_send_an_even_sample,
      reports_do_not_pile_up_in_front_of_acknowledgements)
