/* Nodes that are stopped hand over their seats, so that those which stay can go on without them. */
#include "tests/sim/group.h"

enum { NODE_COUNT = 7, STAYING_COUNT = 3 };

static int64_t now_ms(const cluster *c) { return c->network.now_us / 1000; }

static bool has_stopped(const cluster *c, int node) { return cluster_node(c, node)->shutdown.is_complete; }

START_TEST(stopping_voter_stays_until_a_spare_has_its_seat) {
    sentinel sentinel;
    cluster *c = start_group(3, &sentinel);
    int leaving = is_voter(c, REPLICA(0), PRIMARY) ? REPLICA(0) : REPLICA(1);
    cluster_terminate(c, leaving);
    ck_assert_int_eq(failover_priority(&cluster_node(c, leaving)->failover), 0);
    CLUSTER_AWAIT(c, cluster_node(c, leaving)->shutdown.is_stopping);
    ck_assert(!is_voter(c, leaving, PRIMARY));
    ck_assert_uint_eq(vote_state_of(c, PRIMARY)->voter_set.count, VOTER_COUNT);
    cluster_stop(c);
}
END_TEST

START_TEST(voters_do_not_wait_if_there_is_no_spare) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    for (int node = REPLICA(1); node >= PRIMARY; node--) {
        int64_t asked_ms = now_ms(c);
        cluster_terminate(c, node);
        CLUSTER_AWAIT(c, has_stopped(c, node));
        ck_assert_int_lt(now_ms(c) - asked_ms, 100);
        cluster_crash(c, node);
    }
    cluster_stop(c);
}
END_TEST

START_TEST(replica_of_a_frozen_primary_stops_at_the_timeout) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    ck_assert_str_eq(ask(c, REPLICA(0), "CONFIG SET handover-timeout-ms 700"), "OK");
    c->machines[PRIMARY].is_frozen = true;
    int64_t asked_ms = now_ms(c);
    cluster_terminate(c, REPLICA(0));
    CLUSTER_AWAIT(c, has_stopped(c, REPLICA(0)));
    ck_assert_int_eq((now_ms(c) - asked_ms + 50) / 100, 7);
    cluster_stop(c);
}
END_TEST

/* All three voters go, and one more node, each at a random moment within `spread_ms`. */
static void shrink(cluster *c, sentinel *sentinel, uint64_t spread_ms) {
    int64_t stop_at_ms[NODE_COUNT];
    for (int node = 0, spares = 0; node < NODE_COUNT; node++) {
        ck_assert_str_eq(ask(c, node, "CONFIG SET handover-timeout-ms 20000"), "OK");
        bool stays = !is_voter(c, node, PRIMARY) && spares++ < STAYING_COUNT;
        stop_at_ms[node] = stays ? NEVER : now_ms(c) + (int64_t)random_below(&sentinel->random, spread_ms);
    }
    for (int running = NODE_COUNT; running > STAYING_COUNT; cluster_step(c)) {
        sentinel_run(sentinel);
        for (int node = 0; node < NODE_COUNT; node++) {
            if (!cluster_node(c, node) || now_ms(c) < stop_at_ms[node]) continue;
            if (has_stopped(c, node)) {
                cluster_crash(c, node);
                running--;
            } else if (!cluster_node(c, node)->shutdown.is_leaving) {
                cluster_terminate(c, node);
            }
        }
    }
}

static bool has_healed(cluster *c, sentinel *sentinel) {
    sentinel_run(sentinel);
    if (!leads_voters(c, sentinel->primary)) return false;
    for (int node = 0; node < NODE_COUNT; node++)
        if (cluster_node(c, node) && !is_voter(c, node, sentinel->primary)) return false;
    return vote_state_of(c, sentinel->primary)->voter_set.count == VOTER_COUNT;
}

START_TEST(seven_nodes_shrink_to_three_that_were_no_voters) {
    sentinel sentinel;
    cluster *c = start_group(NODE_COUNT - 1, &sentinel);
    sentinel.random = SEEDED_GENERATOR;
    shrink(c, &sentinel, (uint64_t[]){1, 20, 300, 2000}[_i % 4]);
    CLUSTER_AWAIT(c, has_healed(c, &sentinel));
    ck_assert_str_eq(ask(c, sentinel.primary, "INCR first"), "2");
    cluster_stop(c);
}
END_TEST

SUITE("failover/handover", stopping_voter_stays_until_a_spare_has_its_seat, voters_do_not_wait_if_there_is_no_spare,
      replica_of_a_frozen_primary_stops_at_the_timeout)
SEEDED_SUITE("failover/shrinking", 100, seven_nodes_shrink_to_three_that_were_no_voters)
