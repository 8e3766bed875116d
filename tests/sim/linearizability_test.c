/* Plain clients on all nodes of a group, with forwarded writes and fresh reads: through the faults that the promise
 * covers, and through planned switches. Their history has to be linearizable. Seeds are chosen as in
 * failover_simulation_test.c, with CK_RUN_SUITE=linearizability. */
#include "tests/sim/faults.h"
#include "tests/sim/plain_clients.h"

enum { STORMS = 2, SWITCHES = 3, LONGEST_SWITCH_WAIT_MS = 100 };

/* A replica dials no more often, so a switch takes longer for one whose link is younger than this. */
enum { REDIAL_MS = 100 };

typedef struct trial {
    simulation simulation;
    plain_clients clients;
} trial;

static int below(trial *trial, int bound) { return (int)random_below(&trial->simulation.random, (uint64_t)bound); }

static void pass_ms(trial *trial, int64_t ms) {
    for (int64_t until_ms = simulation_now_ms(&trial->simulation) + ms;
         simulation_now_ms(&trial->simulation) < until_ms;)
        simulation_step(&trial->simulation);
}

#define TRIAL_AWAIT(trial, condition)                                                                                  \
    for (int64_t since_us = (trial)->simulation.cluster->network.now_us; !(condition);                                 \
         simulation_step(&(trial)->simulation))                                                                        \
    cluster_check_patience((trial)->simulation.cluster, since_us, #condition)

static bool is_in_order(const simulation *simulation) {
    int primary = simulation->sentinel.primary;
    if (simulation->sentinel.chosen != NOBODY || !leads_voters(simulation->cluster, primary)) return false;
    for (int i = 0; i < simulation->nodes; i++)
        if (i != primary &&
            (!follows(simulation->cluster, i, primary) || !cluster_receiver(simulation->cluster, i)->has_settled ||
             vote_state_of(simulation->cluster, i)->progress != SAVED ||
             simulation->sentinel.nodes[i].repoint_at_ms != NEVER))
            return false;
    return true;
}

static void start(trial *trial, uint64_t seed, const char *flags, int step_ms, int longest_rest_ms) {
    simulation *simulation = &trial->simulation;
    *simulation = (struct simulation){{seed}, .backed_up = NOBODY, .has_formed = true, .keeps_state_files = true};
    simulation->nodes = 3 + below(trial, 3);
    cluster_plan plan = {simulation->nodes - 1, flags, random_next(&simulation->random), true, step_ms};
    simulation->cluster = cluster_create(plan);
    for (int i = 0; i < NODE_LIMIT; i++) simulation->cluster->machines[i].boot_id = 1 + (uint64_t)i;
    simulation->sentinel = sentinel_start(simulation->cluster, random_next(&simulation->random));
    TRIAL_AWAIT(trial, is_in_order(simulation));
    trial->clients = (plain_clients){simulation->cluster, {random_next(&simulation->random)}, longest_rest_ms};
    trial->clients.writer_count = 1 + below(trial, 2) * below(trial, PLAIN_CLIENT_COUNT);
    memset(trial->clients.is_excused, true, sizeof trial->clients.is_excused);
    simulation->run_clients = plain_clients_run;
    simulation->clients = &trial->clients;
}

/* Returns NULL, or what is wrong with the history. */
static const char *finish(trial *trial) {
    simulation *simulation = &trial->simulation;
    size_t reads = trial->clients.reads, writes = trial->clients.writes;
    TRIAL_AWAIT(trial, is_in_order(simulation) && trial->clients.reads > reads && trial->clients.writes > writes);
    plain_clients_hang_up(&trial->clients);
    simulation->run_clients = NULL;
    const char *list = NULL;
    TRIAL_AWAIT(trial, is_in_order(simulation) &&
                           *(list = ask(simulation->cluster, simulation->sentinel.primary, "LRANGE log 0 -1")) == '[');
    const char *violation = simulation->may_lose_writes ? NULL : plain_clients_find_violation(&trial->clients, list);
    history_free(&trial->clients.history);
    cluster_stop(simulation->cluster);
    return violation;
}

#define GROUP "--recover-from-replicas yes --hz 1 --replica-writes forward"
#define FRESH GROUP " --replica-reads fresh --replica-reads-timeout-ms 2000"

static const char *weather_storms(trial *trial, uint64_t seed, const char *flags) {
    start(trial, seed, flags, 10 + (int)(seed % 30), 300);
    for (int storm = 0; storm < STORMS; storm++) {
        simulation_storm(&trial->simulation);
        for (int i = 0; i < trial->simulation.nodes; i++) simulation_mend(&trial->simulation, i);
        pass_ms(trial, below(trial, 1000));
    }
    return finish(trial);
}

START_TEST(histories_under_faults_are_linearizable) {
    static const char *const flags[] = {FRESH, FRESH " --repl-timeout 2", FRESH " --repl-backlog-size 100",
                                        FRESH " --appendonly yes"};
    trial trial;
    const char *violation = weather_storms(&trial, (uint64_t)_i, flags[(size_t)_i % COUNT_OF(flags)]);
    ck_assert_msg(!violation, "%s", violation);
}
END_TEST

/* After FAILOVER the model of Sentinel is told of the new primary, since it would otherwise promote another. */
static void switch_primary(trial *trial) {
    simulation *simulation = &trial->simulation;
    int old = simulation->sentinel.primary;
    if (one_in(&simulation->random, 2)) {
        TRIAL_AWAIT(trial, (sentinel_fail_over(&simulation->sentinel), simulation->sentinel.chosen != NOBODY));
    } else {
        caller_queue(cluster_connect(simulation->cluster, old), SLICE("FAILOVER"));
        TRIAL_AWAIT(trial, followed_by(simulation->cluster, old) != NOBODY);
        simulation->sentinel.chosen = followed_by(simulation->cluster, old);
        simulation->sentinel.failover_started_ms = simulation_now_ms(simulation);
    }
    TRIAL_AWAIT(trial, simulation->sentinel.primary != old && is_in_order(simulation));
}

/* Its own clients lose their connections, and no others may. */
static void restart_primary(trial *trial) {
    simulation *simulation = &trial->simulation;
    int old = simulation->sentinel.primary;
    for (int i = 0; i < simulation->nodes; i++) TRIAL_AWAIT(trial, simulation->sentinel.nodes[i].is_promotable);
    TRIAL_AWAIT(trial, cluster_node(simulation->cluster, old)->clients->pubsub.sentinels.count);
    trial->clients.is_excused[old] = true;
    cluster_terminate(simulation->cluster, old);
    TRIAL_AWAIT(trial, cluster_node(simulation->cluster, old)->shutdown.is_complete);
    cluster_restart(simulation->cluster, old);
    TRIAL_AWAIT(trial, simulation->sentinel.primary != old && is_in_order(simulation));
    trial->clients.is_excused[old] = false;
}

START_TEST(no_client_notices_a_planned_switch) {
    trial trial;
    start(&trial, (uint64_t)_i, FRESH, 1, 60);
    memset(trial.clients.is_excused, false, sizeof trial.clients.is_excused);
    for (int one = 0; one < trial.simulation.nodes; one++)
        for (int other = 0; other < one; other++)
            cluster_route(trial.simulation.cluster, one, other)->delay_us = below(&trial, 2) * below(&trial, 1000);
    for (int i = 0; i < SWITCHES; i++) {
        pass_ms(&trial, REDIAL_MS + below(&trial, 100));
        bool restarts = one_in(&trial.simulation.random, 2);
        (restarts ? restart_primary : switch_primary)(&trial);
    }
    const char *violation = finish(&trial);
    ck_assert_msg(!violation, "%s", violation);
    ck_assert_int_le(trial.clients.longest_wait_ms, LONGEST_SWITCH_WAIT_MS);
}
END_TEST

SEEDED_SUITE("linearizability", 30, histories_under_faults_are_linearizable, no_client_notices_a_planned_switch)

START_TEST(the_check_catches_local_reads) {
    int caught = 0;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        trial trial;
        const char *violation = weather_storms(&trial, seed, GROUP " --replica-reads local");
        caught += violation && starts_with(violation, "Read");
    }
    ck_assert_int_ge(caught, 4);
}
END_TEST

/* Write 0 is acknowledged first, 1 is refused, 2 and 3 of one connection get no reply, and then read 4 sees 3. */
static void expect_verdict(const int64_t *list, size_t length, const char *verdict) {
    operation_history history = {0};
    operation write = {true, .previous = NO_OPERATION};
    history_end(&history, history_begin(&history, write), SAW_LENGTH, 1);
    history_end(&history, history_begin(&history, write), REFUSED, 0);
    write.previous = history_begin(&history, write);
    history_begin(&history, write);
    history_end(&history, history_begin(&history, (operation){.previous = NO_OPERATION}), SAW_LAST, 3);
    const char *violation = history_find_violation(&history, list, length);
    ck_assert_msg(verdict ? violation && strstr(violation, verdict) : !violation, "%s", violation);
    history_free(&history);
}

#define EXPECT_VERDICT(verdict, ...)                                                                                   \
    expect_verdict((int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})), verdict)

START_TEST(the_check_catches_writes_that_are_lost_repeated_or_out_of_order) {
    EXPECT_VERDICT(NULL, 0, 2, 3);
    EXPECT_VERDICT(NULL, 0, 3);
    EXPECT_VERDICT("ran twice", 0, 3, 3);
    EXPECT_VERDICT("was refused, but ran", 0, 1, 3);
    EXPECT_VERDICT("was acknowledged, and then lost", 3);
    EXPECT_VERDICT("saw a write that was then lost", 0, 2);
    EXPECT_VERDICT("has overtaken", 0, 3, 2);
}
END_TEST

SUITE("linearizability/check", the_check_catches_local_reads,
      the_check_catches_writes_that_are_lost_repeated_or_out_of_order)
