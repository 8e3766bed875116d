#include "tests/sim/group.h"

cluster *start_group(int replicas, sentinel *sentinel) {
    cluster *c = cluster_start(.replicas = replicas, .flags = "--recover-from-replicas yes", .has_disks = true);
    *sentinel = sentinel_start(c, 0);
    CLUSTER_AWAIT(c, leads_voters(c, PRIMARY));
    ck_assert_ptr_nonnull(strstr(cluster_run(c, PRIMARY, "INFO replication"), "write_acks:quorum"));
    ck_assert_str_eq(cluster_run(c, PRIMARY, "SET first 1"), "OK");
    cluster_settle(c);
    return c;
}

const char *ask(cluster *c, int node, const char *command) {
    caller *caller = cluster_connect(c, node);
    caller_queue(caller, slice_of(command));
    return cluster_await_reply(c, caller);
}

bool follows(const cluster *c, int node, int followed) {
    return followed_by(c, node) == followed && cluster_receiver(c, node)->state == FOLLOWING;
}

bool is_voter(const cluster *c, int node, int leader) {
    return voter_set_includes(&cluster_node(c, leader)->stream->vote_state.voter_set,
                              cluster_node(c, node)->stream->vote_state.id);
}

void start_strangers(cluster *c) {
    for (int i = STRANGERS; i < STRANGERS + VOTER_COUNT; i++) {
        cluster_give_disk(c, i);
        cluster_boot(c, i, i == STRANGERS ? NOBODY : STRANGERS);
        cluster_run(c, i, SENTINEL_HELLO);
    }
    CLUSTER_AWAIT(c, leads_voters(c, STRANGERS));
    EXPECT(starts_with(cluster_run(c, STRANGERS, "SET theirs 1"), "OK"));
    CLUSTER_AWAIT(c, holds_key(c, STRANGERS + 1, "theirs") && holds_key(c, STRANGERS + 2, "theirs"));
}

void swap_addresses(cluster *c, int one, int other) {
    int port = c->machines[one].port;
    c->machines[one].port = c->machines[other].port;
    c->machines[other].port = port;
}

bool holds_key(const cluster *c, int node, const char *key) {
    return store_locate(cluster_node(c, node)->store, 0, slice_of(key)).entry;
}
