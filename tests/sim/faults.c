#include "tests/sim/faults.h"

enum { MOST_FAULTS = 14, LONGEST_DELAY_MS = 300, LONGEST_STOP_MS = 4000 };

#define HUNG_US (1000 * (int64_t)HOUR_MS)

static int below(simulation *simulation, int bound) { return (int)random_below(&simulation->random, (uint64_t)bound); }

static machine *machine_of(const simulation *simulation, int node) { return &simulation->cluster->machines[node]; }

static const vote_state *last_vote_state(const simulation *simulation, int node) {
    const cluster *cluster = simulation->cluster;
    return cluster_node(cluster, node) ? vote_state_of(cluster, node) : &simulation->stopped[node].vote_state;
}

void simulation_step(simulation *simulation) {
    sentinel_run(&simulation->sentinel);
    if (simulation->crowd.sentinel) crowd_run(&simulation->crowd);
    if (simulation->run_clients) simulation->run_clients(simulation->clients);
    cluster_step(simulation->cluster);
}

/* Messages take no time on a quick route, so the last steps are what ends it in the middle of an exchange. */
static void pass_time(simulation *simulation) {
    static const int longest_ms[] = {1, 1, 50, 400, 400, 800, 800, 1500, 5000};
    int64_t until_ms =
        simulation_now_ms(simulation) + below(simulation, longest_ms[below(simulation, COUNT_OF(longest_ms))]);
    while (simulation_now_ms(simulation) < until_ms) simulation_step(simulation);
    for (int i = below(simulation, 20); i > 0; i--) simulation_step(simulation);
}

static int other_than(simulation *simulation, int node) {
    return (node + 1 + below(simulation, simulation->nodes - 1)) % simulation->nodes;
}

static route *route_from(simulation *simulation, int node) {
    int other = other_than(simulation, node);
    cluster_trace(simulation->cluster, "  on its route to node %d", other);
    return cluster_route(simulation->cluster, node, other);
}

/* The network, and Sentinel. */

static void freeze(simulation *simulation, int node) { simulation->cluster->machines[node].is_frozen = true; }

static void hide(simulation *simulation, int node) { simulation->sentinel.nodes[node].is_hidden = true; }

static void isolate(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++) cluster_cut(simulation->cluster, node, i);
    if (!one_in(&simulation->random, 4)) hide(simulation, node);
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

/* Returns NULL if the node is down. */
static const caller *send_to(simulation *simulation, int node, const char *line) {
    cluster_trace(simulation->cluster, "node %d> %s", node, line);
    if (!cluster_node(simulation->cluster, node)) return NULL;
    caller *sender = cluster_connect(simulation->cluster, node);
    caller_queue(sender, slice_of(line));
    return sender;
}

static void save(simulation *simulation, int node) { send_to(simulation, node, "BGSAVE"); }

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

/* What the promise covers. */

static bool has_forgotten(const simulation *simulation, int node) {
    const struct node *running = cluster_node(simulation->cluster, node);
    const disk *disk = cluster_disk(simulation->cluster, node);
    if (disk->is_failing || disk->delay_us == HUNG_US) return true;
    if (!running) return !simulation->stopped[node].is_clean;
    return running->stream->vote_state.may_lack_acknowledged_writes || running->failover.saver.has_failed;
}

static bool has_another_forgotten(const simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++)
        if (i != node && has_forgotten(simulation, i)) return true;
    return false;
}

/* Whether the node may forget writes now. While a voter is lost for good none may, or only FORCE could end the storm.
 */
static bool may_forget(simulation *simulation, int node) {
    if (simulation->has_lost_a_node) return false;
    if (!has_another_forgotten(simulation, node)) return true;
    simulation->may_lose_writes |= simulation->is_reckless;
    return simulation->is_reckless;
}

static bool may_lose_node(simulation *simulation, int node) {
    if (!simulation->has_formed || simulation->keeps_state_files || simulation->has_strangers ||
        simulation->has_lost_a_node || simulation->has_moved_a_node || simulation->may_lose_writes ||
        has_another_forgotten(simulation, node))
        return false;
    return simulation->has_lost_a_node = true;
}

/* Crashes and restarts. */

static void end_process(simulation *simulation, int node, bool is_silent) {
    simulation->stopped[node].vote_state = *last_vote_state(simulation, node);
    simulation->stopped[node].is_clean = false;
    (is_silent ? cluster_cut_power : cluster_crash)(simulation->cluster, node);
    machine_of(simulation, node)->is_frozen = false;
}

static void crash_somehow(simulation *simulation, int node, bool is_silent) {
    if (!may_forget(simulation, node)) return;
    end_process(simulation, node, is_silent);
    if (one_in(&simulation->random, 2)) disk_lose(cluster_disk(simulation->cluster, node), DATA_FILES);
}

static void crash(simulation *simulation, int node) { crash_somehow(simulation, node, false); }

static void lose_power(simulation *simulation, int node) { crash_somehow(simulation, node, true); }

static void revive(simulation *simulation, int node) {
    if (!cluster_node(simulation->cluster, node)) cluster_restart(simulation->cluster, node);
    machine_of(simulation, node)->is_frozen = simulation->sentinel.nodes[node].is_hidden = false;
}

static void restart(simulation *simulation, int node) {
    crash_somehow(simulation, node, one_in(&simulation->random, 3));
    revive(simulation, node);
}

/* A node that marks its stop as clean has forgotten nothing, so any number may. One that does not has crashed. */
static void shut_down(simulation *simulation, int node) {
    const struct node *stopping = cluster_node(simulation->cluster, node);
    if (!stopping || machine_of(simulation, node)->is_frozen || simulation->has_lost_a_node) return;
    bool saves = !one_in(&simulation->random, 4);
    if ((!saves || has_forgotten(simulation, node)) && !may_forget(simulation, node)) return;
    if (saves)
        send_to(simulation, node, "SHUTDOWN SAVE");
    else
        cluster_terminate(simulation->cluster, node);
    for (int64_t until_ms = simulation_now_ms(simulation) + LONGEST_STOP_MS;
         !stopping->shutdown.is_complete && simulation_now_ms(simulation) < until_ms;)
        simulation_step(simulation);
    bool is_clean = saves && stopping->shutdown.is_complete && *stopping->failover.saver.clean_stop.id &&
                    !stopping->failover.saver.has_failed;
    simulation->may_lose_writes |= !is_clean && has_another_forgotten(simulation, node);
    end_process(simulation, node, false);
    simulation->stopped[node].is_clean = is_clean;
    if (one_in(&simulation->random, 2)) revive(simulation, node);
}

/* Addresses. */

bool simulation_knows_address(const simulation *simulation, int node, int other) {
    const voter_set *known = &last_vote_state(simulation, node)->voter_set;
    for (const voter *each = known->voters; each < known->voters + known->count; each++)
        if (each->id == last_vote_state(simulation, other)->id)
            return each->address.port == machine_of(simulation, other)->port;
    return false;
}

/* Stops the node, unless that would leave no voter at an address that all know. */
static bool prepare_move(simulation *simulation, int node) {
    bool has_anchor = false;
    for (int anchor = 0; anchor < simulation->nodes && !has_anchor; anchor++) {
        has_anchor = anchor != node;
        for (int i = 0; i < simulation->nodes; i++) has_anchor &= simulation_knows_address(simulation, i, anchor);
    }
    if (!has_anchor || !simulation->has_formed || simulation->has_lost_a_node) return false;
    if (cluster_node(simulation->cluster, node)) crash_somehow(simulation, node, one_in(&simulation->random, 2));
    simulation->has_moved_a_node = true;
    return !cluster_node(simulation->cluster, node);
}

/* With a second group, a node of that one comes up at the old address. */
static void move(simulation *simulation, int node) {
    cluster *cluster = simulation->cluster;
    if (!prepare_move(simulation, node)) return;
    if (simulation->has_strangers) {
        cluster_crash(cluster, simulation->stranger);
        swap_addresses(cluster, node, simulation->stranger);
        cluster_restart(cluster, simulation->stranger);
    } else {
        cluster_move(cluster, node);
    }
    cluster_trace(cluster, "  to port %d", machine_of(simulation, node)->port);
    if (!one_in(&simulation->random, 4)) revive(simulation, node);
}

/* Disks. */

static void slow_disk(simulation *simulation, int node) {
    static const int longest_ms[] = {50, 500, 2500};
    machine_of(simulation, node)->disk.delay_us = below(simulation, 1000 * longest_ms[below(simulation, 3)]);
}

static void hang_disk(simulation *simulation, int node) {
    if (may_forget(simulation, node)) machine_of(simulation, node)->disk.delay_us = HUNG_US;
}

static void fail_disk(simulation *simulation, int node) {
    if (may_forget(simulation, node)) machine_of(simulation, node)->disk.is_failing = true;
}

static void mend_disk(simulation *simulation, int node) {
    machine_of(simulation, node)->disk.is_failing = false;
    machine_of(simulation, node)->disk.delay_us = 0;
}

static void lose_state(simulation *simulation, int node) {
    if (!may_lose_node(simulation, node)) return;
    end_process(simulation, node, one_in(&simulation->random, 2));
    disk_lose(cluster_disk(simulation->cluster, node), one_in(&simulation->random, 2) ? ALL_FILES : STATE_FILES);
    simulation->stopped[node].vote_state = (vote_state){0};
    if (!one_in(&simulation->random, 4)) revive(simulation, node);
}

/* The node's own directory is lost, so it must have no seat. */
bool simulation_seed_from_copy(simulation *simulation, int node) {
    for (int i = 0; i < simulation->nodes; i++)
        if (voter_set_includes(&last_vote_state(simulation, i)->voter_set, last_vote_state(simulation, node)->id))
            return false;
    if (!may_lose_node(simulation, node)) return false;
    int original = other_than(simulation, node);
    cluster_trace(simulation->cluster, "  node %d starts from a copy of node %d", node, original);
    end_process(simulation, node, false);
    disk_copy(cluster_disk(simulation->cluster, node), cluster_disk(simulation->cluster, original), ALL_FILES);
    revive(simulation, node);
    return true;
}

/* These two are a fault, and in a storm never the only one. The group still has to heal. */
static void forfeit(simulation *simulation) { simulation->may_lose_writes = simulation->crowd.may_share_terms = true; }

static void seed_from_copy(simulation *simulation, int node) {
    if (simulation->is_reckless && simulation_seed_from_copy(simulation, node)) forfeit(simulation);
}

static void restore_backup(simulation *simulation, int node) {
    node = simulation->backed_up;
    if (node == NOBODY || !may_lose_node(simulation, node)) return;
    forfeit(simulation);
    end_process(simulation, node, false);
    disk_copy(cluster_disk(simulation->cluster, node), &simulation->backup, ALL_FILES);
    revive(simulation, node);
}

/* Operators. */

static const caller *send_with_address(simulation *simulation, int node, const char *command, const char *rest) {
    char line[64];
    int port = machine_of(simulation, other_than(simulation, node))->port;
    snprintf(line, sizeof line, "%s 127.0.0.1 %d %s", command, port, rest);
    return send_to(simulation, node, line);
}

static void fail_over(simulation *simulation, int node) {
    if (one_in(&simulation->random, 2)) node = simulation->sentinel.primary;
    switch (below(simulation, 4)) {
    case 0: send_to(simulation, node, "FAILOVER"); break;
    case 1: send_to(simulation, node, "FAILOVER TIMEOUT 300"); break;
    case 2: send_with_address(simulation, node, "FAILOVER TO", "TIMEOUT 1000"); break;
    default: send_with_address(simulation, node, "FAILOVER TO", "FORCE TIMEOUT 50");
    }
    if (!one_in(&simulation->random, 3)) return;
    for (int i = below(simulation, 10); i > 0; i--) simulation_step(simulation);
    send_to(simulation, node, "FAILOVER ABORT");
}

static void replicaof(simulation *simulation, int node) { send_with_address(simulation, node, "REPLICAOF", ""); }

static void replicaof_no_one(simulation *simulation, int node) { send_to(simulation, node, "REPLICAOF NO ONE"); }

/* The node drops its id and its promises, like one that has lost its state file. */
static void replicaof_force(simulation *simulation, int node) {
    if (machine_of(simulation, node)->is_frozen || !may_lose_node(simulation, node)) return;
    simulation->forcing = send_with_address(simulation, node, "REPLICAOF", "FORCE");
}

#define FAULT(function)                                                                                                \
    { #function, function }
static const struct fault {
    const char *name;
    void (*strike)(simulation *simulation, int node);
} faults[] = {
    FAULT(scramble),
    FAULT(scramble),
    FAULT(restart),
    FAULT(crash),
    FAULT(lose_power),
    FAULT(shut_down),
    FAULT(shut_down),
    FAULT(revive),
    FAULT(freeze),
    FAULT(hide),
    FAULT(isolate),
    FAULT(cut),
    FAULT(deafen),
    FAULT(mute),
    FAULT(delay),
    FAULT(narrow),
    FAULT(reset),
    FAULT(heal_routes),
    FAULT(switch_over),
    FAULT(promote),
    FAULT(misdirect),
    FAULT(skew),
    FAULT(save),
    FAULT(move),
    FAULT(move),
    FAULT(slow_disk),
    FAULT(slow_disk),
    FAULT(hang_disk),
    FAULT(fail_disk),
    FAULT(mend_disk),
    FAULT(lose_state),
    FAULT(seed_from_copy),
    FAULT(restore_backup),
    FAULT(fail_over),
    FAULT(fail_over),
    FAULT(replicaof),
    FAULT(replicaof_no_one),
    FAULT(replicaof_force),
};

/* The first few find the most, and get a third of all turns. */
enum { SHARPEST = 3 };

static void strike(simulation *simulation) {
    const struct fault *fault =
        &faults[below(simulation, one_in(&simulation->random, 3) ? SHARPEST : COUNT_OF(faults))];
    int node = one_in(&simulation->random, 3) ? simulation->sentinel.primary : below(simulation, simulation->nodes);
    cluster_trace(simulation->cluster, "FAULT: %s node %d", fault->name, node);
    fault->strike(simulation, node);
    if (simulation->has_strangers && one_in(&simulation->random, 4)) move(simulation, node);
    if (one_in(&simulation->random, 4)) promote(simulation, below(simulation, simulation->nodes));
    pass_time(simulation);
}

void simulation_storm(simulation *simulation) {
    if (one_in(&simulation->random, 2)) save(simulation, below(simulation, simulation->nodes));
    if (one_in(&simulation->random, 3))
        for (int i = 0; i < simulation->nodes; i++)
            machine_of(simulation, i)->disk.delay_us = below(simulation, 100000);
    pass_time(simulation);
    for (int i = one_in(&simulation->random, 5) ? 0 : below(simulation, MOST_FAULTS); i >= 0; i--) strike(simulation);
}

void simulation_mend(simulation *simulation, int node) {
    heal_routes(simulation, node);
    mend_disk(simulation, node);
    revive(simulation, node);
}
