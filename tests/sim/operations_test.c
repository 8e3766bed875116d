/* Reboots, stops, bad disks and operators' orders, one story at a time. Sentinel does only what a test tells it to. */
#include "tests/sim/group.h"

enum { SPARE = REPLICA(2) };

static int64_t now_ms(const cluster *c) { return c->network.now_us / 1000; }

static const failover *failover_of(const cluster *c, int node) { return &cluster_node(c, node)->failover; }

START_TEST(silent_reboot_is_noticed_within_half_a_second) {
    for (int off_ms = 0; off_ms <= 3000; off_ms += 3000) {
        sentinel sentinel;
        cluster *c = start_group(2, &sentinel);
        cluster_cut_power(c, PRIMARY);
        cluster_advance_ms(c, off_ms);
        cluster_restart(c, PRIMARY);
        int64_t started_ms = now_ms(c);
        CLUSTER_AWAIT(c, !follows(c, REPLICA(0), PRIMARY) && !follows(c, REPLICA(1), PRIMARY));
        ck_assert_int_le(now_ms(c) - started_ms, 500);
        CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
        ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
        cluster_stop(c);
    }
}
END_TEST

START_TEST(primary_that_was_only_frozen_keeps_its_links) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    const repl_stream *stream = cluster_node(c, PRIMARY)->stream;
    uint64_t syncs = stream->full_syncs + stream->resumes;
    c->machines[PRIMARY].is_frozen = true;
    cluster_advance_ms(c, 2000);
    for (int i = REPLICA(0); i <= REPLICA(1); i++) /* so the answers to the probes come before any heartbeat */
        CONTAINER_OF(cluster_receiver(c, i)->link.transport, wire_end, transport)->is_reading = false;
    c->machines[PRIMARY].is_frozen = false;
    cluster_advance_ms(c, 2000);
    ck_assert(follows(c, REPLICA(0), PRIMARY) && follows(c, REPLICA(1), PRIMARY));
    ck_assert_uint_eq(stream->full_syncs + stream->resumes, syncs);
    cluster_stop(c);
}
END_TEST

static void stop_cleanly(cluster *c, int node) {
    caller_queue(cluster_connect(c, node), SLICE("SHUTDOWN SAVE NOW"));
    CLUSTER_AWAIT(c, cluster_node(c, node)->shutdown.is_complete);
    cluster_crash(c, node);
}

/* With the primary down, whether the first replica's vote lets the second lead. */
static bool has_full_vote(cluster *c, sentinel *sentinel) {
    cluster_crash(c, PRIMARY);
    cluster_restart(c, REPLICA(0));
    sentinel_order(sentinel, REPLICA(1), NOBODY);
    cluster_advance_ms(c, 2000);
    bool leads = leads_voters(c, REPLICA(1));
    cluster_stop(c);
    return leads;
}

START_TEST(vote_counts_in_full_after_a_clean_stop) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    stop_cleanly(c, REPLICA(0));
    ck_assert(has_full_vote(c, &sentinel));
}
END_TEST

START_TEST(clean_stop_counts_from_a_log_with_no_write_in_the_last_term) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    ask(c, REPLICA(0), "CONFIG SET appendonly yes");
    CLUSTER_AWAIT(c, cluster_node(c, REPLICA(0))->persist->log);
    sentinel_order(&sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    caller_queue(cluster_connect(c, REPLICA(0)), SLICE("SHUTDOWN NOW"));
    CLUSTER_AWAIT(c, cluster_node(c, REPLICA(0))->shutdown.is_complete);
    for (int i = PRIMARY; i <= REPLICA(1); i++) cluster_crash(c, i);
    cluster_restart(c, REPLICA(0));
    CLUSTER_AWAIT(c, failover_of(c, REPLICA(0))->has_started);
    ck_assert_int_eq(failover_own_vote(failover_of(c, REPLICA(0))), FULL_VOTE);
    cluster_stop(c);
}
END_TEST

START_TEST(primary_that_waits_long_for_its_voters_keeps_its_place_in_the_history) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_cut(c, PRIMARY, REPLICA(0));
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    cluster_crash(c, REPLICA(1));
    cluster_reset(c, PRIMARY, REPLICA(0));
    stop_cleanly(c, PRIMARY);
    cluster_restart(c, PRIMARY);
    c->plan.step_ms = 100;
    cluster_advance_ms(c, 2 * MINUTE_MS);
    cluster_heal(c);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    ck_assert_str_eq(ask(c, PRIMARY, "GET first"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(clean_stop_does_not_count_if_other_data_is_loaded) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    disk backup = {0};
    disk_create(&backup);
    ask(c, REPLICA(0), "SAVE");
    disk_copy(&backup, cluster_disk(c, REPLICA(0)), DATA_FILES);
    ask(c, PRIMARY, "INCR first");
    cluster_settle(c);
    stop_cleanly(c, REPLICA(0));
    disk_copy(cluster_disk(c, REPLICA(0)), &backup, DATA_FILES);
    disk_destroy(&backup);
    ck_assert(!has_full_vote(c, &sentinel));
}
END_TEST

START_TEST(clean_stop_does_not_count_again_after_a_crash) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    stop_cleanly(c, REPLICA(0));
    cluster_cut(c, PRIMARY, REPLICA(1));
    cluster_disk(c, REPLICA(0))->delay_us = 200000;
    cluster_restart(c, REPLICA(0));
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    cluster_disk(c, REPLICA(0))->is_failing = true; /* so the crash finishes no write */
    cluster_crash(c, REPLICA(0));
    cluster_disk(c, REPLICA(0))->is_failing = false;
    ck_assert(!has_full_vote(c, &sentinel));
}
END_TEST

static cluster *start_group_with_spare(sentinel *sentinel) {
    cluster *c = start_group(2, sentinel);
    cluster_give_disk(c, SPARE);
    cluster_boot(c, SPARE, PRIMARY);
    CLUSTER_AWAIT(c, failover_of(c, SPARE)->has_been_ready);
    return c;
}

START_TEST(node_that_cannot_save_gives_up_its_seat) {
    for (int i = 0; i < 4; i++) {
        int node = i % 2 ? PRIMARY : REPLICA(0);
        sentinel sentinel;
        cluster *c = start_group_with_spare(&sentinel);
        if (i / 2)
            cluster_disk(c, node)->is_failing = true;
        else
            cluster_disk(c, node)->delay_us = 1000 * (int64_t)HOUR_MS;
        CLUSTER_AWAIT(c, !is_voter(c, node, PRIMARY));
        ck_assert(is_voter(c, SPARE, PRIMARY));
        ck_assert_int_eq(failover_priority(failover_of(c, node)), 0);
        ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
        cluster_stop(c);
    }
}
END_TEST

START_TEST(vote_is_given_only_once_it_is_saved) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_crash(c, PRIMARY);
    cluster_disk(c, REPLICA(0))->delay_us = 500000;
    sentinel_order(&sentinel, REPLICA(1), NOBODY);
    CLUSTER_AWAIT(c, failover_of(c, REPLICA(1))->role == ROLE_LEADER);
    ck_assert_uint_eq(vote_state_of(c, REPLICA(0))->saved.voted_term, vote_state_of(c, REPLICA(1))->voted_term);
    cluster_stop(c);
}
END_TEST

START_TEST(new_node_is_ready_only_once_its_seat_is_agreed) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_cut_power(c, REPLICA(0));
    cluster_give_disk(c, SPARE);
    cluster_disk(c, SPARE)->delay_us = 100000;
    cluster_boot(c, SPARE, PRIMARY);
    CLUSTER_AWAIT(c, failover_of(c, SPARE)->has_been_ready);
    cluster_crash(c, REPLICA(1));
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    cluster_stop(c);
}
END_TEST

START_TEST(stopping_primary_hands_over_first) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    sentinel_run(&sentinel);
    cluster_terminate(c, PRIMARY);
    CLUSTER_AWAIT(c, c->sentinel_call && c->sentinel_call->input.length);
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    sentinel_run(&sentinel);
    int64_t ordered_ms = now_ms(c);
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->shutdown.is_complete);
    cluster_crash(c, PRIMARY);
    CLUSTER_AWAIT(c, leads_voters(c, sentinel.chosen));
    ck_assert_int_lt(now_ms(c) - ordered_ms, 200);
    ck_assert_str_eq(ask(c, sentinel.chosen, "INCR first"), "3");
    cluster_stop(c);
}
END_TEST

START_TEST(primary_that_has_handed_over_saves_its_data_and_keeps_its_vote) {
    for (int is_idle_since_start = 0; is_idle_since_start <= 1; is_idle_since_start++) {
        sentinel sentinel;
        cluster *c = start_group(2, &sentinel);
        if (is_idle_since_start) {
            stop_cleanly(c, PRIMARY);
            cluster_restart(c, PRIMARY);
            CLUSTER_AWAIT(c, leads_voters(c, PRIMARY) && follows(c, REPLICA(0), PRIMARY));
            ask(c, PRIMARY, SENTINEL_HELLO);
        }
        ask(c, PRIMARY, "CONFIG SET save '3600 1'");
        sentinel_run(&sentinel);
        cluster_terminate(c, PRIMARY);
        CLUSTER_AWAIT(c, (sentinel_run(&sentinel), sentinel.chosen != NOBODY));
        CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->shutdown.is_complete);
        ck_assert_int_eq(failover_of(c, PRIMARY)->role, ROLE_REPLICA);
        for (int i = PRIMARY; i <= REPLICA(1); i++) cluster_crash(c, i);
        cluster_restart(c, PRIMARY);
        CLUSTER_AWAIT(c, failover_of(c, PRIMARY)->has_started);
        ck_assert(holds_key(c, PRIMARY, "first"));
        ck_assert_int_eq(failover_own_vote(failover_of(c, PRIMARY)), FULL_VOTE);
        cluster_stop(c);
    }
}
END_TEST

START_TEST(stopping_primary_waits_for_a_silent_sentinel_for_three_seconds) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    int64_t asked_ms = now_ms(c);
    cluster_terminate(c, PRIMARY);
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->shutdown.is_complete);
    ck_assert_int_eq((now_ms(c) - asked_ms + 50) / 100, 30);
    cluster_stop(c);
}
END_TEST

START_TEST(replicaof_no_one_beside_a_working_primary_takes_force) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    cluster_advance_ms(c, 200);
    ck_assert(starts_with(ask(c, REPLICA(0), "REPLICAOF NO ONE"), "-ERR This node's primary is working"));
    ck_assert_str_eq(ask(c, REPLICA(0), "REPLICAOF NO ONE FORCE"), "OK");
    ck_assert_str_eq(ask(c, REPLICA(0), "INCRBY first 10"), "11");
    cluster_advance_ms(c, 3000);
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    ck_assert_str_eq(ask(c, REPLICA(0), "GET first"), "11");
    cluster_stop(c);
}
END_TEST

/* Without any delay, the replica answers in the millisecond of the command. */
START_TEST(failover_command_does_not_wait_for_a_second_acknowledgement) {
    cluster *c = cluster_start(.replicas = 1);
    cluster_advance_ms(c, 1010);
    ck_assert_str_eq(cluster_run(c, PRIMARY, "FAILOVER"), "OK");
    int64_t started_ms = now_ms(c);
    CLUSTER_AWAIT(c, failover_of(c, REPLICA(0))->role == ROLE_LEADER);
    ck_assert_int_le(now_ms(c) - started_ms, 20);
    cluster_stop(c);
}
END_TEST

SUITE("failover/operations", failover_command_does_not_wait_for_a_second_acknowledgement,
      silent_reboot_is_noticed_within_half_a_second, primary_that_was_only_frozen_keeps_its_links,
      vote_counts_in_full_after_a_clean_stop, clean_stop_counts_from_a_log_with_no_write_in_the_last_term,
      primary_that_waits_long_for_its_voters_keeps_its_place_in_the_history,
      clean_stop_does_not_count_if_other_data_is_loaded, clean_stop_does_not_count_again_after_a_crash,
      node_that_cannot_save_gives_up_its_seat, vote_is_given_only_once_it_is_saved,
      new_node_is_ready_only_once_its_seat_is_agreed, stopping_primary_hands_over_first,
      primary_that_has_handed_over_saves_its_data_and_keeps_its_vote,
      stopping_primary_waits_for_a_silent_sentinel_for_three_seconds,
      replicaof_no_one_beside_a_working_primary_takes_force)
