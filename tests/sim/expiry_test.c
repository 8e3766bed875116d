#include <stdlib.h>

#include "tests/sim/cluster.h"

static caller *subscribe(cluster *c, int node, const char *pattern) {
    caller *listener = cluster_connect(c, node);
    char line[64];
    snprintf(line, sizeof line, "PSUBSCRIBE %s", pattern);
    caller_queue(listener, slice_of(line));
    ck_assert(starts_with(cluster_await_reply(c, listener), "[psubscribe"));
    return listener;
}

static const store_counters *counters(const cluster *c, int node) { return &cluster_node(c, node)->store->counters; }

START_TEST(cut_off_replica_hides_a_dead_key_but_keeps_it) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET lock owner PX 100");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET lock"), "owner");

    cluster_advance_ms(c, 101);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET lock"), "(nil)");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "MULTI\nEXISTS lock\nTTL lock\nKEYS *\nSCAN 0\nRANDOMKEY\nEXEC"),
                     "[0, -2, [], [0, []], (nil)]");
    ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), 1);

    cluster_heal(c);
    cluster_settle(c);
    ck_assert_uint_eq(cluster_keys_held(c, REPLICA(0)), 0);
    cluster_stop(c);
}
END_TEST

START_TEST(few_short_lives_among_many_long_ones_end_on_time) {
    cluster *c = cluster_start(.flags = "--notify-keyspace-events Ex");
    caller *listener = subscribe(c, PRIMARY, "__keyevent@0__:expired");
    cluster_fill(c, PRIMARY, "long", 20000, "value EX 3600");
    int64_t deadline_ms = cluster_node(c, PRIMARY)->clock.now.ms + 250;
    char rest[64];
    snprintf(rest, sizeof rest, "value PXAT %" PRId64, deadline_ms);
    cluster_fill(c, PRIMARY, "short", 1000, rest);

    for (int i = 0; i < 1000; i++) {
        EXPECT(strstr(cluster_await_reply(c, listener), "short:"));
        int64_t late_ms = cluster_node(c, PRIMARY)->clock.now.ms - deadline_ms;
        EXPECT(late_ms >= 0 && late_ms <= 5);
    }
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), 20000);
    cluster_stop(c);
}
END_TEST

START_TEST(a_dead_key_read_on_any_replica_is_dropped_everywhere) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--active-expire off");
    cluster_boot(c, REPLICA(1), REPLICA(0));
    cluster_fill(c, PRIMARY, "key", 2, "value PX 100");
    cluster_advance_ms(c, 2000);
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), 2 - i);
        ck_assert_str_eq(cluster_run(c, REPLICA(i), "GET key:%d", i), "(nil)");
        cluster_advance_ms(c, 2);
        cluster_expect_same_data(c);
    }
    ck_assert_uint_eq(cluster_keys_held(c, PRIMARY), 0);
    ck_assert_uint_eq(counters(c, PRIMARY)->expired_reported, 2);
    cluster_stop(c);
}
END_TEST

START_TEST(a_report_that_races_with_an_extension_deletes_nothing) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET lock owner PX 100");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_run(c, PRIMARY, "PEXPIRE lock 5000");
    cluster_advance_ms(c, 101);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET lock"), "(nil)");

    cluster_heal(c);
    cluster_settle(c);
    ck_assert_uint_eq(counters(c, PRIMARY)->reports_rejected, 1);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET lock"), "owner");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET lock"), "owner");
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_announces_why_a_key_went) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--notify-keyspace-events Kgxe --maxmemory-policy allkeys-lru");
    caller *listener = subscribe(c, REPLICA(0), "*:key");
    cluster_run(c, PRIMARY, "SET key value PX 10");
    ck_assert_str_eq(cluster_await_reply(c, listener), "[pmessage, *:key, __keyspace@0__:key, expire]");
    ck_assert_str_eq(cluster_await_reply(c, listener), "[pmessage, *:key, __keyspace@0__:key, expired]");
    cluster_run(c, PRIMARY, "SET key value\nDEL key");
    ck_assert_str_eq(cluster_await_reply(c, listener), "[pmessage, *:key, __keyspace@0__:key, del]");
    cluster_run(c, PRIMARY, "SET key #3000000\nCONFIG SET maxmemory 2mb");
    ck_assert_str_eq(cluster_await_reply(c, listener), "[pmessage, *:key, __keyspace@0__:key, evicted]");
    cluster_stop(c);
}
END_TEST

START_TEST(stepping_the_wall_clock_ends_no_lock_early) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_run(c, PRIMARY, "SET lock owner EX 60");
    long long unix_deadline_ms = strtoll(cluster_run(c, PRIMARY, "PEXPIRETIME lock"), NULL, 10);
    cluster_step_wall_ms(c, PRIMARY, HOUR_MS);

    cluster_advance_ms(c, MINUTE_MS - 100);
    for (int node = PRIMARY; node <= REPLICA(0); node++) {
        long long moved_ms = strtoll(cluster_run(c, node, "PEXPIRETIME lock"), NULL, 10) - unix_deadline_ms;
        ck_assert_int_le(llabs(moved_ms - HOUR_MS), 1);
        ck_assert_str_eq(cluster_run(c, node, "GET lock"), "owner");
    }
    cluster_advance_ms(c, 101);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET lock"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(replicas_with_wrong_wall_clocks_agree_with_their_primary_even_once_promoted) {
    cluster *c = cluster_start(.flags = "--active-expire off");
    for (int i = 0; i < 2; i++) {
        cluster_step_wall_ms(c, REPLICA(i), i ? 5 * MINUTE_MS : -5 * MINUTE_MS);
        cluster_boot(c, REPLICA(i), PRIMARY);
    }
    cluster_settle(c);
    cluster_run(c, PRIMARY, "SET short value PX 500\nSET long value PX 1000");
    cluster_advance_ms(c, 490);
    for (int i = 0; i < 2; i++) ck_assert_str_eq(cluster_run(c, REPLICA(i), "EXISTS short long"), "2");
    cluster_advance_ms(c, 11);
    for (int i = 0; i < 2; i++) ck_assert_str_eq(cluster_run(c, REPLICA(i), "EXISTS short long"), "1");

    for (int i = 0; i < 2; i++) cluster_follow(c, REPLICA(i), NOBODY);
    cluster_advance_ms(c, 480);
    for (int i = 0; i < 2; i++) ck_assert_str_eq(cluster_run(c, REPLICA(i), "GET long"), "value");
    cluster_advance_ms(c, 20);
    for (int i = 0; i < 2; i++) ck_assert_str_eq(cluster_run(c, REPLICA(i), "GET long"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(no_live_key_is_evicted_while_dead_ones_hold_memory) {
    cluster *c = cluster_start(.flags = "--active-expire off --maxmemory 4mb --maxmemory-policy allkeys-lru");
    cluster_fill(c, PRIMARY, "old", 1000, "#1000");
    cluster_fill(c, PRIMARY, "dead", 2000, "#1000 PX 100");
    cluster_advance_ms(c, 101);
    cluster_fill(c, PRIMARY, "new", 2000, "#1000");
    ck_assert_uint_gt(counters(c, PRIMARY)->expired_active, 1000);
    ck_assert_uint_eq(counters(c, PRIMARY)->evicted, 0);
    ck_assert_uint_le(cluster_node(c, PRIMARY)->store->used.bytes, 4 * MIB);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/expiry", cut_off_replica_hides_a_dead_key_but_keeps_it, few_short_lives_among_many_long_ones_end_on_time,
      a_dead_key_read_on_any_replica_is_dropped_everywhere, a_report_that_races_with_an_extension_deletes_nothing,
      a_replica_announces_why_a_key_went, stepping_the_wall_clock_ends_no_lock_early,
      replicas_with_wrong_wall_clocks_agree_with_their_primary_even_once_promoted,
      no_live_key_is_evicted_while_dead_ones_hold_memory)
