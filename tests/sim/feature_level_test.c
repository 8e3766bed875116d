/* A group with an older node. A node here is made old by lowering its level, and a command new by a row of this test's.
 * tests/integration/test_upgrade.py has the same with a real build of the last release. */
#include "replication/feature_level.h"

#include "server/store/change.h"
#include "tests/sim/cluster.h"
#include "tests/sim/sentinel.h"

static void new_set(call *call) {
    key_ref key = call_find_any(call, call->args[1]);
    if (!key.entry) store_put_string(&key, SLICE("new"), NEVER);
    reply_ok(call->reply);
}

static const command rows[] = {
    {"newset", new_set, .arity = 2, .keys = KEY_AT(1), .flags = WRITES, .feature_level = FEATURE_LEVEL},
    {0},
};

static const command_family new_commands = {GROUP_STRING, rows};

static void downgrade(cluster *c, int node) {
    cluster_node(c, node)->stream->feature_level = 0;
    receiver_disconnect(cluster_node(c, node)->failover.receiver, "it has been downgraded");
    cluster_advance_ms(c, 1000);
}

static cluster *with_new_command(cluster *c) {
    dispatcher_register(cluster_node(c, PRIMARY)->dispatcher, &new_commands, NULL);
    return c;
}

static void expect_refusal(cluster *c, const char *lines, int old_node) {
    const char *reply = cluster_run(c, PRIMARY, "%s", lines);
    char port[32];
    snprintf(port, sizeof port, ":%d runs", FIRST_PORT + old_node);
    ck_assert_msg(strstr(reply, "older release") && strstr(reply, port), "%s", reply);
}

START_TEST(a_new_command_waits_for_every_replica_of_a_chain) {
    cluster *c = with_new_command(cluster_start(.replicas = 2, .flags = "--repl-timeout 5"));
    cluster_follow(c, REPLICA(1), REPLICA(0));
    downgrade(c, REPLICA(1));
    expect_refusal(c, "NEWSET a", REPLICA(1));
    expect_refusal(c, "EVAL \"return redis.call('NEWSET', 'a')\" 0", REPLICA(1));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SET b 1"), "OK");
    cluster_expect_same_data(c);

    cluster_crash(c, REPLICA(1));
    cluster_advance_ms(c, 3000);
    expect_refusal(c, "NEWSET a", REPLICA(1));
    cluster_advance_ms(c, 10 * 1000);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "NEWSET a"), "OK");
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_that_is_too_old_for_the_data_is_refused_and_keeps_its_own) {
    cluster *c = with_new_command(cluster_start(.replicas = 2));
    cluster_follow(c, REPLICA(1), REPLICA(0));
    cluster_run(c, PRIMARY, "SET a 1\nNEWSET a");
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->data_level, 0); /* it changed nothing */
    cluster_advance_ms(c, 1000);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "NEWSET b"), "OK");
    cluster_settle(c);

    downgrade(c, REPLICA(1));
    cluster_run(c, PRIMARY, "SET a 2");
    cluster_advance_ms(c, 1000);
    ck_assert_ptr_nonnull(
        strstr(cluster_receiver(c, REPLICA(1))->problem, "has feature level 0, and the data needs level"));
    ck_assert_str_eq(cluster_run(c, REPLICA(1), "GET a"), "1");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET a"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(a_new_command_waits_for_a_voter_however_long_it_is_away) {
    cluster *c = with_new_command(cluster_start(.replicas = 2, .has_disks = true, .flags = "--repl-timeout 5"));
    for (int node = 0; node < 3; node++) cluster_run(c, node, SENTINEL_HELLO);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    downgrade(c, REPLICA(1));
    cluster_crash(c, REPLICA(1));
    cluster_advance_ms(c, 20 * 1000);
    expect_refusal(c, "NEWSET a", REPLICA(1));
    cluster_boot(c, REPLICA(1), PRIMARY);
    cluster_advance_ms(c, 2000);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "NEWSET a"), "OK");
    cluster_stop(c);
}
END_TEST

START_TEST(an_older_replica_gets_the_long_names_of_a_group_in_full) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_node(c, REPLICA(0))->stream->feature_level = 2;
    receiver_disconnect(cluster_node(c, REPLICA(0))->failover.receiver, "it has been downgraded");
    cluster_advance_ms(c, 1000);
    cluster_run(c, PRIMARY, "XGROUP CREATE s g 0 MKSTREAM");
    cluster_run(c, PRIMARY, "EVAL \"for i = 1, 400 do redis.call('XADD', 's', '*', 'a', i) end\" 0");
    cluster_run(c, PRIMARY, "EVAL \"redis.call('XREADGROUP', 'GROUP', 'g', ('c'):rep(4096), 'STREAMS', 's', '>')\" 0");
    cluster_expect_same_data(c);
    ck_assert_ptr_nonnull(strstr(cluster_run(c, REPLICA(0), "XPENDING s g"), "400"));
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->data_level, 2);
    cluster_stop(c);
}
END_TEST

START_TEST(an_older_replica_gets_a_large_copy_member_by_member) {
    cluster *c = cluster_start(.replicas = 1);
    downgrade(c, REPLICA(0));
    cluster_run(c, PRIMARY, "RPUSH list #20000 #20000");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "COPY list copy"), "1");
    cluster_expect_same_data(c);
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->data_level, 0);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/feature_level", an_older_replica_gets_a_large_copy_member_by_member,
      an_older_replica_gets_the_long_names_of_a_group_in_full, a_new_command_waits_for_a_voter_however_long_it_is_away,
      a_new_command_waits_for_every_replica_of_a_chain,
      a_replica_that_is_too_old_for_the_data_is_refused_and_keeps_its_own)
