/* The promises about keys, for the fields of a hash. The suite runs once with a small hash, and once with a large one.
 */
#include "tests/sim/cluster.h"

#include "server/store/types/collection.h"

static const int dying_counts[] = {5, 3000};

/* `hash` gets the field `stays`, and the fields 1, 2 and so on, which die together. */
static cluster *with_hash(cluster *c, int dying_count, int ttl_ms) {
    cluster_run(c, PRIMARY,
                "EVAL \"redis.call('HSET', KEYS[1], 'stays', 7) for i = 1, %d do "
                "redis.call('HSETEX', KEYS[1], 'PX', %d, 'FIELDS', 1, i, 100) end\" 1 hash",
                dying_count, ttl_ms);
    cluster_settle(c);
    return c;
}

static size_t fields_held(const cluster *c, int node) {
    return collection_count(store_locate(cluster_node(c, node)->store, 0, SLICE("hash")).entry);
}

static const store_counters *counters(const cluster *c, int node) { return &cluster_node(c, node)->store->counters; }

static void expect_only_the_live_field(cluster *c, int node) {
    static const char *const reads[][2] = {
        {"HLEN hash", "1"},
        {"HGET hash 1", "(nil)"},
        {"HMGET hash 2 stays", "[(nil), 7]"},
        {"HEXISTS hash 3", "0"},
        {"HSTRLEN hash 4", "0"},
        {"HKEYS hash", "[stays]"},
        {"HGETALL hash", "[stays, 7]"},
        {"HSCAN hash 0 COUNT 10000", "[0, [stays, 7]]"},
        {"HRANDFIELD hash", "stays"},
        {"HRANDFIELD hash 3", "[stays]"},
        {"HRANDFIELD hash -2", "[stays, stays]"},
        {"HPTTL hash FIELDS 2 5 stays", "[-2, -1]"},
        {"SORT_RO names BY nosort GET *->5 GET *->stays", "[(nil), 7]"},
        {"EVAL_RO \"return #redis.call('DUMP', KEYS[1])\" 1 hash", "20"},
    };
    for (size_t i = 0; i < COUNT_OF(reads); i++) ck_assert_str_eq(cluster_run(c, node, "%s", reads[i][0]), reads[i][1]);
}

START_TEST(a_cut_off_replica_hides_dead_fields_but_keeps_them) {
    cluster *c = with_hash(cluster_start(.replicas = 1), dying_counts[_i], 100);
    cluster_run(c, PRIMARY, "RPUSH names hash");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "HGET hash 1"), "100");
    cluster_advance_ms(c, 101);
    expect_only_the_live_field(c, REPLICA(0));
    ck_assert_uint_eq(fields_held(c, REPLICA(0)), dying_counts[_i] + 1);

    cluster_heal(c);
    cluster_expect_same_data(c);
    ck_assert_uint_eq(fields_held(c, REPLICA(0)), 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_paused_primary_hides_dead_fields_but_keeps_them) {
    cluster *c = with_hash(cluster_start(), dying_counts[_i], 100);
    cluster_run(c, PRIMARY, "RPUSH names hash\nCLIENT PAUSE 1000 WRITE");
    cluster_advance_ms(c, 101);
    expect_only_the_live_field(c, PRIMARY);
    ck_assert_uint_eq(fields_held(c, PRIMARY), dying_counts[_i] + 1);
    cluster_advance_ms(c, 1000);
    ck_assert_uint_eq(fields_held(c, PRIMARY), 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_hash_whose_fields_are_all_dead_is_a_dead_key) {
    cluster *c = with_hash(cluster_start(.replicas = 1, .flags = "--active-expire off"), dying_counts[_i], 100);
    cluster_run(c, PRIMARY, "HDEL hash stays");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 101);
    for (int node = PRIMARY; node <= REPLICA(0); node++)
        ck_assert_str_eq(cluster_run(c, node, "MULTI\nEXISTS hash\nTYPE hash\nKEYS *\nSCAN 0\nRANDOMKEY\nEXEC"),
                         "[0, none, [], [0, []], (nil)]");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "RPUSH hash element"), "1");
    cluster_heal(c);
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(writes_take_a_dead_field_for_absent) {
    cluster *c = with_hash(cluster_start(.replicas = 1, .flags = "--active-expire off"), dying_counts[_i], 100);
    cluster_advance_ms(c, 101);
    ck_assert_str_eq(cluster_run(c, PRIMARY,
                                 "MULTI\nHDEL hash 1\nHPERSIST hash FIELDS 1 1\nHGETDEL hash FIELDS 1 1\n"
                                 "HSETEX hash FXX FIELDS 1 1 x\nHSET hash 2 x\nHSETNX hash 3 x\nHINCRBY hash 4 1\n"
                                 "HSETEX hash KEEPTTL FIELDS 1 5 x\nHPTTL hash FIELDS 4 2 3 4 5\n"
                                 "COPY hash copy\nHLEN copy\nEXEC"),
                     "[0, [-2], [(nil)], 0, 1, 1, 1, 1, [-1, -1, -1, -1], 1, 5]");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(unread_fields_are_reclaimed_on_time_wherever_their_hash_has_gone) {
    cluster *c = with_hash(cluster_start(.replicas = 1), dying_counts[_i], 1000);
    cluster_run(c, PRIMARY, "COPY hash copy\nMOVE copy 1\nRENAME hash renamed\nSWAPDB 0 2");
    cluster_fill(c, PRIMARY, "key", 2000, "value");
    CLUSTER_AWAIT(c, counters(c, PRIMARY)->expired_fields == 2 * (uint64_t)dying_counts[_i]);
    ck_assert_uint_le(histogram_percentile(&counters(c, PRIMARY)->field_lateness_us, 100), 10 * 1000);
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_dead_field_read_on_a_replica_is_reported) {
    cluster *c = with_hash(cluster_start(.replicas = 1, .flags = "--active-expire off"), dying_counts[_i], 100);
    cluster_advance_ms(c, 2000);
    ck_assert_uint_eq(counters(c, PRIMARY)->expired_fields, 0);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "HGET hash 1"), "(nil)");
    cluster_expect_same_data(c);
    ck_assert_uint_ge(counters(c, PRIMARY)->expired_fields, dying_counts[0]);
    cluster_stop(c);
}
END_TEST

/* Time passes whenever the node looks at its clock, as it does while a script runs. */
START_TEST(a_script_pins_fields) {
    cluster *c = with_hash(cluster_start(), dying_counts[_i], MINUTE_MS);
    ck_assert_str_eq(cluster_run(c, PRIMARY,
                                 "EVAL \"redis.call('HPEXPIRE', KEYS[1], 1, 'FIELDS', 1, 1) for i = 1, 1e7 do end "
                                 "return redis.call('HGET', KEYS[1], 1)\" 1 hash"),
                     "100");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "HGET hash 1"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(a_script_that_is_undone_restores_deadlines) {
    cluster *c = with_hash(cluster_start(.replicas = 1, .flags = "--script-max-memory 1mb"), dying_counts[_i], 100);
    uint64_t before = cluster_digest(c, PRIMARY);
    const char *reply = cluster_run(
        c, PRIMARY,
        "EVAL \"for i = 1, %d do redis.call('HPERSIST', KEYS[1], 'FIELDS', 1, i) end redis.call('HSET', KEYS[1], 2, 2) "
        "redis.call('HPEXPIRE', KEYS[1], 5, 'FIELDS', 1, 'stays') redis.call('SETBIT', 'huge', 1e9, 1)\" 1 hash",
        dying_counts[_i]);
    ck_assert_msg(strstr(reply, "script-max-memory"), "%s", reply);
    ck_assert_uint_eq(cluster_digest(c, PRIMARY), before);
    cluster_advance_ms(c, 110);
    ck_assert_uint_eq(fields_held(c, PRIMARY), 1);
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(a_field_that_dies_fails_watch_and_invalidates_on_a_cut_off_replica) {
    cluster *c = with_hash(cluster_start(.replicas = 1), dying_counts[_i], 100);
    cluster_cut(c, PRIMARY, REPLICA(0));
    caller *reader = cluster_connect(c, REPLICA(0));
    caller_queue(reader, SLICE("HELLO 3"));
    caller_queue(reader, SLICE("CLIENT TRACKING ON"));
    caller_queue(reader, SLICE("HGET hash 1"));
    for (int i = 0; i < 3; i++) cluster_await_reply(c, reader);
    cluster_run(c, REPLICA(0), "WATCH hash");
    ck_assert_str_eq(cluster_await_reply(c, reader), "[invalidate, [hash]]");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "MULTI\nPING\nEXEC"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(no_live_key_is_evicted_for_dead_fields) {
    cluster *c = cluster_start(.flags = "--active-expire off --maxmemory 4mb --maxmemory-policy allkeys-lru");
    cluster_fill(c, PRIMARY, "old", 1000, "#1000");
    for (int i = 0; i < 1500; i++)
        cluster_run(c, PRIMARY, "HSET h%d stays 1\nHSETEX h%d PX 5000 FIELDS 1 %d #1000", i / dying_counts[_i],
                    i / dying_counts[_i], i);
    cluster_advance_ms(c, 5001);
    cluster_fill(c, PRIMARY, "new", 2000, "#1000");
    ck_assert_uint_gt(counters(c, PRIMARY)->expired_fields, 300);
    ck_assert_uint_eq(counters(c, PRIMARY)->evicted, 0);
    cluster_stop(c);
}
END_TEST

START_TEST(deadlines_outlast_a_restart_and_a_promotion) {
    cluster *c = cluster_start(.replicas = 1, .has_disks = true, .flags = "--appendonly yes");
    with_hash(c, dying_counts[_i], MINUTE_MS);
    uint64_t before = cluster_digest(c, PRIMARY);
    cluster_run(c, REPLICA(0), "SAVE");
    cluster_crash(c, PRIMARY);
    cluster_restart(c, REPLICA(0));
    CLUSTER_AWAIT(c, cluster_digest(c, REPLICA(0)) == before);
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_advance_ms(c, MINUTE_MS / 2);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "HGET hash 1"), "100");
    cluster_advance_ms(c, MINUTE_MS / 2);
    ck_assert_uint_eq(fields_held(c, REPLICA(0)), 1);
    cluster_stop(c);
}
END_TEST

__attribute__((constructor)) static void add_suite_for_each_size(void) {
    runner_add("cluster/field_expiry",
               (const TTest *const[]){
                   a_cut_off_replica_hides_dead_fields_but_keeps_them,
                   a_paused_primary_hides_dead_fields_but_keeps_them, a_hash_whose_fields_are_all_dead_is_a_dead_key,
                   writes_take_a_dead_field_for_absent,
                   unread_fields_are_reclaimed_on_time_wherever_their_hash_has_gone,
                   a_dead_field_read_on_a_replica_is_reported, a_script_pins_fields,
                   a_script_that_is_undone_restores_deadlines,
                   a_field_that_dies_fails_watch_and_invalidates_on_a_cut_off_replica,
                   no_live_key_is_evicted_for_dead_fields, deadlines_outlast_a_restart_and_a_promotion, NULL},
               0, COUNT_OF(dying_counts));
}
