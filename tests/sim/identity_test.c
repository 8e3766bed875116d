/* Groups, copies and addresses, one story at a time. Sentinel does only what a test tells it to. */
#include "tests/sim/group.h"

enum { NEWCOMER = REPLICA(2) };

static uint64_t id_of(const cluster *c, int node) { return vote_state_of(c, node)->id; }

static void expect_groups_apart(cluster *c) {
    for (int i = REPLICA(0); i <= REPLICA(1); i++) {
        ck_assert(holds_key(c, i, "first") && !holds_key(c, i, "theirs"));
        ck_assert_str_eq(cluster_receiver(c, i)->problem, ANOTHER_GROUP);
    }
    ck_assert_str_eq(ask(c, STRANGERS, "MGET first theirs"), "[(nil), 1]");
    ck_assert_str_eq(ask(c, STRANGERS, "INCR theirs"), "2");
}

START_TEST(replicas_that_find_another_group_at_their_primarys_address_keep_their_data) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    start_strangers(c);
    cluster_crash(c, PRIMARY);
    cluster_crash(c, STRANGERS);
    swap_addresses(c, PRIMARY, STRANGERS);
    cluster_restart(c, STRANGERS);
    CLUSTER_AWAIT(c, leads_voters(c, STRANGERS));
    cluster_advance_ms(c, 1000);
    expect_groups_apart(c);
    cluster_stop(c);
}
END_TEST

START_TEST(only_force_joins_another_group) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    start_strangers(c);
    cluster_crash(c, PRIMARY);
    cluster_follow(c, REPLICA(0), STRANGERS);
    sentinel_order(&sentinel, REPLICA(1), STRANGERS);
    cluster_advance_ms(c, 1000);
    expect_groups_apart(c);

    cluster_run(c, REPLICA(0), "REPLICAOF 127.0.0.1 %d FORCE", c->machines[STRANGERS].port);
    CLUSTER_AWAIT(c, follows(c, REPLICA(0), STRANGERS));
    ck_assert_str_eq(ask(c, REPLICA(0), "MGET first theirs"), "[(nil), 2]");
    cluster_stop(c);
}
END_TEST

START_TEST(primary_that_has_lost_its_disk_takes_the_data_and_the_group_of_its_replicas) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    uint64_t group = vote_state_of(c, PRIMARY)->voter_set.group;
    cluster_cut_power(c, PRIMARY);
    disk_lose(cluster_disk(c, PRIMARY), ALL_FILES);
    cluster_advance_ms(c, 3000);
    cluster_restart(c, PRIMARY);
    CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->failover.role == ROLE_LEADER);
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    ck_assert_uint_eq(vote_state_of(c, PRIMARY)->voter_set.group, group);
    cluster_stop(c);
}
END_TEST

START_TEST(primary_without_a_group_takes_the_voters_however_many_terms_it_has_led_alone) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    for (int i = 0; i < 2; i++) cluster_cut(c, PRIMARY, REPLICA(i));
    cluster_crash(c, PRIMARY);
    disk_lose(cluster_disk(c, PRIMARY), ALL_FILES);
    do {
        cluster_restart(c, PRIMARY);
        ask(c, PRIMARY, SENTINEL_HELLO);
        CLUSTER_AWAIT(c, cluster_node(c, PRIMARY)->failover.role == ROLE_LEADER &&
                             vote_state_of(c, PRIMARY)->progress == SAVED);
    } while (vote_state_of(c, PRIMARY)->voted_term <= vote_state_of(c, REPLICA(0))->voted_term);
    cluster_heal(c);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
    ck_assert_uint_eq(vote_state_of(c, PRIMARY)->voter_set.group, vote_state_of(c, REPLICA(0))->voter_set.group);
    cluster_stop(c);
}
END_TEST

START_TEST(copy_of_a_running_node_takes_a_new_id) {
    for (int original = PRIMARY; original <= REPLICA(0); original++) {
        sentinel sentinel;
        cluster *c = start_group(2, &sentinel);
        uint64_t id = id_of(c, original);
        cluster_give_disk(c, NEWCOMER);
        disk_copy(cluster_disk(c, NEWCOMER), cluster_disk(c, original), ALL_FILES);
        cluster_boot(c, NEWCOMER, original == PRIMARY ? NOBODY : PRIMARY);
        ck_assert_uint_eq(id_of(c, NEWCOMER), id);
        CLUSTER_AWAIT(c, follows(c, NEWCOMER, PRIMARY));
        ck_assert_uint_ne(id_of(c, NEWCOMER), id);
        ck_assert_uint_eq(id_of(c, original), id);
        ck_assert(!is_voter(c, NEWCOMER, PRIMARY));
        cluster_stop(c);
    }
}
END_TEST

START_TEST(original_that_reboots_just_after_its_copy_has_joined_keeps_its_id) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    uint64_t id = id_of(c, REPLICA(0));
    cluster_give_disk(c, NEWCOMER);
    disk_copy(cluster_disk(c, NEWCOMER), cluster_disk(c, REPLICA(0)), ALL_FILES);
    cluster_boot(c, NEWCOMER, PRIMARY);
    CLUSTER_AWAIT(c, follows(c, NEWCOMER, PRIMARY));
    cluster_cut_power(c, REPLICA(0));
    cluster_restart(c, REPLICA(0));
    CLUSTER_AWAIT(c, follows(c, REPLICA(0), PRIMARY));
    ck_assert_uint_eq(id_of(c, REPLICA(0)), id);
    cluster_stop(c);
}
END_TEST

START_TEST(restart_behind_a_half_open_link_keeps_its_id) {
    sentinel sentinel;
    cluster *c = start_group(2, &sentinel);
    uint64_t id = id_of(c, REPLICA(0));
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 50000;
    cluster_advance_ms(c, 500);
    cluster_cut_power(c, REPLICA(0));
    cluster_route(c, PRIMARY, REPLICA(0))->delay_us = 0;
    cluster_restart(c, REPLICA(0));
    CLUSTER_AWAIT(c, follows(c, REPLICA(0), PRIMARY));
    ck_assert_uint_eq(id_of(c, REPLICA(0)), id);
    cluster_stop(c);
}
END_TEST

static bool lists_true_addresses(const cluster *c, int node) {
    const voter_set *known = &vote_state_of(c, node)->voter_set;
    for (const voter *each = known->voters; each < known->voters + known->count; each++) {
        int found = cluster_node_at(c, each->address.port);
        if (found == NOBODY || id_of(c, found) != each->id) return false;
    }
    return true;
}

START_TEST(group_finds_together_when_all_nodes_but_one_have_moved) {
    for (int stays = PRIMARY; stays <= REPLICA(1); stays++) {
        sentinel sentinel;
        cluster *c = start_group(2, &sentinel);
        for (int i = PRIMARY; i <= REPLICA(1); i++) {
            ask(c, i, "SAVE");
            cluster_crash(c, i);
            if (i != stays) cluster_move(c, i);
        }
        for (int i = PRIMARY; i <= REPLICA(1); i++) cluster_restart(c, i);
        CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
        ck_assert_str_eq(ask(c, PRIMARY, "INCR first"), "2");
        for (int i = PRIMARY; i <= REPLICA(1); i++) CLUSTER_AWAIT(c, lists_true_addresses(c, i));
        cluster_stop(c);
    }
}
END_TEST

SUITE("failover/identity", replicas_that_find_another_group_at_their_primarys_address_keep_their_data,
      only_force_joins_another_group, primary_that_has_lost_its_disk_takes_the_data_and_the_group_of_its_replicas,
      primary_without_a_group_takes_the_voters_however_many_terms_it_has_led_alone,
      copy_of_a_running_node_takes_a_new_id, original_that_reboots_just_after_its_copy_has_joined_keeps_its_id,
      restart_behind_a_half_open_link_keeps_its_id, group_finds_together_when_all_nodes_but_one_have_moved)
