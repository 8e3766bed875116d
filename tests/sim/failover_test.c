/* Failovers and restarts, one story at a time. Sentinel does only what a test tells it to. */
#include <stdlib.h>

#include "tests/sim/group.h"

START_TEST(primary_that_restarts_empty_recovers_from_its_replica) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--recover-from-replicas yes");
    cluster_run(c, PRIMARY, "SET kept 1");
    cluster_settle(c);
    cluster_boot(c, PRIMARY, NOBODY);
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->failover.role == ROLE_LEADER);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET kept"), "1");
    cluster_expect_same_data(c);
    cluster_stop(c);
}
END_TEST

START_TEST(replica_newly_pointed_at_a_primary_never_seeds_it) {
    enum { STRANGER = 2 };
    cluster *c = cluster_start(.replicas = 1, .flags = "--recover-from-replicas yes");
    cluster_run(c, PRIMARY, "SET foreign 1");
    cluster_settle(c);
    cluster_boot(c, STRANGER, NOBODY);
    cluster_follow(c, REPLICA(0), STRANGER);
    cluster_expect_same_data(c);
    ck_assert_str_eq(cluster_run(c, STRANGER, "DBSIZE"), "0");
    cluster_stop(c);
}
END_TEST

START_TEST(planned_switch_needs_no_full_sync) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    caller *writer = cluster_connect(c, PRIMARY);
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 20000;
    caller_queue(writer, SLICE("SET last 1"));
    ck_assert_str_eq(cluster_await_reply(c, writer), "OK");

    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, follows(c, PRIMARY, REPLICA(0)) && follows(c, REPLICA(1), REPLICA(0)));
    ck_assert_str_eq(ask(c, REPLICA(0), "INCR last"), "2");
    ck_assert_uint_eq(cluster_node(c, REPLICA(0))->stream->full_syncs, 0);
    cluster_stop(c);
}
END_TEST

START_TEST(absent_voter_is_replaced) {
    sentinel sentinel;
    cluster *c = start_group(3, &sentinel);
    int spare = REPLICA(0);
    while (is_voter(c, spare, PRIMARY)) spare++;
    cluster_crash(c, spare % 3 + 1);
    CLUSTER_AWAIT(c, is_voter(c, spare, spare) &&
                         cluster_node(c, spare)->stream->vote_state.voter_set.count == VOTER_COUNT);
    cluster_crash(c, (spare + 1) % 3 + 1);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "INCR first"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(writes_stop_without_a_second_voter_until_write_acks_is_off) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_crash(c, REPLICA(0));
    cluster_crash(c, REPLICA(1));
    ck_assert_str_eq(ask(c, PRIMARY, "SET unsure 1"), "(closed)");
    ck_assert(starts_with(cluster_run(c, PRIMARY, "INCR first"), "-NOREPLICAS"));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "GET first"), "1");

    ck_assert_str_eq(cluster_run(c, PRIMARY, "CONFIG SET write-acks off"), "OK");
    ck_assert_str_eq(cluster_run(c, PRIMARY, "INCR first"), "2");
    ck_assert_ptr_nonnull(strstr(cluster_run(c, PRIMARY, "INFO replication"), "write_acks:async"));
    cluster_stop(c);
}
END_TEST

START_TEST(ring_of_nodes_without_data_to_serve_leaves_sentinel_one_to_promote) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    sentinel_order(&sentinel, PRIMARY, REPLICA(0));
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_boot(c, REPLICA(1), PRIMARY);
    cluster_advance_ms(c, 1000);
    ck_assert_ptr_nonnull(strstr(ask(c, REPLICA(1), "INFO replication"), "slave_priority:2147483647"));

    sentinel_order(&sentinel, REPLICA(1), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(1)));
    ck_assert_str_eq(ask(c, REPLICA(1), "INCR first"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(report_of_a_dead_key_does_not_go_round_a_ring_for_ever) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    ask(c, PRIMARY, "SET lease 1 PX 100");
    cluster_settle(c);
    cluster_crash(c, PRIMARY);
    sentinel_order(&sentinel, REPLICA(0), REPLICA(1));
    sentinel_order(&sentinel, REPLICA(1), REPLICA(0));
    cluster_advance_ms(c, 200);
    ck_assert_str_eq(ask(c, REPLICA(0), "GET lease"), "(nil)");
    cluster_advance_ms(c, 3000);
    ck_assert_uint_lt(cluster_node(c, REPLICA(0))->stream->reports_sent, 1500);
    cluster_stop(c);
}
END_TEST

START_TEST(promotion_on_idle_nodes_waits_for_no_tick) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_crash(c, PRIMARY);
    cluster_settle(c);
    int64_t ordered_us = c->network.now_us;
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    ck_assert_int_lt(c->network.now_us - ordered_us, 20000);
    cluster_stop(c);
}
END_TEST

START_TEST(voter_that_has_not_heard_of_its_seat_still_votes) {
    cluster *c = cluster_start(.replicas = 2, .flags = "--recover-from-replicas yes", .has_disks = true);
    sentinel_start(c, 0);
    CLUSTER_AWAIT(c, cluster_node(c, REPLICA(1))->stream->vote_state.can_vote);
    cluster_route(c, PRIMARY, REPLICA(1))->deaf_machines = 1U << REPLICA(1);
    CLUSTER_AWAIT(c, failover_has_voters(&cluster_node(c, PRIMARY)->failover));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SET first 1"), "OK");
    ck_assert(!failover_has_voters(&cluster_node(c, REPLICA(1))->failover));

    cluster_boot(c, REPLICA(1), PRIMARY);
    cluster_boot(c, PRIMARY, NOBODY);
    cluster_heal(c);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "INCR first"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(successor_that_guessed_its_clock_from_a_file_takes_the_true_one) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    ask(c, REPLICA(0), "SAVE");
    cluster_crash(c, REPLICA(0));
    ask(c, PRIMARY, "SET lease 1 EX 10");
    cluster_crash(c, PRIMARY);
    cluster_boot(c, PRIMARY, NOBODY);
    c->machines[PRIMARY].is_frozen = true;
    cluster_step_wall_ms(c, REPLICA(0), HOUR_MS);
    cluster_boot(c, REPLICA(0), REPLICA(2)); /* nobody is there: the old primary could recall it, and win instead */
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, election_is_running(&cluster_node(c, REPLICA(0))->failover.election));
    c->machines[PRIMARY].is_frozen = false;
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    ck_assert_str_eq(ask(c, REPLICA(0), "GET lease"), "1");
    cluster_advance_ms(c, 10000);
    ck_assert_str_eq(ask(c, REPLICA(0), "GET lease"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(clock_that_stands_still_runs_on_at_a_promotion) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_clock *clock = &cluster_node(c, REPLICA(0))->clock;
    clock_steer(clock, (clock_reading){clock->lead_us - 5000000, clock->lead_us - 5000000});
    cluster_follow(c, REPLICA(0), NOBODY);
    cluster_run(c, REPLICA(0), "SET lease 1 PX 100");
    cluster_advance_ms(c, 101);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET lease"), "(nil)");
    cluster_stop(c);
}
END_TEST

START_TEST(primary_that_reboots_with_its_wall_clock_set_back_takes_the_time_from_its_replicas) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    ask(c, PRIMARY, "SET lease 1 PX 500");
    ask(c, PRIMARY, "SAVE");
    cluster_crash(c, PRIMARY);
    cluster_advance_ms(c, 2000);
    cluster_step_wall_ms(c, PRIMARY, -HOUR_MS);
    cluster_boot(c, PRIMARY, NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    ck_assert_str_eq(ask(c, PRIMARY, "MGET first lease"), "[1, (nil)]");
    const cluster_clock *clock = &cluster_node(c, PRIMARY)->clock;
    ck_assert_int_lt(llabs(moment_unix_us(&clock->now) - clock_wall_us(clock)), 3000);
    cluster_stop(c);
}
END_TEST

START_TEST(vote_reply_begins_only_when_every_replica_knows_of_the_voters) {
    for (int deaf = REPLICA(0); deaf <= REPLICA(2); deaf++) {
        cluster *c = cluster_start(.replicas = 3, .has_disks = true);
        sentinel_start(c, 0);
        cluster_run(c, PRIMARY, "CONFIG SET write-acks off");
        cluster_advance_ms(c, 1000);
        cluster_route(c, PRIMARY, deaf)->deaf_machines = 1U << deaf;
        cluster_run(c, PRIMARY, "CONFIG SET write-acks auto");
        cluster_advance_ms(c, 500);
        ck_assert_ptr_nonnull(strstr(cluster_run(c, PRIMARY, "INFO replication"), "write_acks:forming"));
        cluster_heal(c);
        CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
        ck_assert(failover_has_voters(&cluster_node(c, deaf)->failover));
        cluster_stop(c);
    }
}
END_TEST

/* The request is that of a replica which an earlier FAILOVER had invited, and which has since heard of the new term. */
START_TEST(deposed_primary_does_not_lead_a_term_that_it_only_hears_of) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    for (int i = 0; i < 2; i++) cluster_cut(c, PRIMARY, REPLICA(i));
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    const voter_set *newest = &vote_state_of(c, REPLICA(0))->voter_set;

    voter_set_message room;
    Wire__VoteRequest request = WIRE__VOTE_REQUEST__INIT;
    request.term = newest->term + 1;
    request.candidate = vote_state_of(c, REPLICA(1))->id;
    request.voter_set = voter_set_describe(newest, &room);
    request.is_invited = true;
    Wire__Up message = UP(VOTE_REQUEST, vote_request, &request);
    caller *candidate = cluster_connect(c, PRIMARY);
    caller_queue(candidate, SLICE("REPLICATE"));
    ck_assert_str_eq(cluster_await_reply(c, candidate), "OK");
    frame_append(&candidate->output, &message.base);
    CLUSTER_AWAIT(c, candidate->input.length);

    ck_assert(!leads_voters(c, PRIMARY) || vote_state_of(c, PRIMARY)->voter_set.term < newest->term);
    cluster_stop(c);
}
END_TEST

SUITE("failover/stories", deposed_primary_does_not_lead_a_term_that_it_only_hears_of,
      vote_reply_begins_only_when_every_replica_knows_of_the_voters,
      primary_that_reboots_with_its_wall_clock_set_back_takes_the_time_from_its_replicas,
      successor_that_guessed_its_clock_from_a_file_takes_the_true_one, clock_that_stands_still_runs_on_at_a_promotion,
      voter_that_has_not_heard_of_its_seat_still_votes, promotion_on_idle_nodes_waits_for_no_tick,
      ring_of_nodes_without_data_to_serve_leaves_sentinel_one_to_promote,
      primary_that_restarts_empty_recovers_from_its_replica, replica_newly_pointed_at_a_primary_never_seeds_it,
      report_of_a_dead_key_does_not_go_round_a_ring_for_ever, planned_switch_needs_no_full_sync,
      absent_voter_is_replaced, writes_stop_without_a_second_voter_until_write_acks_is_off)
