#include "server/node/node.h"

#include "server/commands/families.h"
#include "server/dispatch/version.h"
#include "server/monitor/process.h"
#include "server/node/allowance.h"
#include "server/node/connections.h"
#include "server/node/lag.h"
#include "server/node/position_wait.h"
#include "server/node/wait.h"
#include "server/rdb/dump.h"

/* How long the reply to a write may wait: for a disk or a slow voter, and if there is no second voter at all. */
enum { HELD_REPLY_PATIENCE_MS = 10000, HOPELESS_REPLY_PATIENCE_MS = 2000 };

/* The offset up to which writes may be acknowledged. */
static uint64_t node_safe_offset(const node *node) {
    uint64_t held_offset = membership_safe_offset(node);
    return persist_holds_replies(node->persist) ? MIN(held_offset, persist_synced_offset(node->persist)) : held_offset;
}

static void release_replies(node *node) {
    int64_t patience_ms = node->dispatcher->lacks_voters ? HOPELESS_REPLY_PATIENCE_MS : HELD_REPLY_PATIENCE_MS;
    deferred_replies_advance(node->clients, repl_stream_offset(node->stream), node_safe_offset(node), patience_ms);
}

/* Clients tell by the safe offset whether replies have to be held at all, so it must be right before a command runs.
 * Nothing is released here, since this turn's writes may not be sealed yet. */
static void decide_on_holding(node *node) { node->clients->deferred.safe_offset = node_safe_offset(node); }

static void follow_options(node *node) {
    persist_reconsider(node->persist);
    decide_on_holding(node);
    node->background.tick_due_ms = 0;
    allowance_reconsider(node);
    profiler_reconsider(node->profiler);
    role_guard_data(node);
}

static bool reconfigure(void *context, buffer *problem) {
    node *node = context;
    follow_options(node);
    return node->host.reconfigure(node->host.context, problem);
}

static void offload(void *context, void (*work)(void *), void *argument) {
    const node *node = context;
    node->host.offload(node->host.context, work, NULL, argument);
}

static void report_dead(void *context, int database, slice key, int64_t deadline_ms) {
    receiver *receiver = ((node *)context)->role.receiver;
    if (receiver) expired_reports_add(&receiver->expired_reports, database, key, deadline_ms);
}

static void adopt_link(void *context, transport *transport, slice unsent, slice unread) {
    node *node = context;
    repl_stream_accept(node->stream, transport, unsent, unread);
    node->has_new_link = true;
}

static bool serve_others(void *context) {
    node *node = context;
    node->host.poll(node->host.context);
    clock_tick(&node->clock);
    clients_serve_others(node->clients);
    return !node->is_stopping;
}

void node_refresh(void *context) {
    node *node = context;
    if (!node->store->journal.group_depth) repl_stream_seal(node->stream);
}

static void write_run_id(const void *module, buffer *text) { buffer_print(text, "%s", ((const node *)module)->run_id); }

static int64_t read_port(const void *module) { return settings_port(((const node *)module)->settings, false); }

static int64_t read_time(const void *module) { return moment_unix_us(((const node *)module)->store->now); }

static int64_t read_uptime(const void *module) {
    const node *node = module;
    return (node->clock.local_ms - node->started_ms) / 1000;
}

static int64_t read_uptime_days(const void *module) { return read_uptime(module) / 86400; }

static int64_t read_hz(const void *module) { return ((const node *)module)->settings->node.hz; }

static void write_config_file(const void *module, buffer *text) {
    buffer_print(text, "%s", config_file_path(((const node *)module)->settings->config));
}

static int64_t read_rate(const void *module) { return ((const node *)module)->background.commands_per_second; }

static const metric node_metrics[] = {
    {"Server", "redis_version", METRIC_CONSTANT, .constant = REDIS_VERSION, .help = "The Redis that Lapse behaves as."},
    {"Server", "lapse_version", METRIC_CONSTANT, .constant = LAPSE_VERSION,
     .series = "build_info{version=\"" LAPSE_VERSION "\"}", .help = "Lapse's own version."},
    {"Server", "redis_mode", METRIC_CONSTANT, .constant = "standalone", .help = "Always `standalone`."},
    {"Server", "arch_bits", METRIC_CONSTANT, .constant = "64", .help = "Always 64."},
    {"Server", "run_id", METRIC_TEXT, .write = write_run_id, .help = "New at each start."},
    {"Server", "tcp_port", METRIC_GAUGE, .read = read_port, .series = NO_SERIES,
     .help = "The option `port`, or `tls-port` if that is 0."},
    {"Server", "server_time_usec", METRIC_GAUGE, .read = read_time, .series = NO_SERIES,
     .help = "Unix time, by the primary's clock."},
    {"Server", "uptime_in_seconds", METRIC_GAUGE, .read = read_uptime, .series = "uptime_seconds",
     .help = "The time since the start."},
    {"Server", "uptime_in_days", METRIC_GAUGE, .read = read_uptime_days, .series = NO_SERIES,
     .help = "The same, in whole days."},
    {"Server", "hz", METRIC_GAUGE, .read = read_hz, .series = NO_SERIES, .help = "The option `hz`."},
    {"Server", "config_file", METRIC_TEXT, .write = write_config_file,
     .help = "The configuration file, if there is one."},
    {"Stats", "instantaneous_ops_per_sec", METRIC_GAUGE, .read = read_rate, .series = NO_SERIES,
     .help = "Commands in the last whole second."},
    {"Cluster", "cluster_enabled", METRIC_CONSTANT, .constant = "0", .help = "Always 0."},
    {0},
};

static void create_modules(node *node) {
    settings *settings = node->settings;
    const logger *logger = node->host.logger;
    node->store = store_create((store_host){&settings->store, &node->clock.now, &node->host.secret, &node->account,
                                            random_next(&node->generator), node, offload, report_dead});
    node->dataset = store_dataset_make(node->store, node->host.machine_bytes);
    node->stream = repl_stream_create((replication_host){&settings->replication, &node->dataset.dataset, &node->clock,
                                                         logger, &node->account.links, &node->account},
                                      &node->generator);
    node->dispatcher = dispatcher_create(node->store, &node->account.clients);
    register_data_commands(node->dispatcher);
    node->scripts = script_engine_create(
        (script_host){&settings->script, node->dispatcher, &node->clock, logger, serve_others, node});
    node->clients = clients_create((clients_host){&settings->clients, node->dispatcher, &node->clock, logger,
                                                  &node->account.clients, node, adopt_link, node_list_links,
                                                  node_drop_link, settings->config});
    node->profiler = profiler_create(
        (profiler_host){&settings->monitor, settings->config, node->clients, &node->info, node->host.seed});
    node->persist = persist_create(
        (persist_host){&settings->persist, node->clients, {node->stream, node->host.offload, node->host.context}});
    node->page.history = lag_history_make(&node->account.links);
    node->memory = (memory_report){&node->account, node->store, node->clients, node->stream};
}

static void register_tables(node *node) {
    dispatcher_register(node->dispatcher, &config_commands, node->settings->config);
    dispatcher_register(node->dispatcher, &dump_commands, NULL);
    dispatcher_register(node->dispatcher, &info_commands, &node->info);
    dispatcher_register(node->dispatcher, &memory_commands, &node->memory);
    dispatcher_register(node->dispatcher, &role_commands, node);
    dispatcher_register(node->dispatcher, &wait_commands, node);
    dispatcher_register(node->dispatcher, &position_wait_commands, node);
    dispatcher_register(node->dispatcher, &switchover_commands, node);
    dispatcher_register(node->dispatcher, &shutdown_commands, node);
    dispatcher_register(node->dispatcher, &persist_commands, node->persist);

    node->info = (info){.refresh = node_refresh, .context = node};
    info_register(&node->info, node_metrics, node);
    info_register(&node->info, process_metrics, NULL);
    info_register(&node->info, memory_metrics, &node->memory);
    info_register(&node->info, client_metrics, node->clients);
    info_register(&node->info, dispatcher_metrics, node->dispatcher);
    info_register(&node->info, profiler_metrics, node->profiler);
    info_register(&node->info, store_metrics, node->store);
    info_register(&node->info, defrag_metrics, &node->background.defrag);
    info_register(&node->info, repl_stream_metrics, node->stream);
    info_register(&node->info, script_metrics, node->scripts);
    info_register(&node->info, role_metrics, node);
    info_register(&node->info, lag_metrics, node);
    info_register(&node->info, failover_metrics, node);
    info_register(&node->info, switchover_metrics, node);
    info_register(&node->info, recovery_metrics, &node->startup.recovery);
    info_register(&node->info, persist_metrics, node->persist);
}

node *node_create(settings *settings, node_host host) {
    node *created = memory_allocate(NULL, sizeof *created);
    *created = (node){.host = host, .settings = settings, .generator = {host.seed}};
    clock_start(&created->clock, host.clock);
    created->started_ms = created->clock.local_ms;
    history_make_id(created->run_id, &created->generator);
    list_init(&created->shutdown.waiting);
    list_init(&created->role.waiting);
    list_init(&created->role.position_waiters);
    create_modules(created);
    register_tables(created);
    list_init(&created->failover.election.vote_links);
    follow_options(created);
    startup_begin(created);
    config_on_change(settings->config, reconfigure, created);
    return created;
}

void node_destroy(node *node) {
    lag_history_free(&node->page.history);
    profiler_destroy(node->profiler);
    clients_destroy(node->clients);
    persist_destroy(node->persist);
    recovery_free(&node->startup.recovery);
    if (node->has_files) files_close(&node->files);
    election_cancel(node);
    role_stop(node);
    repl_stream_destroy(node->stream);
    script_engine_destroy(node->scripts);
    dispatcher_destroy(node->dispatcher);
    store_destroy(node->store);
    memory_free(NULL, node, sizeof *node);
}

void node_accept(node *node, transport *transport) {
    clock_tick(&node->clock);
    clients_accept(node->clients, transport);
}

static int64_t starting_turn(node *node) {
    startup_run(node);
    if (!node->is_stopping && !node->startup.is_over) clients_serve(node->clients);
    clients_flush(node->clients);
    return 0;
}

/* Records go out before replies, so a replica has a head start on a client that reads its own write there. */
int64_t node_turn(node *node) {
    clock_watch_wall(&node->clock, !node->store->is_replica);
    clock_tick(&node->clock);
    allowance_share(node);
    if (!node->startup.is_over) return starting_turn(node);
    role_receive(node);
    decide_on_holding(node);
    if (!node->is_stopping) clients_serve(node->clients);
    int64_t background_ms = node->is_stopping ? node->clock.local_ms + 1 : background_run(node);
    memory_report_note_peak(&node->memory);
    buffers_review(node->clients);
    int64_t links_ms = role_send(node), files_ms = persist_run(node->persist);
    shutdown_watch(node);
    release_replies(node);
    node->has_new_link = false;
    int64_t clients_ms = clients_flush(node->clients);
    if (node->has_new_link) return 0;
    return MAX(0, MIN(MIN(background_ms, files_ms), MIN(links_ms, clients_ms)) - node->clock.local_ms);
}

void node_set_machine_bytes(node *node, size_t bytes) {
    if (bytes == node->host.machine_bytes) return;
    node->host.machine_bytes = bytes;
    allowance_reconsider(node);
    log_write(node->host.logger, LOG_NOTICE, "The process may now use %zu bytes of memory; maxmemory is %" PRId64,
              bytes, node->settings->store.maxmemory_bytes);
}
