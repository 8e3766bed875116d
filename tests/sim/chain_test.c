/* Which replicas stay below another replica, and which move on to the primary. Sentinel knows of none of them. */
#include "tests/sim/group.h"

enum { LATECOMER = REPLICA(2), AMPLE_MS = 5000 };

static cluster *start_with_latecomer(sentinel *sentinel, int followed) {
    cluster *c = start_group(2, sentinel);
    cluster_give_disk(c, LATECOMER);
    cluster_boot(c, LATECOMER, followed);
    CLUSTER_AWAIT(c, follows(c, LATECOMER, followed));
    cluster_settle(c);
    return c;
}

static void switch_to_first_replica(cluster *c, sentinel *sentinel) {
    sentinel_order(sentinel, REPLICA(0), NOBODY);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)) && follows(c, PRIMARY, REPLICA(0)));
}

static void restart_latecomer(cluster *c) {
    CLUSTER_AWAIT(c, vote_state_of(c, LATECOMER)->progress == SAVED);
    cluster_restart(c, LATECOMER);
}

static void expect_to_end_below(cluster *c, int followed) {
    cluster_advance_ms(c, AMPLE_MS);
    ck_assert(follows(c, LATECOMER, followed));
    ck_assert(failover_hears_working_primary(&cluster_node(c, LATECOMER)->failover) &&
              holds_key(c, LATECOMER, "first"));
}

START_TEST(replica_of_a_primary_that_steps_down_moves_on) {
    enum { AS_IT_IS, AFTER_ITS_RESTART, AFTER_THE_OLD_PRIMARY_HAS_GONE, STORIES };
    for (int story = 0; story < STORIES; story++) {
        sentinel sentinel;
        cluster *c = start_with_latecomer(&sentinel, PRIMARY);
        switch_to_first_replica(c, &sentinel);
        CLUSTER_AWAIT(c, follows(c, LATECOMER, PRIMARY) && vote_state_of(c, LATECOMER)->is_chained);
        if (story == AFTER_ITS_RESTART) restart_latecomer(c);
        if (story == AFTER_THE_OLD_PRIMARY_HAS_GONE) cluster_crash(c, PRIMARY);
        expect_to_end_below(c, REPLICA(0));
        cluster_stop(c);
    }
}
END_TEST

START_TEST(replica_that_was_placed_below_another_stays_through_a_switch_and_restarts) {
    for (int is_by_order = 0; is_by_order <= 1; is_by_order++) {
        sentinel sentinel;
        cluster *c = start_with_latecomer(&sentinel, is_by_order ? PRIMARY : REPLICA(1));
        if (is_by_order) cluster_follow(c, LATECOMER, REPLICA(1));
        expect_to_end_below(c, REPLICA(1));
        switch_to_first_replica(c, &sentinel);
        expect_to_end_below(c, REPLICA(1));
        restart_latecomer(c);
        expect_to_end_below(c, REPLICA(1));
        cluster_restart(c, REPLICA(1));
        expect_to_end_below(c, REPLICA(1));
        cluster_stop(c);
    }
}
END_TEST

START_TEST(replica_that_may_not_chain_moves_on_from_where_it_was_placed) {
    sentinel sentinel;
    cluster *c = start_with_latecomer(&sentinel, REPLICA(1));
    ck_assert_str_eq(ask(c, LATECOMER, "CONFIG SET replica-may-chain no"), "OK");
    expect_to_end_below(c, PRIMARY);
    cluster_stop(c);
}
END_TEST

START_TEST(chain_from_before_the_voters_stays) {
    cluster *c = cluster_start(.replicas = 3, .has_disks = true);
    cluster_run(c, PRIMARY, "SET first 1");
    cluster_run(c, PRIMARY, "FAILOVER TO 127.0.0.1 %d", c->machines[REPLICA(0)].port);
    CLUSTER_AWAIT(c, !cluster_receiver(c, REPLICA(0)) && follows(c, PRIMARY, REPLICA(0)));
    cluster_follow(c, REPLICA(1), REPLICA(0));
    expect_to_end_below(c, PRIMARY);
    sentinel_start(c, 0);
    CLUSTER_AWAIT(c, leads_voters(c, REPLICA(0)));
    expect_to_end_below(c, PRIMARY);
    cluster_stop(c);
}
END_TEST

SUITE("failover/chain", replica_of_a_primary_that_steps_down_moves_on,
      replica_that_was_placed_below_another_stays_through_a_switch_and_restarts,
      replica_that_may_not_chain_moves_on_from_where_it_was_placed, chain_from_before_the_voters_stays)
