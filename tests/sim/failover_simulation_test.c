/* Three to five nodes under a model of Sentinel, with clients at work, go through storms of faults. After each storm
 * the group has to heal by itself. It may have lost an acknowledged write only if a node crashed before another had
 * caught up from a restart, or if the voters were not yet in force. A failure shows its seed after the test's name:
 *
 *     LAPSE_SEED=17 LAPSE_TRACE=1 CK_RUN_SUITE=failover/simulation build/tests/sim/sim     replays one
 *     LAPSE_SEED=1-100000 CK_FORK=no CK_RUN_SUITE=failover/simulation build/tests/sim/sim  runs many */
#include "tests/sim/audit.h"
#include "tests/sim/crowd.h"

enum { STORMS = 2, MOST_FAULTS = 14, LONGEST_DELAY_MS = 300 };

typedef struct simulation {
    generator random;
    cluster *cluster;
    int nodes;
    sentinel sentinel;
    crowd crowd;
    bool is_reckless;     /* in this storm, a node may crash before another has caught up */
    bool may_lose_writes; /* since one has */
} simulation;

static int below(simulation *simulation, int bound) { return (int)random_below(&simulation->random, (uint64_t)bound); }

static int64_t now_ms(const simulation *simulation) { return simulation->cluster->network.now_us / 1000; }

static void step(simulation *simulation) {
    sentinel_run(&simulation->sentinel);
    crowd_run(&simulation->crowd);
    cluster_step(simulation->cluster);
}

/* Messages take no time on a quick route, so the last steps are what ends it in the middle of an exchange. */
static void pass_time(simulation *simulation) {
    static const int longest_ms[] = {1, 1, 50, 400, 400, 800, 800, 1500, 5000};
    int64_t until_ms = now_ms(simulation) + below(simulation, longest_ms[below(simulation, COUNT_OF(longest_ms))]);
    while (now_ms(simulation) < until_ms) step(simulation);
    for (int i = below(simulation, 20); i > 0; i--) step(simulation);
}

static int other_than(simulation *simulation, int node) {
    return (node + 1 + below(simulation, simulation->nodes - 1)) % simulation->nodes;
}

static route *route_from(simulation *simulation, int node) {
    int other = other_than(simulation, node);
    cluster_trace(simulation->cluster, "  on its route to node %d", other);
    return cluster_route(simulation->cluster, node, other);
}

static bool may_lack_acknowledged_writes(const simulation *simulation, int node) {
    const struct node *found = cluster_node(simulation->cluster, node);
    return !found || found->stream->vote_state.may_lack_acknowledged_writes;
}

static bool is_another_behind(const simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++)
        if (i != node && may_lack_acknowledged_writes(simulation, i)) return true;
    return false;
}

static void crash(simulation *simulation, int node) {
    if (is_another_behind(simulation, node) && !simulation->is_reckless) return;
    simulation->may_lose_writes |= is_another_behind(simulation, node);
    cluster_crash(simulation->cluster, node);
    simulation->cluster->machines[node].is_frozen = false;
    if (one_in(&simulation->random, 2)) cluster_lose_data_files(simulation->cluster, node);
}

static void revive(simulation *simulation, int node) {
    cluster *cluster = simulation->cluster;
    if (!cluster_node(cluster, node)) cluster_boot(cluster, node, node == PRIMARY ? NOBODY : PRIMARY);
    cluster->machines[node].is_frozen = simulation->sentinel.nodes[node].is_hidden = false;
}

static void restart(simulation *simulation, int node) {
    crash(simulation, node);
    revive(simulation, node);
}

static void shut_down(simulation *simulation, int node) {
    cluster *cluster = simulation->cluster;
    if (!cluster_node(cluster, node) || cluster->machines[node].is_frozen) return;
    if (is_another_behind(simulation, node) && !simulation->is_reckless) return;
    caller_queue(cluster_connect(cluster, node), SLICE("SHUTDOWN"));
    for (int64_t until_ms = now_ms(simulation) + 1000; now_ms(simulation) < until_ms; step(simulation))
        if (cluster_node(cluster, node)->shutdown.is_complete) break;
    simulation->is_reckless |= is_another_behind(simulation, node);
    crash(simulation, node);
}

static void freeze(simulation *simulation, int node) { simulation->cluster->machines[node].is_frozen = true; }

static void hide(simulation *simulation, int node) { simulation->sentinel.nodes[node].is_hidden = true; }

static void isolate(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++) cluster_cut(simulation->cluster, node, i);
    if (!one_in(&simulation->random, 4)) hide(simulation, node);
}

static void lose_power(simulation *simulation, int node) {
    isolate(simulation, node);
    crash(simulation, node);
}

static void cut(simulation *simulation, int node) { route_from(simulation, node)->is_cut = true; }

static void deafen(simulation *simulation, int node) { route_from(simulation, node)->deaf_machines = 1U << node; }

static void mute(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++) cluster_route(simulation->cluster, node, i)->deaf_machines = 1U << i;
    if (one_in(&simulation->random, 2)) hide(simulation, node);
}

static void delay(simulation *simulation, int node) {
    route_from(simulation, node)->delay_us = below(simulation, 1000 * LONGEST_DELAY_MS);
}

/* A sync then takes many steps. */
static void narrow(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++) {
        route *route = cluster_route(simulation->cluster, node, i);
        route->delay_us = 1000;
        route->capacity_bytes = 150 + (size_t)below(simulation, 200);
    }
}

/* Gives every route a new state. */
static void scramble(simulation *simulation, int node) {
    (void)node;
    for (int one = 0; one < simulation->nodes; one++)
        for (int other = 0; other < one; other++) {
            int choice = below(simulation, 10);
            route *route = cluster_route(simulation->cluster, one, other);
            *route = (struct route){.is_cut = choice < 3};
            if (choice == 3) route->deaf_machines = 1U << (one_in(&simulation->random, 2) ? one : other);
            if (choice == 4) route->delay_us = below(simulation, 1000 * LONGEST_DELAY_MS);
            if (choice <= 4)
                cluster_trace(simulation->cluster, "  route %d-%d: cut %d, deaf %#x, delay %" PRId64, other, one,
                              route->is_cut, route->deaf_machines, route->delay_us);
        }
}

static void reset(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++)
        if (one_in(&simulation->random, 2)) cluster_reset(simulation->cluster, node, i);
}

static void skew(simulation *simulation, int node) {
    cluster_step_wall_ms(simulation->cluster, node, below(simulation, 2 * HOUR_MS) - HOUR_MS);
}

static void save(simulation *simulation, int node) {
    if (cluster_node(simulation->cluster, node))
        caller_queue(cluster_connect(simulation->cluster, node), SLICE("BGSAVE"));
}

static void switch_over(simulation *simulation, int node) {
    (void)node;
    sentinel_fail_over(&simulation->sentinel);
}

/* These two are orders from a Sentinel whose view is out of date. */
static void promote(simulation *simulation, int node) { sentinel_order(&simulation->sentinel, node, NOBODY); }

static void misdirect(simulation *simulation, int node) {
    sentinel_order(&simulation->sentinel, node, other_than(simulation, node));
}

static void heal_routes(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++) *cluster_route(simulation->cluster, node, i) = (route){0};
}

#define FAULT(function)                                                                                                \
    { #function, function }
static const struct fault {
    const char *name;
    void (*strike)(simulation *simulation, int node);
} faults[] = {
    FAULT(scramble), FAULT(scramble),  FAULT(restart), FAULT(crash),   FAULT(lose_power),  FAULT(shut_down),
    FAULT(revive),   FAULT(freeze),    FAULT(hide),    FAULT(isolate), FAULT(cut),         FAULT(deafen),
    FAULT(mute),     FAULT(delay),     FAULT(narrow),  FAULT(reset),   FAULT(heal_routes), FAULT(switch_over),
    FAULT(promote),  FAULT(misdirect), FAULT(skew),    FAULT(save),
};

/* The first few find the most, and get half of all turns. */
enum { SHARPEST = 3 };

static void strike(simulation *simulation) {
    const struct fault *fault =
        &faults[below(simulation, one_in(&simulation->random, 2) ? SHARPEST : COUNT_OF(faults))];
    int node = one_in(&simulation->random, 3) ? simulation->sentinel.primary : below(simulation, simulation->nodes);
    cluster_trace(simulation->cluster, "FAULT: %s node %d", fault->name, node);
    fault->strike(simulation, node);
    if (one_in(&simulation->random, 4)) promote(simulation, below(simulation, simulation->nodes));
    pass_time(simulation);
}

static bool is_healthy(const simulation *simulation, int64_t since_ms) {
    const cluster *cluster = simulation->cluster;
    int primary = simulation->sentinel.primary;
    if (simulation->sentinel.chosen != NOBODY || !leads_voters(cluster, primary) ||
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
    return true;
}

static void heal(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    cluster_trace(cluster, "HEAL");
    for (int i = 0; i < simulation->nodes; i++) {
        heal_routes(simulation, i);
        revive(simulation, i);
    }
    for (int64_t since_ms = now_ms(simulation); !is_healthy(simulation, since_ms); step(simulation))
        cluster_check_patience(cluster, 1000 * since_ms, "the group to heal and take writes");
    cluster_trace(cluster, "HEALTHY");

    int primary = simulation->sentinel.primary;
    for (int i = 0; i < simulation->nodes; i++) EXPECT(cluster_digest(cluster, i) == cluster_digest(cluster, primary));
}

static void weather_a_storm(simulation *simulation, bool is_promised) {
    simulation->may_lose_writes = !is_promised;
    simulation->is_reckless = one_in(&simulation->random, 4);
    if (one_in(&simulation->random, 2)) save(simulation, below(simulation, simulation->nodes));
    pass_time(simulation);
    for (int i = one_in(&simulation->random, 5) ? 0 : below(simulation, MOST_FAULTS); i >= 0; i--) strike(simulation);
    heal(simulation);
    if (simulation->may_lose_writes) crowd_waive_writes(&simulation->crowd);
    crowd_expect_writes(&simulation->crowd, simulation->sentinel.primary);
}

START_TEST(acknowledged_writes_outlast_faults_and_writes_resume) {
    static const char *const flags[] = {
        "--recover-from-replicas yes --hz 1",
        "--recover-from-replicas yes --hz 1 --repl-timeout 2",
        "--recover-from-replicas yes --hz 1 --repl-backlog-size 100",
        "--recover-from-replicas yes --hz 1 --appendonly yes",
    };
    simulation simulation = {SEEDED_GENERATOR};
    simulation.nodes = 3 + below(&simulation, 4) % 3;
    cluster_plan plan = {simulation.nodes - 1, flags[below(&simulation, COUNT_OF(flags))], .has_disks = true};
    plan.step_ms = 10 + below(&simulation, 30);
    plan.seed = random_next(&simulation.random);
    cluster *cluster = simulation.cluster = cluster_create(plan);
    for (int i = 0; i < simulation.nodes; i++) cluster->machines[i].boot_id = 1 + (uint64_t)i;
    simulation.sentinel = sentinel_start(cluster, random_next(&simulation.random));
    simulation.crowd = (crowd){&simulation.sentinel, {random_next(&simulation.random)}};
    audit audit;
    audit_start(&audit, cluster);

    if (one_in(&simulation.random, 10))
        weather_a_storm(&simulation, false);
    else
        CLUSTER_AWAIT(cluster, leads_voters(cluster, PRIMARY));
    for (int i = 0; i < STORMS; i++) weather_a_storm(&simulation, true);

    EXPECT(audit.comparisons);
    audit_stop(&audit);
    crowd_free(&simulation.crowd);
    cluster_stop(cluster);
}
END_TEST

SEEDED_SUITE("failover/simulation", 200, acknowledged_writes_outlast_faults_and_writes_resume)
