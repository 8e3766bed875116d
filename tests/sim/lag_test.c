/* Lag is true: it is an age, and grows whenever a replica falls behind. */
#include <stdlib.h>

#include "tests/sim/sentinel.h"

#define EXPECT_BETWEEN(value, least, most) expect_between((int64_t)(value), (least), (most), __LINE__)

static void expect_between(int64_t value, int64_t least, int64_t most, int line) {
    ck_assert_msg(value >= least && value <= most, "line %d: %" PRId64 " is out of range", line, value);
}

static int64_t staleness_ms(cluster *c, int node) {
    return strtoll(strstr(cluster_run(c, node, "INFO replication"), "staleness_ms:") + strlen("staleness_ms:"), NULL,
                   10);
}

/* How one node lists another. Its name is empty if it does not. */
static replica_status status_of(cluster *c, int viewer, int replica) {
    cluster_run(c, viewer, "PING");
    buffer statuses = {0};
    replica_registry_list(cluster_node(c, viewer)->stream, &statuses);
    replica_status found = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&statuses, replica_status); i++) {
        const replica_status *each = &BUFFER_ITEMS(&statuses, replica_status)[i];
        if (strtol(strrchr(each->name, ':') + 1, NULL, 10) != FIRST_PORT + replica) continue;
        ck_assert_str_eq(found.name, "");
        found = *each;
    }
    buffer_free(&statuses);
    return found;
}

static int64_t lag_ms(cluster *c, int viewer, int replica) { return status_of(c, viewer, replica).lag_us / 1000; }

static void write_for_ms(cluster *c, int64_t ms) {
    for (int64_t until_us = c->network.now_us + 1000 * ms; c->network.now_us < until_us; cluster_advance_ms(c, 1))
        cluster_run(c, PRIMARY, "INCR counter");
}

static cluster *start_chain(void) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_boot(c, REPLICA(1), REPLICA(0));
    cluster_advance_ms(c, 1000);
    return c;
}

START_TEST(idle_replicas_have_no_lag_down_a_chain) {
    cluster *c = start_chain();
    write_for_ms(c, 10);
    cluster_advance_ms(c, 300);
    for (int i = 0; i < 50; i++, cluster_advance_ms(c, 7)) {
        ck_assert_int_eq(status_of(c, PRIMARY, REPLICA(0)).lag_us, 0);
        ck_assert_int_eq(status_of(c, PRIMARY, REPLICA(1)).lag_us, 0);
        ck_assert_int_le(staleness_ms(c, REPLICA(1)), 105);
    }
    ck_assert_str_eq(status_of(c, PRIMARY, REPLICA(1)).via, status_of(c, PRIMARY, REPLICA(0)).name);
    cluster_stop(c);
}
END_TEST

START_TEST(a_frozen_replica_lags_by_its_time_whatever_the_wall_clocks_say) {
    cluster *c = cluster_start(.replicas = 2);
    cluster_step_wall_ms(c, REPLICA(0), -HOUR_MS);
    write_for_ms(c, 200);
    c->machines[REPLICA(0)].is_frozen = true;
    write_for_ms(c, 1000);
    cluster_step_wall_ms(c, PRIMARY, HOUR_MS);
    write_for_ms(c, 2000);
    EXPECT_BETWEEN(lag_ms(c, PRIMARY, REPLICA(0)), 3000, 3050);
    for (int i = 0; i < 20; i++, write_for_ms(c, 1)) ck_assert_int_le(lag_ms(c, PRIMARY, REPLICA(1)), 1);
    ck_assert_uint_gt(status_of(c, PRIMARY, REPLICA(0)).behind_bytes, 10000);

    c->machines[REPLICA(0)].is_frozen = false;
    cluster_advance_ms(c, 200);
    ck_assert_int_eq(lag_ms(c, PRIMARY, REPLICA(0)), 0);
    const histogram *delays_us = status_of(c, PRIMARY, REPLICA(0)).delays_us;
    EXPECT_BETWEEN(histogram_percentile(delays_us, 100) / 1000, 2990, 3500);
    EXPECT_BETWEEN(histogram_percentile(&cluster_node(c, REPLICA(0))->stream->staleness_peaks_us, 100) / 1000, 3000,
                   3500);
    ck_assert_uint_le(histogram_percentile(status_of(c, PRIMARY, REPLICA(1)).delays_us, 90), 2000);
    cluster_stop(c);
}
END_TEST

START_TEST(a_link_that_was_always_slow_shows) {
    cluster *c = cluster_start(.replicas = 0);
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 200000;
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_advance_ms(c, 2000);
    cluster_boot(c, REPLICA(1), REPLICA(0));
    write_for_ms(c, 2000);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(0)), 200, 420);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(1)), 200, 420);
    EXPECT_BETWEEN(lag_ms(c, PRIMARY, REPLICA(0)), 400, 420);
    cluster_stop(c);
}
END_TEST

START_TEST(a_cut_shows_on_every_hop_below_it) {
    cluster *c = start_chain();
    write_for_ms(c, 200);
    cluster_cut(c, PRIMARY, REPLICA(0));
    write_for_ms(c, 2000);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(0)), 2000, 2020);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(1)), 2000, 2020);
    EXPECT_BETWEEN(lag_ms(c, PRIMARY, REPLICA(1)), 2000, 2040);
    EXPECT_BETWEEN(lag_ms(c, REPLICA(0), REPLICA(1)), 2000, 2020);

    cluster_heal(c);
    cluster_cut(c, REPLICA(0), REPLICA(1));
    write_for_ms(c, 1000);
    ck_assert_int_le(lag_ms(c, PRIMARY, REPLICA(0)), 12);
    EXPECT_BETWEEN(lag_ms(c, PRIMARY, REPLICA(1)), 2880, 3040);
    cluster_stop(c);
}
END_TEST

START_TEST(a_primary_without_its_voters_vouches_for_nothing) {
    cluster *c = cluster_start(.replicas = 3, .has_disks = true);
    sentinel_start(c, 0);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    int bystander = REPLICA(0);
    const voter_set *voter_set = &cluster_node(c, PRIMARY)->stream->vote_state.voter_set;
    while (voter_set_includes(voter_set, cluster_node(c, bystander)->stream->vote_state.id)) bystander++;
    for (int i = 0; i < 3; i++)
        if (REPLICA(i) != bystander) cluster_cut(c, PRIMARY, REPLICA(i));
    cluster_advance_ms(c, 4000);
    ck_assert_int_ge(staleness_ms(c, bystander), 2400);
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_that_left_is_listed_for_five_minutes) {
    cluster *c = cluster_start(.replicas = 1, .step_ms = 50);
    cluster_crash(c, REPLICA(0));
    cluster_run(c, PRIMARY, "SET missed 1");
    cluster_advance_ms(c, 4 * MINUTE_MS);
    ck_assert_int_eq(status_of(c, PRIMARY, REPLICA(0)).state, REPLICA_HAS_LEFT);
    EXPECT_BETWEEN(lag_ms(c, PRIMARY, REPLICA(0)), 4 * MINUTE_MS, 4 * MINUTE_MS + 200);
    ck_assert_ptr_null(strstr(cluster_run(c, PRIMARY, "INFO replication"), "slave0"));
    cluster_advance_ms(c, MINUTE_MS + 1000);
    ck_assert_str_eq(status_of(c, PRIMARY, REPLICA(0)).name, "");
    cluster_stop(c);
}
END_TEST

START_TEST(a_sync_shows_its_progress_and_carries_the_lag_on) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_crash(c, REPLICA(0));
    cluster_fill(c, PRIMARY, "key", 2000, "#1000");
    cluster_advance_ms(c, 1000);
    *cluster_route(c, PRIMARY, REPLICA(0)) = (route){.delay_us = 10000, .capacity_bytes = 64 * KIB};
    cluster_boot(c, REPLICA(0), PRIMARY);
    CLUSTER_AWAIT(c, status_of(c, PRIMARY, REPLICA(0)).sync_percent >= 40);
    replica_status status = status_of(c, PRIMARY, REPLICA(0));
    ck_assert_int_eq(status.state, REPLICA_SYNCS);
    ck_assert_uint_lt(status.sync_percent, 70);
    ck_assert_int_gt(status.lag_us / 1000, 1100);

    cluster_settle(c);
    cluster_reset(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 500);
    status = status_of(c, PRIMARY, REPLICA(0));
    ck_assert(status.state == REPLICA_STREAMS && status.sync_percent == 100 && !status.lag_us);
    ck_assert(status.full_syncs == 2 && status.resumes == 1);
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_that_has_moved_is_listed_only_where_it_is) {
    cluster *c = start_chain();
    cluster_follow(c, REPLICA(1), PRIMARY);
    cluster_advance_ms(c, 500);
    ck_assert_int_eq(status_of(c, REPLICA(0), REPLICA(1)).state, REPLICA_HAS_LEFT);
    ck_assert_int_eq(status_of(c, PRIMARY, REPLICA(1)).state, REPLICA_STREAMS);

    cluster_follow(c, REPLICA(1), NOBODY);
    cluster_follow(c, PRIMARY, REPLICA(1));
    cluster_advance_ms(c, 500);
    ck_assert_str_eq(status_of(c, REPLICA(1), REPLICA(1)).name, "");
    cluster_stop(c);
}
END_TEST

START_TEST(past_its_bound_a_replica_refuses_reads_until_it_has_caught_up) {
    cluster *c = start_chain();
    cluster_run(c, PRIMARY, "SET key value");
    cluster_run(c, REPLICA(1), "CONFIG SET replica-max-staleness-ms 40");
    cluster_advance_ms(c, 500);
    for (int i = 0; i < 100; i++, cluster_advance_ms(c, 3))
        ck_assert_str_eq(cluster_run(c, REPLICA(1), "GET key"), "value");

    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_run(c, REPLICA(1), "MULTI\nGET key");
    cluster_advance_ms(c, 42);
    ck_assert_ptr_nonnull(strstr(cluster_run(c, REPLICA(1), "EXEC"), "MASTERDOWN"));
    const char *reads[] = {"GET key", "DBSIZE", "SCAN 0", "EVAL 'return 1' 0"};
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        ck_assert(starts_with(cluster_run(c, REPLICA(1), "%s", reads[i]), "-MASTERDOWN"));
    ck_assert_str_eq(cluster_run(c, REPLICA(1), "PING"), "PONG");
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "GET key"), "value");

    cluster_heal(c);
    cluster_advance_ms(c, 20);
    ck_assert_str_eq(cluster_run(c, REPLICA(1), "GET key"), "value");
    cluster_stop(c);
}
END_TEST

START_TEST(a_restarted_replica_is_as_stale_as_its_file) {
    cluster *c = cluster_start(.replicas = 1, .flags = "--replica-max-staleness-ms 1000", .has_disks = true);
    cluster_run(c, PRIMARY, "SET key value");
    cluster_settle(c);
    cluster_run(c, REPLICA(0), "SAVE");
    cluster_crash(c, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 5000);
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_advance_ms(c, 100);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(0)), 5100, 5300);
    ck_assert(starts_with(cluster_run(c, REPLICA(0), "GET key"), "-MASTERDOWN"));
    cluster_stop(c);
}
END_TEST

START_TEST(a_replica_that_cannot_tell_the_age_of_its_file_waits_for_its_primary) {
    cluster *c = cluster_start(.replicas = 1, .has_disks = true);
    cluster_run(c, PRIMARY, "SET key value\nSET lease 1 PX 1000");
    cluster_settle(c);
    cluster_run(c, REPLICA(0), "SAVE");
    cluster_crash(c, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 2000);
    cluster_step_wall_ms(c, REPLICA(0), -HOUR_MS);
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_advance_ms(c, 100);
    ck_assert(starts_with(cluster_run(c, REPLICA(0), "GET lease"), "-LOADING"));

    cluster_heal(c);
    cluster_settle(c);
    ck_assert_str_eq(cluster_run(c, REPLICA(0), "MGET key lease"), "[value, (nil)]");
    ck_assert_uint_eq(cluster_node(c, PRIMARY)->stream->resumes, 1);
    cluster_stop(c);
}
END_TEST

static void count_turn(void *count, int node) {
    (void)node;
    ++*(int *)count;
}

START_TEST(nodes_in_a_ring_grow_stale_and_stay_idle) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_follow(c, PRIMARY, REPLICA(0));
    CLUSTER_AWAIT(c, cluster_receiver(c, PRIMARY)->state == FOLLOWING);
    int turns = 0;
    c->context = &turns;
    c->after_turn = count_turn;
    cluster_advance_ms(c, 1000);
    ck_assert_int_lt(turns, 200);
    ck_assert_int_ge(staleness_ms(c, REPLICA(0)), 1000);
    cluster_stop(c);
}
END_TEST

/* Nothing tells a restarted machine how long it was down but its wall clock. */
START_TEST(a_primary_whose_clock_has_gone_back_hides_no_staleness) {
    cluster *c = cluster_start(.replicas = 1, .has_disks = true, .step_ms = 10);
    cluster_boot(c, REPLICA(1), REPLICA(0));
    cluster_run(c, PRIMARY, "SET key value");
    cluster_settle(c);
    cluster_run(c, PRIMARY, "SAVE");
    cluster_advance_ms(c, 20000);
    cluster_crash(c, PRIMARY);
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_step_wall_ms(c, PRIMARY, -HOUR_MS);
    cluster_boot(c, PRIMARY, NOBODY);
    cluster_advance_ms(c, 1000);
    cluster_heal(c);
    cluster_advance_ms(c, 1000);
    ck_assert_uint_eq(status_of(c, PRIMARY, REPLICA(0)).resumes, 1);

    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 2000);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(0)), 2000, 2200);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(1)), 2000, 2200);
    cluster_stop(c);
}
END_TEST

START_TEST(a_hop_that_guessed_its_clock_too_early_hides_no_staleness_below_it) {
    cluster *c = cluster_start(.replicas = 1, .has_disks = true, .step_ms = 10);
    cluster_run(c, PRIMARY, "SET key value");
    cluster_settle(c);
    cluster_run(c, REPLICA(0), "SAVE");
    cluster_crash(c, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(0));
    cluster_advance_ms(c, 20000);
    cluster_step_wall_ms(c, REPLICA(0), -HOUR_MS);
    cluster_boot(c, REPLICA(0), PRIMARY);
    cluster_boot(c, REPLICA(1), REPLICA(0));
    cluster_advance_ms(c, 1000);
    cluster_heal(c);
    cluster_advance_ms(c, 1000);

    cluster_cut(c, REPLICA(0), REPLICA(1));
    cluster_advance_ms(c, 2000);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(1)), 2000, 2200);
    cluster_stop(c);
}
END_TEST

START_TEST(a_sync_that_starts_over_keeps_its_lag_though_the_old_link_seems_alive) {
    cluster *c = cluster_start(.replicas = 0);
    cluster_fill(c, PRIMARY, "key", 2000, "#1000");
    *cluster_route(c, PRIMARY, REPLICA(0)) = (route){.delay_us = 100000, .capacity_bytes = 64 * KIB};
    cluster_boot(c, REPLICA(0), PRIMARY);
    CLUSTER_AWAIT(c, lag_ms(c, PRIMARY, REPLICA(0)) >= 1000);

    /* Its end of the link is left open, so the primary hears of nothing but the new one. */
    frame_link *link = &cluster_node(c, REPLICA(0))->failover.receiver->link, abandoned;
    link_move(&abandoned, link, MIB);
    CLUSTER_AWAIT(c, status_of(c, PRIMARY, REPLICA(0)).full_syncs == 2);
    cluster_advance_ms(c, 200);
    ck_assert_int_ge(lag_ms(c, PRIMARY, REPLICA(0)), 1200);
    link_close(&abandoned);
    cluster_stop(c);
}
END_TEST

START_TEST(idle_replicas_are_told_together_and_answer_every_third_heartbeat) {
    cluster *c = cluster_start(.replicas = 3);
    cluster_advance_ms(c, 1000);
    const list_node *senders = &cluster_node(c, PRIMARY)->stream->senders;
    int64_t longest_silence_ms = 0;
    for (int ms = 0; ms < 2000; ms++) {
        cluster_advance_ms(c, 1);
        list_each (each, senders, sender, node) {
            EXPECT_BETWEEN(each->told_ms % 100, 0, 1);
            longest_silence_ms = MAX(longest_silence_ms, each->told_ms - each->heard_ms);
        }
    }
    EXPECT_BETWEEN(longest_silence_ms, 200, 300);
    EXPECT_BETWEEN(staleness_ms(c, REPLICA(0)), 0, 101);
    cluster_stop(c);
}
END_TEST

SUITE("cluster/lag", nodes_in_a_ring_grow_stale_and_stay_idle,
      a_replica_that_cannot_tell_the_age_of_its_file_waits_for_its_primary,
      idle_replicas_are_told_together_and_answer_every_third_heartbeat, idle_replicas_have_no_lag_down_a_chain,
      a_frozen_replica_lags_by_its_time_whatever_the_wall_clocks_say, a_link_that_was_always_slow_shows,
      a_cut_shows_on_every_hop_below_it, a_primary_without_its_voters_vouches_for_nothing,
      a_replica_that_left_is_listed_for_five_minutes, a_sync_shows_its_progress_and_carries_the_lag_on,
      a_replica_that_has_moved_is_listed_only_where_it_is,
      past_its_bound_a_replica_refuses_reads_until_it_has_caught_up, a_restarted_replica_is_as_stale_as_its_file,
      a_primary_whose_clock_has_gone_back_hides_no_staleness,
      a_hop_that_guessed_its_clock_too_early_hides_no_staleness_below_it,
      a_sync_that_starts_over_keeps_its_lag_though_the_old_link_seems_alive)
