/* Three to five nodes under a model of Sentinel, with clients at work, go through storms of faults (faults.h). After a
 * storm, any two voters that have forgotten nothing have to take writes by themselves, and then the whole group has to
 * heal. It may have lost an acknowledged write only after faults that the promise does not cover. A failure shows its
 * seed after the test's name:
 *
 *     LAPSE_SEED=17 LAPSE_TRACE=1 CK_RUN_SUITE=failover/simulation build/tests/sim/sim     replays one
 *     LAPSE_SEED=1-100000 CK_FORK=no CK_RUN_SUITE=failover/simulation build/tests/sim/sim  runs many */
#include "tests/sim/audit.h"
#include "tests/sim/compressing.h"
#include "tests/sim/faults.h"

enum { STORMS = 2 };

static int below(simulation *simulation, int bound) { return (int)random_below(&simulation->random, (uint64_t)bound); }

#define SIMULATION_AWAIT(simulation, condition, awaited)                                                               \
    for (int64_t since_ms = simulation_now_ms(simulation); !(condition); simulation_step(simulation))                  \
    cluster_check_patience((simulation)->cluster, 1000 * since_ms, (awaited))

/* Whether the two are a quorum of the newest voter set that they know, and one can find the other. */
static bool can_go_on_alone(const simulation *simulation, int one, int other) {
    const cluster *cluster = simulation->cluster;
    if (!cluster_node(cluster, one) || !cluster_node(cluster, other)) return false;
    const vote_state *states[] = {vote_state_of(cluster, one), vote_state_of(cluster, other)};
    const voter_set *newest = &states[voter_set_is_newer(&states[1]->voter_set, &states[0]->voter_set)]->voter_set;
    vote votes[VOTER_SET_LIMIT] = {0};
    for (size_t i = 0; i < newest->count; i++) {
        if (newest->voters[i].id == states[0]->id) votes[i] = failover_own_vote(&cluster_node(cluster, one)->failover);
        if (newest->voters[i].id == states[1]->id)
            votes[i] = failover_own_vote(&cluster_node(cluster, other)->failover);
    }
    return newest->count && voter_set_elects(newest, votes) &&
           (simulation_knows_address(simulation, one, other) || simulation_knows_address(simulation, other, one));
}

/* The other nodes stay down, or are frozen. What they had sent may still end the two's quorum. */
static void expect_writes_from_two_voters(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    int one = below(simulation, simulation->nodes), other = (one + 1 + below(simulation, 2)) % simulation->nodes;
    if (!can_go_on_alone(simulation, one, other)) return;
    cluster_trace(cluster, "ONLY nodes %d and %d", one, other);
    for (int i = 0; i < simulation->nodes; i++) cluster->machines[i].is_frozen = true;
    simulation_mend(simulation, one);
    simulation_mend(simulation, other);
    SIMULATION_AWAIT(simulation,
                     simulation->crowd.acknowledged_ms > since_ms || !can_go_on_alone(simulation, one, other),
                     "two voters to take writes");
}

/* Every node has saved the leader's voters, which are running nodes at their own addresses. */
static bool has_settled_voters(const simulation *simulation, const vote_state *leader) {
    size_t seated = 0;
    for (int i = 0; i < simulation->nodes; i++) {
        const vote_state *state = vote_state_of(simulation->cluster, i);
        if (state->progress != SAVED || voter_set_is_newer(&leader->voter_set, &state->voter_set) ||
            !cluster_node(simulation->cluster, i)->failover.has_been_ready)
            return false;
        for (int other = 0; other < i; other++)
            if (vote_state_of(simulation->cluster, other)->id == state->id) return false;
        seated += simulation_knows_address(simulation, simulation->sentinel.primary, i);
    }
    return seated == VOTER_COUNT && leader->voter_set.count == VOTER_COUNT;
}

/* An order that ran only after the storm would be a fault that the next one does not count. */
static bool has_fault_on_its_way(const simulation *simulation) {
    return simulation->forcing && !simulation->forcing->input.length && !simulation->forcing->has_ended;
}

static bool is_healthy(const simulation *simulation, int64_t since_ms) {
    const cluster *cluster = simulation->cluster;
    int primary = simulation->sentinel.primary;
    if (has_fault_on_its_way(simulation) || simulation->sentinel.chosen != NOBODY || !leads_voters(cluster, primary) ||
        simulation->crowd.acknowledged_ms < since_ms)
        return false;
    const repl_stream *leader = cluster_node(cluster, primary)->stream;
    for (int i = 0; i < simulation->nodes; i++) {
        const node *node = cluster_node(cluster, i);
        if (node->stream->vote_state.may_lack_acknowledged_writes || election_is_running(&node->failover.election) ||
            node->stream->vote_state.voted_term != leader->vote_state.voter_set.term ||
            repl_stream_offset(node->stream) != repl_stream_offset(leader))
            return false;
        if (i != primary && (followed_by(cluster, i) != primary || node->failover.receiver->state != FOLLOWING))
            return false;
    }
    return has_settled_voters(simulation, &leader->vote_state);
}

static void heal(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    cluster_trace(cluster, "HEAL");
    for (int i = 0; i < simulation->nodes; i++) simulation_mend(simulation, i);
    SIMULATION_AWAIT(simulation, is_healthy(simulation, since_ms), "the group to heal and take writes");
    cluster_trace(cluster, "HEALTHY");

    int primary = simulation->sentinel.primary;
    for (int i = 0; i < simulation->nodes; i++) EXPECT(cluster_digest(cluster, i) == cluster_digest(cluster, primary));
    if (simulation->may_lose_writes) crowd_waive_writes(&simulation->crowd);
    crowd_expect_writes(&simulation->crowd, primary);
    simulation->may_lose_writes = simulation->has_lost_a_node = simulation->has_moved_a_node = false;
}

static void weather_a_storm(simulation *simulation) {
    simulation->is_reckless = one_in(&simulation->random, 4);
    simulation_storm(simulation);
    if (one_in(&simulation->random, 2)) expect_writes_from_two_voters(simulation);
    heal(simulation);
}

/* A copy whose original can be reached is no fault, even in the middle of a switch. */
static void take_in_a_copy(simulation *simulation) {
    if (!simulation_seed_from_copy(simulation, below(simulation, simulation->nodes))) return;
    if (one_in(&simulation->random, 2)) sentinel_fail_over(&simulation->sentinel);
    heal(simulation);
}

static void expect_groups_apart(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    SIMULATION_AWAIT(simulation, holds_key(cluster, simulation->stranger, "theirs"), "the second group to heal");
    for (int i = 0; i < simulation->nodes; i++) EXPECT(!holds_key(cluster, i, "theirs"));
    for (int i = STRANGERS; i < NODE_LIMIT; i++)
        EXPECT(holds_key(cluster, i, "theirs") && cluster_keys_held(cluster, i) == 1);
}

static void form_group(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    if (one_in(&simulation->random, 10)) {
        simulation->may_lose_writes = true;
        weather_a_storm(simulation);
    } else {
        CLUSTER_AWAIT(cluster, leads_voters(cluster, PRIMARY));
    }
    simulation->has_formed = true;
    simulation->has_strangers = one_in(&simulation->random, 10);
    simulation->stranger = STRANGERS + below(simulation, 2);
    if (simulation->has_strangers) start_strangers(cluster);
    if (!one_in(&simulation->random, 4)) return;
    simulation->backed_up = below(simulation, simulation->nodes);
    disk_create(&simulation->backup);
    disk_copy(&simulation->backup, cluster_disk(cluster, simulation->backed_up), ALL_FILES);
}

START_TEST(acknowledged_writes_outlast_faults_and_writes_resume) {
    static const char *const flags[] = {
        "--recover-from-replicas yes --hz 1",
        "--recover-from-replicas yes --hz 1 --repl-timeout 2",
        "--recover-from-replicas yes --hz 1 --repl-backlog-size 100",
        "--recover-from-replicas yes --hz 1 --appendonly yes",
    };
    simulation simulation = {SEEDED_GENERATOR, .backed_up = NOBODY};
    simulation.nodes = 3 + below(&simulation, 4) % 3;
    cluster_plan plan = {simulation.nodes - 1, flags[below(&simulation, COUNT_OF(flags))], .has_disks = true};
    plan.step_ms = 10 + below(&simulation, 30);
    plan.compresses = _i % 8 == 0;
    plan.seed = random_next(&simulation.random);
    cluster *cluster = simulation.cluster = cluster_create(plan);
    for (int i = 0; i < NODE_LIMIT; i++) cluster->machines[i].boot_id = 1 + (uint64_t)i;
    simulation.sentinel = sentinel_start(cluster, random_next(&simulation.random));
    simulation.crowd = (crowd){&simulation.sentinel, {random_next(&simulation.random)}};
    audit audit;
    audit_start(&audit, cluster);

    form_group(&simulation);
    if (plan.compresses) compressing_begin(cluster, simulation.sentinel.primary);
    for (int i = 0; i < STORMS; i++) {
        if (plan.compresses) compressing_disturb(cluster, simulation.sentinel.primary, &simulation.random);
        weather_a_storm(&simulation);
        if (one_in(&simulation.random, 3)) take_in_a_copy(&simulation);
    }
    if (simulation.has_strangers) expect_groups_apart(&simulation);

    disk_destroy(&simulation.backup);
    EXPECT(audit.comparisons);
    audit_stop(&audit);
    crowd_free(&simulation.crowd);
    cluster_stop(cluster);
}
END_TEST

SEEDED_SUITE("failover/simulation", 200, acknowledged_writes_outlast_faults_and_writes_resume)
