#include "tests/sim/cluster.h"

#include <stdlib.h>

#include "tests/unit/server/store/fixture.h"

enum { CALLERS_MACHINE = NODE_LIMIT, FLAG_LIMIT = 32 };
enum { CLOCK_READING_US = 2, PATIENCE_MS = 2 * MINUTE_MS };

static int number_of(const machine *machine) { return (int)(machine - machine->cluster->machines); }

static int64_t read_boot_us(void *context) {
    machine *machine = context;
    return (machine->cluster->network.now_us += CLOCK_READING_US) + machine->boot_lead_us;
}

static int64_t read_wall_us(void *context) {
    const machine *machine = context;
    return START_UNIX_US + machine->cluster->network.now_us + machine->wall_lead_us;
}

int cluster_node_at(const cluster *cluster, int port) {
    for (int i = 0; i < NODE_LIMIT; i++)
        if (cluster->machines[i].port == port) return i;
    return NOBODY;
}

static caller *add_caller(cluster *cluster, wire_end *end) {
    caller *created = caller_create(&end->transport, random_next(&cluster->network.generator));
    created->sends_text = cluster->plan.compresses;
    list_append(&cluster->callers, &created->node);
    return created;
}

static transport *connect_to(void *context, const endpoint *address, bool uses_tls) {
    (void)uses_tls;
    cluster *cluster = ((machine *)context)->cluster;
    int from = number_of(context), to = cluster_node_at(cluster, address->port);
    if (address->port == SENTINEL_PORT && cluster->has_sentinel) {
        wire *wire = network_connect(&cluster->network, &cluster->callers_route, from, CALLERS_MACHINE);
        cluster->sentinel_call = add_caller(cluster, &wire->ends[1]);
        return &wire->ends[0].transport;
    }
    bool is_known = to != NOBODY;
    if (!is_known) to = from;
    wire *wire = network_connect(&cluster->network, cluster_route(cluster, from, to), from, to);
    if (!is_known || !cluster_node(cluster, to)) {
        wire->is_unanswered = cluster->machines[to].is_off;
        if (!wire->is_unanswered) wire->failure = "the connection was refused";
        transport_close(&wire->ends[1].transport);
    }
    return &wire->ends[0].transport;
}

static void poll_transports(void *context) {
    network_deliver(&((machine *)context)->cluster->network, number_of(context));
}

static void offload(void *context, void (*work)(void *), void (*done)(void *), void *argument) {
    machine *machine = context;
    if (machine->node && argument == &machine->node->state_file) {
        EXPECT(!machine->disk.job.file);
        machine->disk.job = (disk_job){argument, work, done, machine->cluster->network.now_us};
        return;
    }
    run_at_once(context, work, argument);
    if (done) done(argument);
}

static bool reconfigure(void *context, buffer *problem) {
    (void)context, (void)problem;
    return true;
}

static settings *load_settings(const machine *machine) {
    const cluster *cluster = machine->cluster;
    buffer line = {0}, problem = {0};
    /* Defragmentation follows the whole process's heap, which no seed decides. */
    buffer_print(&line, "--port %d --save --activedefrag no --recover-from-replicas no %s", machine->port,
                 cluster->plan.flags ? cluster->plan.flags : "");
    if (cluster->plan.compresses) buffer_print(&line, " --value-compression yes");
    if (machine->configured_port) buffer_print(&line, " --replicaof 127.0.0.1 %d", machine->configured_port);
    char *flags[FLAG_LIMIT], *rest = (char *)buffer_text(&line);
    int count = 0;
    while (count < FLAG_LIMIT && (flags[count] = strtok_r(rest, " ", &rest))) count++;

    settings *loaded = settings_create();
    if (!config_load(loaded->config, count, flags, &problem)) ck_abort_msg("%s", buffer_text(&problem));
    buffer_free(&line);
    buffer_free(&problem);
    return loaded;
}

static void crash(machine *machine) {
    if (!machine->node) return;
    if (machine->disk.job.file) disk_end_job(&machine->disk, one_in(&machine->cluster->network.generator, 2));
    caller_destroy(machine->caller);
    node_destroy(machine->node);
    settings_destroy(machine->settings);
    machine->node = NULL;
    list_each (each, &machine->cluster->network.wires, wire, node)
        if (each->ends[1].machine == number_of(machine) && each->ends[1].is_open && !each->ends[1].transport.handler)
            transport_close(&each->ends[1].transport);
}

void cluster_crash(cluster *cluster, int node) { crash(&cluster->machines[node]); }

void cluster_cut_power(cluster *cluster, int node) {
    list_each (each, &cluster->network.wires, wire, node)
        for (const wire_end *end = each->ends; end < each->ends + 2; end++)
            each->is_abandoned |= end->machine == node && end->peer->machine != CALLERS_MACHINE;
    cluster_crash(cluster, node);
    cluster->machines[node].is_off = true;
}

void cluster_trace(const cluster *cluster, const char *format, ...) {
    if (!cluster->is_traced) return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%8.3f ", (double)cluster->network.now_us / 1e6);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

static ssize_t trace_log_line(void *context, const char *line, size_t length) {
    const machine *machine = context;
    cluster_trace(machine->cluster, "node %d: %.*s", number_of(machine), (int)length - 1, line);
    return (ssize_t)length;
}

void cluster_restart(cluster *cluster, int node) {
    machine *machine = &cluster->machines[node];
    generator *random = &cluster->network.generator;
    crash(machine);
    machine->is_off = false;
    machine->wake_us = 0;
    if (!machine->boot_id) machine->boot_lead_us = (int64_t)random_below(random, UINT32_MAX);
    machine->settings = load_settings(machine);
    node_host host = {.clock = {read_boot_us, read_wall_us, machine, machine->boot_id},
                      .secret = random_secret(random),
                      .machine_bytes = GIB,
                      .logger = &machine->logger,
                      .directory = machine->directory,
                      .context = machine,
                      .connect = connect_to,
                      .offload = offload,
                      .poll = poll_transports,
                      .reconfigure = reconfigure};
    host.data_secret = random_secret(&(generator){~host.seed});
    host.seed = random_next(random);
    machine->node = node_create(machine->settings, host);
    machine->caller = cluster_connect(cluster, node);
}

void cluster_boot(cluster *cluster, int node, int followed) {
    cluster->machines[node].followed = followed;
    cluster->machines[node].configured_port = followed == NOBODY ? 0 : cluster->machines[followed].port;
    cluster_restart(cluster, node);
}

cluster *cluster_create(cluster_plan plan) {
    cluster *created = memory_allocate_zeroed(NULL, sizeof *created);
    created->plan = plan;
    network_init(&created->network, plan.seed);
    created->is_traced = getenv("LAPSE_TRACE");
    list_init(&created->callers);
    for (int i = 0; i < NODE_LIMIT; i++) {
        machine *machine = &created->machines[i];
        machine->cluster = created;
        machine->port = FIRST_PORT + i;
        if (plan.has_disks && i <= plan.replicas) cluster_give_disk(created, i);
        if (created->is_traced)
            machine->logger.file = fopencookie(machine, "w", (cookie_io_functions_t){.write = trace_log_line});
    }
    for (int i = 0; i <= plan.replicas; i++) cluster_boot(created, i, i == PRIMARY ? NOBODY : PRIMARY);
    cluster_settle(created);
    return created;
}

void cluster_stop(cluster *cluster) {
    for (int i = 0; i < NODE_LIMIT; i++) {
        crash(&cluster->machines[i]);
        if (cluster->is_traced) fclose(cluster->machines[i].logger.file);
        disk_destroy(cluster_disk(cluster, i));
    }
    list_each (each, &cluster->callers, caller, node) caller_destroy(each);
    network_sweep(&cluster->network);
    ck_assert_msg(list_is_empty(&cluster->network.wires), "A node has left a transport open");
    memory_free(NULL, cluster, sizeof *cluster);
}

static bool is_running(const machine *machine) { return machine->node && !machine->is_frozen; }

static bool accept_connections(machine *machine) {
    bool has_accepted = false;
    list_each (each, &machine->cluster->network.ends[number_of(machine)], wire_end, node) {
        if (each->transport.handler || !each->is_open || wire_end_is_cut_off(each)) continue;
        node_accept(machine->node, &each->transport);
        has_accepted = true;
    }
    return has_accepted;
}

static bool take_turn_if_due(machine *machine) {
    cluster *cluster = machine->cluster;
    if (!is_running(machine)) return false;
    bool has_news = accept_connections(machine);
    has_news |= network_deliver(&cluster->network, number_of(machine));
    if (disk_has_job_due(&machine->disk, cluster->network.now_us)) {
        disk_end_job(&machine->disk, true);
        has_news = true;
    }
    if (!has_news && cluster->network.now_us < machine->wake_us) return false;

    int64_t wait_ms = node_turn(machine->node);
    machine->wake_us = cluster->network.now_us + 1000 * MIN(wait_ms, HOUR_MS);
    if (cluster->after_turn) cluster->after_turn(cluster->context, number_of(machine));
    return true;
}

bool cluster_take_turns(cluster *cluster) {
    bool is_busy = false;
    list_each (each, &cluster->callers, caller, node) is_busy |= each->output.length && caller_flush(each);
    for (int i = 0; i < NODE_LIMIT; i++) is_busy |= take_turn_if_due(&cluster->machines[i]);
    is_busy |= network_deliver(&cluster->network, CALLERS_MACHINE);
    network_sweep(&cluster->network);
    return is_busy;
}

void cluster_step(cluster *cluster) {
    if (!cluster_take_turns(cluster)) cluster->network.now_us += 1000 * MAX(cluster->plan.step_ms, 1);
}

void cluster_advance_ms(cluster *cluster, int64_t ms) {
    for (int64_t until_us = cluster->network.now_us + 1000 * ms; cluster->network.now_us < until_us;)
        cluster_step(cluster);
}

void cluster_check_patience(const cluster *cluster, int64_t since_us, const char *awaited) {
    if (cluster->network.now_us - since_us > 1000 * (int64_t)PATIENCE_MS)
        ck_abort_msg("Waited in vain for %s", awaited);
}

static bool is_catching_up(cluster *cluster, int node) {
    int followed = cluster->machines[node].followed;
    if (!is_running(&cluster->machines[node]) || followed == NOBODY || !is_running(&cluster->machines[followed]) ||
        cluster_route(cluster, node, followed)->is_cut)
        return false;
    const receiver *receiver = cluster_receiver(cluster, node);
    return !receiver || receiver->state != FOLLOWING || *receiver->link.ended ||
           repl_stream_offset(receiver->stream) != repl_stream_offset(cluster_node(cluster, followed)->stream);
}

static bool is_settled(cluster *cluster) {
    if (cluster_take_turns(cluster)) return false;
    for (int i = 0; i < NODE_LIMIT; i++)
        if (is_catching_up(cluster, i)) return false;
    list_each (each, &cluster->network.wires, wire, node)
        for (const wire_end *end = each->ends; end < each->ends + 2; end++)
            if (end->machine != CALLERS_MACHINE && is_running(&cluster->machines[end->machine]) &&
                wire_end_is_waiting(end))
                return false;
    return true;
}

void cluster_settle(cluster *cluster) { CLUSTER_AWAIT(cluster, is_settled(cluster)); }

caller *cluster_connect(cluster *cluster, int node) {
    wire *wire = network_connect(&cluster->network, &cluster->callers_route, CALLERS_MACHINE, node);
    return add_caller(cluster, &wire->ends[0]);
}

const char *cluster_await_reply(cluster *cluster, caller *caller) {
    const char *reply;
    CLUSTER_AWAIT(cluster, (reply = caller_take_reply(caller)) || caller->has_ended);
    return reply ? reply : "(closed)";
}

const char *cluster_run(cluster *cluster, int node, const char *format, ...) {
    buffer lines = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&lines, format, arguments);
    va_end(arguments);

    caller *caller = cluster->machines[node].caller;
    size_t count = 0;
    for (char *line, *rest = (char *)buffer_text(&lines); (line = strtok_r(rest, "\n", &rest)); count++) {
        cluster_trace(cluster, "node %d> %s", node, line);
        caller_queue(caller, slice_of(line));
    }
    buffer_free(&lines);
    const char *reply = NULL;
    while (count--) reply = cluster_await_reply(cluster, caller);
    return reply;
}

void cluster_fill(cluster *cluster, int node, const char *prefix, int count, const char *rest) {
    enum { PIPELINE = 200 };
    buffer lines = {0};
    for (int i = 0; i < count; i++) {
        buffer_print(&lines, "SET %s:%d %s\n", prefix, i, rest);
        if ((i + 1) % PIPELINE && i + 1 < count) continue;
        ck_assert_str_eq(cluster_run(cluster, node, "%s", buffer_text(&lines)), "OK");
        buffer_clear(&lines);
    }
    buffer_free(&lines);
}

void cluster_follow(cluster *cluster, int node, int followed) {
    const char *reply = followed == NOBODY
                            ? cluster_run(cluster, node, "REPLICAOF NO ONE")
                            : cluster_run(cluster, node, "REPLICAOF 127.0.0.1 %d", cluster->machines[followed].port);
    ck_assert_msg(starts_with(reply, "OK"), "REPLICAOF answered %s", reply);
    cluster->machines[node].followed = followed;
}

void cluster_heal(cluster *cluster) {
    for (int i = 0; i < NODE_LIMIT; i++)
        for (route *each = cluster->routes[i]; each < cluster->routes[i] + NODE_LIMIT; each++)
            *each = (route){.delay_us = each->delay_us, .capacity_bytes = each->capacity_bytes};
}

void cluster_reset(cluster *cluster, int one, int other) {
    list_each (each, &cluster->network.wires, wire, node)
        if (each->route == cluster_route(cluster, one, other)) each->failure = "the connection was reset";
}

void cluster_inject(cluster *cluster, int from, int to, slice bytes) {
    list_each (each, &cluster->network.wires, wire, node)
        if (each->route == cluster_route(cluster, from, to))
            wire_end_inject(&each->ends[each->ends[1].machine == to], bytes);
}

size_t cluster_keys_held(const cluster *cluster, int node) {
    const store *store = cluster_node(cluster, node)->store;
    size_t count = 0;
    for (int i = 0; i < store->database_count; i++) count += store_key_count(store, i);
    return count;
}

uint64_t cluster_digest(const cluster *cluster, int node) { return store_digest(cluster_node(cluster, node)->store); }

void cluster_expect_same_data(cluster *cluster) {
    cluster_settle(cluster);
    for (int i = 0; i < NODE_LIMIT; i++) {
        int followed = cluster->machines[i].followed;
        if (!cluster_node(cluster, i) || followed == NOBODY) continue;
        ck_assert_uint_eq(cluster_keys_held(cluster, i), cluster_keys_held(cluster, followed));
        ck_assert_uint_eq(cluster_digest(cluster, i), cluster_digest(cluster, followed));
    }
}
