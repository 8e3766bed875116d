/* MIGRATE, from a group to a node outside it. Whatever fails, each key is on one side or on both. */
#include <stdio.h>

#include "tests/sim/group.h"

enum { TARGET = NODE_LIMIT - 1, KEY_COUNT = 40 };

static caller *start_migrating(cluster *c) {
    buffer command = {0};
    buffer_print(&command, "MIGRATE 127.0.0.1 %d \"\" 0 200 KEYS", c->machines[TARGET].port);
    for (int i = 0; i < KEY_COUNT; i++) buffer_print(&command, " key:%d", i);
    caller *mover = cluster_connect(c, PRIMARY);
    caller_queue(mover, buffer_slice(&command));
    buffer_free(&command);
    return mover;
}

static cluster *start_with_target(sentinel *sentinel) {
    cluster *c = start_group(2, sentinel);
    cluster_boot(c, TARGET, NOBODY);
    cluster_fill(c, PRIMARY, "key", KEY_COUNT, "#3000");
    cluster_run(c, TARGET, "DBSIZE");
    return c;
}

START_TEST(the_reply_waits_until_a_voter_has_the_deletions) {
    sentinel sentinel;
    cluster *c = start_with_target(&sentinel);
    cluster_route(c, PRIMARY, TARGET)->delay_us = 10000;
    caller *mover = start_migrating(c);
    CLUSTER_AWAIT(c, holds_key(c, TARGET, "key:0"));
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(1));
    CLUSTER_AWAIT(c, !holds_key(c, PRIMARY, "key:0"));
    cluster_advance_ms(c, 20);
    ck_assert_ptr_null(caller_take_reply(mover));
    cluster_heal(c);
    ck_assert_str_eq(cluster_await_reply(c, mover), "OK");
    cluster_stop(c);
}
END_TEST

START_TEST(a_pooled_connection_that_was_closed_meanwhile_is_replaced) {
    cluster *c = cluster_start(.replicas = 0);
    cluster_boot(c, TARGET, NOBODY);
    int port = c->machines[TARGET].port;
    ck_assert_str_eq(cluster_run(c, PRIMARY, "MSET a 1 b 2\nMIGRATE 127.0.0.1 %d a 0 5000", port), "OK");
    cluster_cut(c, PRIMARY, TARGET);
    ck_assert_str_eq(cluster_run(c, TARGET, "CLIENT KILL TYPE normal"), "1");
    caller *mover = cluster_connect(c, PRIMARY);
    char command[64];
    snprintf(command, sizeof command, "MIGRATE 127.0.0.1 %d b 0 5000", port);
    caller_queue(mover, slice_of(command));
    cluster_advance_ms(c, 10);
    cluster_heal(c);
    ck_assert_str_eq(cluster_await_reply(c, mover), "OK");
    ck_assert_str_eq(cluster_run(c, TARGET, "MGET a b"), "[1, 2]");
    cluster_advance_ms(c, 11000);
    ck_assert_uint_eq(cluster_node(c, TARGET)->clients->count, 1);
    cluster_stop(c);
}
END_TEST

typedef enum fault { RESET, CUT, SWITCH, CRASH, FAULT_COUNT } fault;

/* Returns the node that leads afterwards. */
static int strike(cluster *c, sentinel *sentinel, fault fault) {
    if (fault == RESET) cluster_reset(c, PRIMARY, TARGET);
    if (fault == CUT) cluster_cut(c, PRIMARY, TARGET);
    if (fault == RESET || fault == CUT) return PRIMARY;
    if (fault == CRASH) cluster_crash(c, PRIMARY);
    sentinel_order(sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, cluster_node(c, REPLICA(0))->failover.role == ROLE_LEADER);
    return REPLICA(0);
}

START_TEST(no_key_is_lost_whenever_a_fault_strikes) {
    enum { STEP_MS = 4, LAST_MS = 48 };
    for (fault fault = 0; fault < FAULT_COUNT; fault++) {
        int confirmed = 0, failed = 0;
        for (int at_ms = 0; at_ms <= LAST_MS; at_ms += STEP_MS) {
            sentinel sentinel;
            cluster *c = start_with_target(&sentinel);
            *cluster_route(c, PRIMARY, TARGET) = (route){.delay_us = 3000, .capacity_bytes = 20 * KIB};
            caller *mover = start_migrating(c);
            cluster_advance_ms(c, at_ms);
            int leader = strike(c, &sentinel, fault);
            cluster_advance_ms(c, 250);
            const char *reply = caller_take_reply(mover);
            EXPECT(reply || mover->has_ended);
            bool is_confirmed = reply && strcmp(reply, "OK") == 0;
            confirmed += is_confirmed;
            failed += !is_confirmed;
            for (int i = 0; i < KEY_COUNT; i++) {
                char key[16];
                snprintf(key, sizeof key, "key:%d", i);
                EXPECT(holds_key(c, TARGET, key) || holds_key(c, leader, key));
                EXPECT(!is_confirmed || !holds_key(c, leader, key));
            }
            cluster_stop(c);
        }
        EXPECT(confirmed && failed);
    }
}
END_TEST

SUITE("cluster/migration", the_reply_waits_until_a_voter_has_the_deletions,
      a_pooled_connection_that_was_closed_meanwhile_is_replaced, no_key_is_lost_whenever_a_fault_strikes)
