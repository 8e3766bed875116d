/* Random commands and mishaps on four nodes, under an audit. A failure shows its seed after the name of the test:
 *
 *     LAPSE_SEED=17 LAPSE_TRACE=1 CK_RUN_SUITE=simulation build/tests/sim/sim     replays one
 *     LAPSE_SEED=1-5000 CK_RUN_SUITE=simulation build/tests/sim/sim               runs many */
#include <stdlib.h>

#include "tests/sim/audit.h"
#include "tests/sim/compressing.h"
#include "tests/sim/workload.h"

enum { NODES = 4, EVENTS = 700 };

typedef struct simulation {
    generator random;
    cluster *cluster;
    int primary; /* the latest. Earlier ones go on taking writes until they are told to follow. */
} simulation;

static int below(simulation *simulation, int bound) { return (int)random_below(&simulation->random, (uint64_t)bound); }

static int any_other_node(simulation *simulation) {
    return (simulation->primary + 1 + below(simulation, NODES - 1)) % NODES;
}

/* The route on which a replica gets its data, or else any. */
static int far_end(simulation *simulation, int node) {
    int followed = simulation->cluster->machines[node].followed;
    return followed == NOBODY ? simulation->primary : followed;
}

static bool leads_to_primary(const simulation *simulation, int node, int avoided) {
    while (node != NOBODY && node != avoided && node != simulation->primary)
        node = simulation->cluster->machines[node].followed;
    return node == simulation->primary;
}

static int node_to_follow(simulation *simulation, int registered) {
    int chosen = below(simulation, NODES);
    return leads_to_primary(simulation, chosen, registered) ? chosen : simulation->primary;
}

static void run_commands(simulation *simulation) {
    int node = one_in(&simulation->random, 8) ? any_other_node(simulation) : simulation->primary;
    buffer lines = {0};
    for (int i = below(simulation, 8); i >= 0; i--) workload_append(&lines, &simulation->random);
    const char *text = buffer_text(&lines);
    /* A replica's own clients may load and flush its scripts, which would then rightly differ from the primary's. */
    if (!cluster_receiver(simulation->cluster, node) || !(strstr(text, "SCRIPT") || strstr(text, "EVAL")))
        ck_assert_str_ne(cluster_run(simulation->cluster, node, "%s", text), "(closed)");
    buffer_free(&lines);
}

typedef struct sighting {
    bool is_held;
    uint64_t offset;
    int64_t deadline_ms, now_ms;
} sighting;

static sighting look_at(const node *node, int database, slice key) {
    const entry *entry = store_locate(node->store, database, key).entry;
    return (sighting){entry != NULL, repl_stream_offset(node->stream), entry ? entry_deadline_ms(entry) : 0,
                      node->clock.now.ms};
}

/* The reply is judged only if no record came while the command was under way. */
static void read_a_key(simulation *simulation) {
    int number = below(simulation, NODES), database = below(simulation, WORKLOAD_DATABASES);
    const node *node = cluster_node(simulation->cluster, number);
    char key[16] = "";
    sighting before = {0};
    /* Dead keys are rare, and are the ones that matter. */
    for (int tries = 1 + below(simulation, WORKLOAD_KEYS); tries > 0; tries--) {
        snprintf(key, sizeof key, "k%d", below(simulation, WORKLOAD_KEYS));
        before = look_at(node, database, slice_of(key));
        if (before.is_held && before.deadline_ms <= before.now_ms) break;
    }
    const char *reply = cluster_run(simulation->cluster, number, "SELECT %d\nEXISTS %s", database, key);
    sighting after = look_at(node, database, slice_of(key));

    if (starts_with(reply, "-LOADING") || before.offset != after.offset || before.is_held != after.is_held) return;
    if (before.deadline_ms <= MIN(before.now_ms, after.now_ms)) ck_assert_str_eq(reply, "0");
    if (before.deadline_ms > MAX(before.now_ms, after.now_ms)) ck_assert_str_eq(reply, "1");
}

static void wait_a_moment(simulation *simulation) {
    cluster_advance_ms(simulation->cluster, 1 + below(simulation, 10));
}

static void wait_long(simulation *simulation) { cluster_advance_ms(simulation->cluster, below(simulation, 1500)); }

static void step_a_wall_clock(simulation *simulation) {
    int node = below(simulation, NODES);
    cluster_step_wall_ms(simulation->cluster, node, below(simulation, 2 * HOUR_MS) - HOUR_MS);
}

static void change_a_route(simulation *simulation) {
    int node = any_other_node(simulation);
    route *route = cluster_route(simulation->cluster, node, far_end(simulation, node));
    route->is_cut = one_in(&simulation->random, 5);
    route->delay_us = below(simulation, 4000);
    route->capacity_bytes = (8 * KIB << below(simulation, 5)) + (size_t)below(simulation, 100);
}

static void heal(simulation *simulation) { cluster_heal(simulation->cluster); }

static void reset_a_link(simulation *simulation) {
    int node = any_other_node(simulation);
    cluster_reset(simulation->cluster, node, far_end(simulation, node));
}

static void restart_a_replica(simulation *simulation) {
    int node = any_other_node(simulation);
    cluster_boot(simulation->cluster, node, node_to_follow(simulation, node));
}

static void move_a_replica(simulation *simulation) {
    int node = any_other_node(simulation);
    cluster_follow(simulation->cluster, node, node_to_follow(simulation, node));
}

static void promote_a_replica(simulation *simulation) {
    int node = any_other_node(simulation);
    if (!cluster_node(simulation->cluster, node)->dataset.dataset.is_whole) return;
    cluster_follow(simulation->cluster, node, NOBODY);
    simulation->primary = node;
    for (int i = below(simulation, 6); i > 0; i--) move_a_replica(simulation);
}

static void change_a_setting(simulation *simulation) {
    static const char *const settings[] = {
        "maxmemory 0",
        "maxmemory 0",
        "maxmemory 2mb",
        "maxmemory 4mb",
        "maxmemory-policy allkeys-lru",
        "maxmemory-policy allkeys-lfu",
        "maxmemory-policy allkeys-density",
        "maxmemory-policy volatile-density",
        "maxmemory-policy volatile-ttl",
        "maxmemory-policy volatile-random",
        "active-expire deadline",
        "active-expire sampled",
        "active-expire off",
        "repl-backlog-size 16kb",
        "repl-backlog-size 8mb",
        "notify-keyspace-events KEA",
    };
    int node = one_in(&simulation->random, 2) ? simulation->primary : any_other_node(simulation);
    const char *setting = settings[below(simulation, COUNT_OF(settings))];
    ck_assert_str_eq(cluster_run(simulation->cluster, node, "CONFIG SET %s", setting), "OK");
}

static const struct happening {
    int weight;
    void (*happen)(simulation *simulation);
} happenings[] = {
    {440, run_commands},  {150, read_a_key},      {250, wait_a_moment},
    {4, wait_long},       {5, step_a_wall_clock}, {30, change_a_route},
    {20, heal},           {8, reset_a_link},      {12, restart_a_replica},
    {12, move_a_replica}, {4, promote_a_replica}, {20, change_a_setting},
};

static void disturb_compression(simulation *simulation) {
    if (one_in(&simulation->random, 10)) cluster_run(simulation->cluster, simulation->primary, "FLUSHALL");
    compressing_disturb(simulation->cluster, simulation->primary, &simulation->random);
}

static void let_something_happen(simulation *simulation) {
    if (simulation->cluster->plan.compresses && one_in(&simulation->random, 70)) disturb_compression(simulation);
    int total = 0;
    for (size_t i = 0; i < COUNT_OF(happenings); i++) total += happenings[i].weight;
    const struct happening *chosen = happenings;
    for (int rest = below(simulation, total); rest >= chosen->weight; chosen++) rest -= chosen->weight;
    chosen->happen(simulation);
}

/* How far the node's cluster clock is ahead of true time. */
static int64_t clock_lead_us(const cluster *cluster, int node) {
    return cluster_node(cluster, node)->clock.lead_us + cluster->machines[node].boot_lead_us;
}

static void expect_convergence(simulation *simulation) {
    cluster *cluster = simulation->cluster;
    memset(cluster->routes, 0, sizeof cluster->routes);
    for (int i = 0; i < NODES; i++)
        if (!leads_to_primary(simulation, i, NOBODY)) cluster_follow(cluster, i, simulation->primary);
    cluster_settle(cluster);
    cluster_advance_ms(cluster, 1000);
    cluster_expect_same_data(cluster);

    const dictionary *scripts = &cluster_node(cluster, simulation->primary)->store->scripts.by_sha;
    for (int i = 0; i < NODES; i++) {
        ck_assert_uint_eq(dictionary_count(&cluster_node(cluster, i)->store->scripts.by_sha),
                          dictionary_count(scripts));
        ck_assert_int_le(llabs(clock_lead_us(cluster, i) - clock_lead_us(cluster, simulation->primary)), 2000);
    }
}

static void simulate(int seed, bool compresses) {
    simulation simulation = {{(uint64_t)seed}, .primary = PRIMARY};
    const char *flags = seed % 2 ? "--script-max-memory 2mb --maxmemory-policy allkeys-lru --lru-exact yes"
                                 : "--script-max-memory 2mb --repl-timeout 1";
    cluster *cluster = simulation.cluster =
        cluster_start(.replicas = NODES - 1, .flags = flags, .seed = random_next(&simulation.random),
                      .compresses = compresses);
    audit audit;
    audit_start(&audit, cluster);
    for (int i = 0; i < WORKLOAD_DATABASES * WORKLOAD_KEYS; i++)
        cluster_run(cluster, PRIMARY, "SELECT %d\nSET k%d #4000", i / WORKLOAD_KEYS, i % WORKLOAD_KEYS);
    if (compresses) compressing_begin(cluster, PRIMARY);
    for (int i = 0; i < 2 * NODES; i++) change_a_route(&simulation);

    audit.comparisons = 0;
    for (int i = 0; i < EVENTS; i++) let_something_happen(&simulation);
    expect_convergence(&simulation);
    ck_assert_uint_gt(audit.comparisons, 0);
    audit_stop(&audit);
    cluster_stop(cluster);
}

START_TEST(every_replica_holds_what_its_primary_held_at_its_offset) { simulate(_i, false); }
END_TEST

START_TEST(replicas_hold_the_same_while_dictionaries_come_and_go) { simulate(_i, true); }
END_TEST

SEEDED_SUITE("simulation", 10, every_replica_holds_what_its_primary_held_at_its_offset,
             replicas_hold_the_same_while_dictionaries_come_and_go)
