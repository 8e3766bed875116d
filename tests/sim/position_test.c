/* Reading your own writes, with LAPSE POSITION and LAPSE AWAIT. */
#include <stdio.h>

#include "tests/sim/cluster.h"

typedef struct position_text {
    char text[100];
} position_text;

static position_text write_and_take_position(cluster *c, int node, const char *key) {
    position_text position;
    snprintf(position.text, sizeof position.text, "%s", cluster_run(c, node, "SET %s 1\nLAPSE POSITION", key));
    return position;
}

static const char *await(cluster *c, int node, position_text position, int timeout_ms) {
    return cluster_run(c, node, "LAPSE AWAIT %s %d", position.text, timeout_ms);
}

static caller *start_awaiting(cluster *c, int node, position_text position) {
    char command[128];
    snprintf(command, sizeof command, "LAPSE AWAIT %s 0", position.text);
    caller *waiter = cluster_connect(c, node);
    caller_queue(waiter, slice_of(command));
    cluster_advance_ms(c, 10);
    ck_assert_ptr_null(caller_take_reply(waiter));
    return waiter;
}

START_TEST(a_replica_says_yes_only_once_it_holds_the_write) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_cut(c, PRIMARY, REPLICA(0));
    position_text position = write_and_take_position(c, PRIMARY, "mine");
    ck_assert_str_eq(await(c, PRIMARY, position, 0), "1");
    ck_assert_str_eq(await(c, REPLICA(0), position, 50), "0");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "MULTI\nLAPSE AWAIT %s 0\nEXEC", position.text), "[0]");

    caller *waiter = start_awaiting(c, REPLICA(0), position);
    caller_queue(waiter, SLICE("EXISTS mine"));
    cluster_heal(c);
    ck_assert_str_eq(cluster_await_reply(c, waiter), "1");
    ck_assert_str_eq(cluster_await_reply(c, waiter), "1");
    cluster_stop(c);
}
END_TEST

START_TEST(a_position_from_before_the_first_replica_is_reached_by_its_sync) {
    cluster *c = cluster_start(.replicas = 0);
    position_text position = write_and_take_position(c, PRIMARY, "mine");
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_boot(c, REPLICA(0), PRIMARY);
    caller *waiter = start_awaiting(c, REPLICA(0), position);
    cluster_heal(c);
    ck_assert_str_eq(cluster_await_reply(c, waiter), "1");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "EXISTS mine"), "1");
    cluster_stop(c);
}
END_TEST

START_TEST(a_snapshot_before_the_first_replica_discards_no_position) {
    cluster *c = cluster_start(.replicas = 0, .has_disks = true);
    cluster_advance_ms(c, 500);
    position_text position = write_and_take_position(c, PRIMARY, "mine");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SAVE"), "OK");
    cluster_advance_ms(c, 500);
    ck_assert_str_eq(await(c, PRIMARY, position, 0), "1");
    cluster_boot(c, REPLICA(0), PRIMARY);
    ck_assert_str_eq(await(c, REPLICA(0), position, 0), "1");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "EXISTS mine"), "1");
    cluster_stop(c);
}
END_TEST

START_TEST(a_failover_keeps_some_positions_and_discards_others) {
    cluster *c = cluster_start(.replicas = 2);
    position_text kept = write_and_take_position(c, PRIMARY, "kept");
    cluster_settle(c);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(1));
    position_text lost = write_and_take_position(c, PRIMARY, "lost");
    caller *awaits_lost = start_awaiting(c, REPLICA(1), lost);

    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_fill(c, REPLICA(0), "further", 10, "#100");
    position_text newer = write_and_take_position(c, REPLICA(0), "newer");
    caller *awaits_newer = start_awaiting(c, REPLICA(1), newer);
    cluster_follow(c, REPLICA(1), REPLICA(0));
    ck_assert(starts_with(cluster_await_reply(c, awaits_lost), "-NOPOSITION"));
    ck_assert_str_eq(cluster_await_reply(c, awaits_newer), "1");

    cluster_heal(c);
    cluster_follow(c, PRIMARY, REPLICA(0));
    cluster_expect_same_data(c);
    for (int node = PRIMARY; node <= REPLICA(1); node++) {
        ck_assert_str_eq(await(c, node, kept, 0), "1");
        ck_assert(starts_with(await(c, node, lost, 0), "-NOPOSITION"));
    }
    cluster_stop(c);
}
END_TEST

START_TEST(nobody_waits_for_ever_for_a_history_that_is_gone) {
    cluster *c = cluster_start(.replicas = 0);
    position_text lost = write_and_take_position(c, PRIMARY, "lost");
    cluster_boot(c, PRIMARY, NOBODY);
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_settle(c);
    ck_assert(starts_with(await(c, PRIMARY, lost, 0), "-NOPOSITION"));
    ck_assert(starts_with(await(c, REPLICA(0), lost, 10), "-NOPOSITION"));
    ck_assert(starts_with(await(c, REPLICA(0), lost, 0), "-NOPOSITION"));
    cluster_stop(c);
}
END_TEST

START_TEST(bad_positions_are_refused) {
    cluster *c = cluster_start(.replicas = 0);
    position_text position = write_and_take_position(c, PRIMARY, "mine");
    ck_assert(starts_with(await(c, PRIMARY, position, -1), "-ERR timeout is negative"));
    for (char *end = strrchr(position.text, '-') + 1; end > position.text; end--) {
        *end = '\0';
        ck_assert(starts_with(await(c, PRIMARY, position, 1), "-ERR that is no position"));
    }
    ck_assert(starts_with(cluster_run(c, PRIMARY, "MULTI\nLAPSE POSITION"), "-ERR Command not allowed"));
    cluster_stop(c);
}
END_TEST

SUITE("cluster/position", a_replica_says_yes_only_once_it_holds_the_write,
      a_position_from_before_the_first_replica_is_reached_by_its_sync,
      a_failover_keeps_some_positions_and_discards_others, nobody_waits_for_ever_for_a_history_that_is_gone,
      a_snapshot_before_the_first_replica_discards_no_position, bad_positions_are_refused)
