/* Writes through a replica: when they are answered, that none runs twice, and what a switch carries over. */
#include "tests/sim/group.h"

#define FORWARD "--replica-writes forward"

static caller *begin(cluster *c, int node, const char *command) {
    caller *sender = cluster_connect(c, node);
    caller_queue(sender, slice_of(command));
    return sender;
}

static cluster *start_forwarding_group(sentinel *sentinel) {
    cluster *c = start_group(2, sentinel);
    for (int node = 0; node < VOTER_COUNT; node++) {
        ck_assert_str_eq(cluster_run(c, node, "CONFIG SET replica-writes forward"), "OK");
        ck_assert_str_eq(cluster_run(c, node, "SET warm 1"), "OK");
    }
    return c;
}

START_TEST(an_idle_write_takes_one_round_trip) {
    enum { DELAY_MS = 20 };
    cluster *c = cluster_start(.replicas = 1, .flags = FORWARD);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "INCR n"), "1");
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 1000 * DELAY_MS;
    int64_t start_us = c->network.now_us;
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "INCR n\nINCR n\nGET n"), "3");
    ck_assert_int_lt(c->network.now_us - start_us, 3 * 1000 * DELAY_MS);
    cluster_stop(c);
}
END_TEST

START_TEST(a_reply_waits_until_the_replica_has_applied_the_write) {
    cluster *c = cluster_start(.replicas = 1, .flags = FORWARD);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "SET warm 1"), "OK");
    cluster_settle(c);
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 1000;
    cluster_run(c, PRIMARY, "SET large #8000000");
    caller *writer = begin(c, REPLICA(0), "SET mine 1");
    ck_assert_str_eq(cluster_await_reply(c, writer), "OK");
    ck_assert(holds_key(c, REPLICA(0), "mine"));
    cluster_stop(c);
}
END_TEST

START_TEST(a_write_whose_reply_is_lost_is_not_sent_again) {
    cluster *c = cluster_start(.replicas = 1, .flags = FORWARD);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "SET warm 1"), "OK");
    cluster_route(c, PRIMARY, REPLICA(0))->deaf_machines = 1U << REPLICA(0);
    caller *writer = begin(c, REPLICA(0), "INCR n");
    CLUSTER_AWAIT(c, holds_key(c, PRIMARY, "n"));
    cluster_reset(c, PRIMARY, REPLICA(0));
    cluster_route(c, PRIMARY, REPLICA(0))->deaf_machines = 0;
    CLUSTER_AWAIT(c, writer->has_ended);
    ck_assert_ptr_null(caller_take_reply(writer));
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "INCR n"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(a_write_waits_for_a_primary_and_then_has_not_run) {
    cluster *c = cluster_start(.replicas = 1, .flags = FORWARD);
    cluster_cut(c, PRIMARY, REPLICA(0));
    caller *writer = begin(c, REPLICA(0), "INCR n");
    cluster_advance_ms(c, 4900);
    ck_assert_ptr_null(caller_take_reply(writer));
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "PING"), "PONG");
    ck_assert(starts_with(cluster_await_reply(c, writer), "-MASTERDOWN"));
    caller_queue(writer, SLICE("INCR n"));
    cluster_advance_ms(c, 1000);
    cluster_heal(c);
    ck_assert_str_eq(cluster_await_reply(c, writer), "1");
    cluster_stop(c);
}
END_TEST

START_TEST(a_primary_that_stalls_loses_no_connection) {
    cluster *c = cluster_start(.replicas = 1, .flags = FORWARD);
    caller *waiter = begin(c, REPLICA(0), "BLPOP list 0");
    cluster_advance_ms(c, 50);
    c->machines[PRIMARY].is_frozen = true;
    cluster_advance_ms(c, 4000);
    c->machines[PRIMARY].is_frozen = false;
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "RPUSH list x"), "1");
    ck_assert_str_eq(cluster_await_reply(c, waiter), "[list, x]");
    cluster_stop(c);
}
END_TEST

START_TEST(a_switch_keeps_timeouts_and_fails_watches) {
    sentinel sentinel;
    cluster *c = start_forwarding_group(&sentinel);
    caller *waiters[2 * VOTER_COUNT];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = begin(c, (int)i / 2, i % 2 ? "BLPOP list 2" : "WAIT 5 2000");
    for (int node = 0; node < VOTER_COUNT; node++) ck_assert_str_eq(cluster_run(c, node, "WATCH key"), "OK");
    cluster_advance_ms(c, 1000);
    ck_assert_str_eq(ask(c, PRIMARY, "FAILOVER"), "OK");
    cluster_advance_ms(c, 900);
    ck_assert_ptr_nonnull(cluster_receiver(c, PRIMARY));
    for (size_t i = 0; i < COUNT_OF(waiters); i++) ck_assert_ptr_null(caller_take_reply(waiters[i]));
    cluster_advance_ms(c, 200);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        ck_assert_pstr_eq(caller_take_reply(waiters[i]), i % 2 ? "(nil)" : "2");
    for (int node = 0; node < VOTER_COUNT; node++)
        ck_assert_str_eq(cluster_run(c, node, "MULTI\nSET key 1\nEXEC"), "(nil)");
    cluster_stop(c);
}
END_TEST

/* The old primary never hears that the write has reached a voter, and only the new one can tell it so. */
START_TEST(a_write_that_has_run_is_answered_after_the_switch) {
    sentinel sentinel;
    cluster *c = start_forwarding_group(&sentinel);
    for (int i = 0; i < 2; i++) cluster_route(c, PRIMARY, REPLICA(i))->deaf_machines = 1U << PRIMARY;
    caller *writer = begin(c, PRIMARY, "INCR n");
    CLUSTER_AWAIT(c, holds_key(c, REPLICA(0), "n"));
    cluster_reset(c, PRIMARY, REPLICA(0));
    cluster_reset(c, PRIMARY, REPLICA(1));
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, !cluster_receiver(c, REPLICA(0)));
    ck_assert_ptr_null(caller_take_reply(writer));
    for (int i = 0; i < 2; i++) cluster_route(c, PRIMARY, REPLICA(i))->deaf_machines = 0;
    ck_assert_str_eq(cluster_await_reply(c, writer), "1");
    ck_assert(follows(c, PRIMARY, REPLICA(0)));
    cluster_stop(c);
}
END_TEST

START_TEST(a_write_that_the_new_primary_lacks_is_never_answered) {
    sentinel sentinel;
    cluster *c = start_forwarding_group(&sentinel);
    for (int i = 0; i < 2; i++) cluster_cut(c, PRIMARY, REPLICA(i));
    caller *writer = begin(c, PRIMARY, "INCR n");
    CLUSTER_AWAIT(c, holds_key(c, PRIMARY, "n"));
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    ck_assert_str_eq(ask(c, REPLICA(0), "SET other #1000"), "OK");
    cluster_heal(c);
    CLUSTER_AWAIT(c, writer->has_ended);
    ck_assert_ptr_null(caller_take_reply(writer));
    cluster_stop(c);
}
END_TEST

SUITE("cluster/forwarding", an_idle_write_takes_one_round_trip, a_reply_waits_until_the_replica_has_applied_the_write,
      a_write_whose_reply_is_lost_is_not_sent_again, a_write_waits_for_a_primary_and_then_has_not_run,
      a_primary_that_stalls_loses_no_connection, a_switch_keeps_timeouts_and_fails_watches,
      a_write_that_has_run_is_answered_after_the_switch, a_write_that_the_new_primary_lacks_is_never_answered)
