/* The wiring: creates a node's modules, gives each what it needs, and passes their calls on to one another. */
#include "server/node/node.h"

#include "server/config/user_lines.h"
#include "server/monitor/compression_metrics.h"
#include "server/monitor/constant_info.h"
#include "server/monitor/replication_info.h"
#include "server/node/function_commands.h"
#include "server/node/link_list.h"
#include "server/node/server_info.h"
#include "server/node/turn.h"
#include "server/rdb/dump.h"
#include "server/rdb/migrate_command.h"

#define UNBLOCKED_BY_ROLE_ERROR                                                                                        \
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"

static void follow_options(node *node) {
    persist_reconsider(node->persist);
    turn_prepare_commands(node);
    node->background.tick_due_ms = 0;
    allowance_reconsider(&node->allowance);
    compressor_follow(&node->background.compressor);
    ttl_rules_follow(&node->dispatcher->ttl_rules, &node->settings->ttl_rules, node->store);
    removal_log_follow_budget(&node->insight.removals);
}

static bool reconfigure(void *context, buffer *problem) {
    node *node = context;
    follow_options(node);
    if (config_is_setting(node->settings->config, monitor_option_table)) profiler_reconsider(node->profiler);
    return node->host.reconfigure(node->host.context, problem);
}

static void offload(void *context, void (*work)(void *), void *argument) {
    const node *node = context;
    node->host.offload(node->host.context, work, NULL, argument);
}

static void report_dead(void *context, int database, slice key, int64_t deadline_ms) {
    receiver *receiver = ((node *)context)->failover.receiver;
    if (receiver && !receiver->is_redis) expired_reports_add(&receiver->expired_reports, database, key, deadline_ms);
}

static bool try_feature_level(void *context, unsigned level) {
    availability_hooks *hooks = ((node *)context)->dispatcher->availability;
    if (hooks->feature_refusal(hooks, level)) return false;
    hooks->note_feature(hooks, level);
    return true;
}

static void report_read(void *reports, const key_ref *found) {
    read_reports_add(reports, found->keyspace->database, found->key, found->hash);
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
    return !node->shutdown.is_stopping;
}

static void list_links(void *context, buffer *connections) {
    link_list_collect(&((node *)context)->failover, connections);
}

static void drop_link(void *context, const transport *transport, const char *reason) {
    link_list_drop(&((node *)context)->failover, transport, reason);
}

/* So that INFO shows the offset with this turn's writes. */
static void seal_stream(void *context) {
    node *node = context;
    if (!node->store->journal.group_depth) repl_stream_seal(node->stream);
}

static void reset_statistics(void *context) { insight_reset_statistics(&((node *)context)->insight); }

static transport *dial(void *context, const endpoint *address) {
    node *node = context;
    transport *transport = node->host.connect(node->host.context, address, node->settings->tls.secures_replication);
    clients_assign_id(node->clients, transport);
    return transport;
}

static transport *dial_migration_target(void *context, const endpoint *address) {
    const node *node = context;
    return node->host.connect(node->host.context, address, node->settings->tls.secures_migration);
}

static int own_port(void *context) {
    const settings *settings = ((node *)context)->settings;
    return settings_port(settings, settings->tls.secures_replication);
}

static void save_state(void *context, const saved_state *state) {
    node *node = context;
    node->state_file.files = node->startup.has_files ? &node->startup.files : NULL;
    state_file_write(&node->state_file, state);
}

static void finish_saving_state(void *failover, const char *problem) { state_saver_finish_job(failover, problem); }

/* With forwarding, a blocked read stays, and any other command is sent to the new primary. Otherwise a connection that
 * cannot be redirected is closed too, so that its client looks for that. */
static void unblock(list_node *clients) {
    list_each (each, clients, client, wait.node) {
        if (client_forwards(each) && !each->session.follows_redirects && each->wait.kind->write_request) {
            if (!(each->last_command->row->flags & READS)) blocking_repeat(each);
            continue;
        }
        const char *redirection = dispatcher_redirection(each->clients->host.dispatcher, &each->session, WRITES);
        blocking_interrupt(each, redirection ? redirection : UNBLOCKED_BY_ROLE_ERROR);
        if (!redirection && each->state == CLIENT_OPEN) each->state = CLIENT_QUITS;
    }
}

static void role_changed(void *context, role from) {
    node *node = context;
    receiver *receiver = node->failover.receiver;
    node->store->uses = receiver ? (read_listener){report_read, &receiver->read_reports} : (read_listener){0};
    if (store_is_replica(node->store) != role_applies_records(from)) insight_change_role(&node->insight);
    if (from == ROLE_LEADER && !forwarding_step_down(&node->forwarding))
        deferred_replies_give_up(node->clients, "this node has stopped leading since its write");
    if (store_is_replica(node->store)) {
        unblock(&node->replica_waits.clients);
        unblock(&node->clients->key_waits.waiting);
        unblock(&node->migrations.callers);
    } else if (role_applies_records(from)) {
        eviction_restart(node->store);
    }
}

static void create_command_path(node *node) {
    settings *settings = node->settings;
    const logger *logger = node->host.logger;
    node->store = store_create((store_host){&settings->store, &node->clock.now, &node->failover.role,
                                            &node->host.secret, &node->account, random_next(&node->generator), node,
                                            offload, report_dead, try_feature_level, &node->host.data_secret});
    node->dispatcher = dispatcher_create(node->store, &node->account.clients);
    register_data_commands(node->dispatcher);
    insight_init(&node->insight, node->dispatcher, &node->clock);
    node->scripts = script_engine_create(
        (script_host){&settings->script, node->dispatcher, &node->clock, logger, serve_others, node});
    node->clients = clients_create((clients_host){&settings->clients, node->dispatcher, &node->clock, logger,
                                                  &node->account.clients, node, adopt_link, list_links, drop_link,
                                                  settings->config});
    clients_draw_first_id(node->clients, ~node->host.seed);
    migrations_init(&node->migrations, node->clients, dial_migration_target, node);
    exports_init(&node->exports, node->clients, &settings->persist.export_target,
                 &settings->replication.timeout_seconds);
    node->profiler = profiler_create((profiler_host){&settings->monitor, node->clients, &node->info, node->host.seed});
}

static void create_replication(node *node) {
    settings *settings = node->settings;
    failover *failover = &node->failover;
    node->dataset = store_dataset_make(node->store);
    node->stream =
        repl_stream_create((replication_host){&settings->replication, &node->dataset.dataset, &node->clock,
                                              node->host.logger, &node->account.links, &failover->role, &node->account},
                           &node->generator);
    feed_start(&node->insight, &node->stream->samples);
    node->persist = persist_create(
        (persist_host){&settings->persist, node->clients, {node->stream, node->host.offload, node->host.context}});
    node->state_file = (state_file){NULL, node->host.offload, node->host.context, finish_saving_state, failover};
    failover_init(failover, node->stream,
                  (failover_host){&settings->failover, &node->clients->pubsub.sentinels.count,
                                  &node->shutdown.is_leaving, &node->shutdown.is_stopping, node->persist->refusal, node,
                                  dial, own_port, save_state, role_changed});
    node->read_index.failover = failover;
    node->clients->fresh.index = &node->read_index;
    forwarding_init(&node->forwarding, node->clients, failover);
    node->follower = (follower){failover, node->dispatcher, &node->dataset};
    takeover_init(&node->takeover, &node->follower);
    node->lapse_modules = (lapse_modules){&node->position_waits, &node->takeover};
    node->lapse_modules.insight = &node->insight;
    node->lapse_modules.forwarding = &node->forwarding;
    node->role_control = (role_control){failover, node->clients, &node->takeover};
    node->replica_waits = (replica_waits){failover, &settings->persist};
    node->position_waits.failover = failover;
    list_init(&node->replica_waits.clients);
    list_init(&node->position_waits.clients);
    node->availability = availability_make(failover, node->persist, node->dispatcher);
    node->dispatcher->availability = &node->availability.hooks;
}

static void create_compression(node *node) {
    background *background = &node->background;
    offload_function *compute = node->host.compute ? node->host.compute : node->host.offload;
    compressor_init(&background->compressor, node->store, &node->clock);
    background->trainer = (trainer){&background->compressor, &node->clock, compute, node->host.context};
    background->recoder = (recoder){&background->compressor, &node->clock};
    node->memory.estimate = &background->trainer.estimate;
    list_init(&node->memory.waiting);
}

static void create_upkeep(node *node) {
    node->startup = (startup){&node->failover, node->persist, node->store};
    node->shutdown =
        (shutdown_state){&node->failover,
                         node->persist,
                         node->clients,
                         {&node->settings->sentinel, &node->clients->pubsub.sentinels, node->host.logger, dial, node}};
    node->shutdown.forwarding = &node->forwarding;
    list_init(&node->shutdown.waiting);
    node->allowance = (allowance){node->settings, &node->account, node->store, node->clients, node->stream};
    node->background = (background){node->settings, &node->clock, node->store,
                                    node->clients,  node->stream, .throttle = {node->stream, node->clients}};
    node->background.insight = &node->insight;
    node->page =
        lag_page_make((lag_page_host){&node->failover, node->dispatcher, node->run_id, &node->background.compressor},
                      &node->account.links);
    node->memory =
        (memory_report){&node->account,       node->store,   node->clients, node->stream, node->host.resident_bytes,
                        &node->memory_sample, &node->insight};
}

static void register_tables(node *node) {
    dispatcher_register(node->dispatcher, &introspection_commands, &node->catalog);
    dispatcher_register(node->dispatcher, &config_commands, node->settings->config);
    dispatcher_register(node->dispatcher, &dump_commands, NULL);
    dispatcher_register(node->dispatcher, &migrate_commands, &node->migrations);
    dispatcher_register(node->dispatcher, &sync_commands, &node->exports);
    dispatcher_register(node->dispatcher, &function_commands, script_engine_functions(node->scripts));
    dispatcher_register(node->dispatcher, &info_commands, &node->info);
    dispatcher_register(node->dispatcher, &memory_commands, &node->memory);
    dispatcher_register(node->dispatcher, &role_commands, &node->role_control);
    dispatcher_register(node->dispatcher, &wait_commands, &node->replica_waits);
    dispatcher_register(node->dispatcher, &lapse_commands, &node->lapse_modules);
    dispatcher_register(node->dispatcher, &shutdown_commands, &node->shutdown);
    dispatcher_register(node->dispatcher, &persist_commands, node->persist);

    node->info = (info){.refresh = seal_stream, .reset = reset_statistics, .context = node};
    info_register(&node->info, server_metrics, node);
    process_names_read(&node->process_names);
    info_register(&node->info, process_metrics, &node->process_names);
    info_register(&node->info, memory_metrics, &node->memory);
    info_register(&node->info, client_metrics, node->clients);
    info_register(&node->info, fresh_read_metrics, &node->clients->fresh);
    info_register(&node->info, forwarding_metrics, &node->forwarding);
    info_register(&node->info, dispatcher_metrics, node->dispatcher);
    info_register(&node->info, profiler_metrics, node->profiler);
    info_register(&node->info, store_metrics, node->store);
    info_register(&node->info, patterns_metrics, &node->insight.patterns);
    info_register(&node->info, insight_metrics, &node->insight);
    info_register(&node->info, misses_metrics, &node->insight.misses);
    info_register(&node->info, ttl_rule_metrics, &node->dispatcher->ttl_rules);
    info_register(&node->info, removal_log_metrics, &node->insight.removals);
    info_register(&node->info, defrag_metrics, &node->background.defrag);
    info_register(&node->info, compressed_data_metrics, node->store);
    info_register(&node->info, compressor_metrics, &node->background.compressor);
    info_register(&node->info, trainer_metrics, &node->background.trainer);
    info_register(&node->info, recoder_metrics, &node->background.recoder);
    info_register(&node->info, repl_stream_metrics, node->stream);
    info_register(&node->info, script_metrics, node->scripts);
    info_register(&node->info, role_metrics, &node->failover);
    info_register(&node->info, store_dataset_metrics, &node->dataset);
    info_register(&node->info, follower_metrics, &node->follower);
    info_register(&node->info, lag_metrics, &node->failover);
    info_register(&node->info, failover_metrics, &node->failover);
    info_register(&node->info, recovery_metrics, &node->startup.recovery);
    info_register(&node->info, persist_metrics, node->persist);
    info_register(&node->info, export_metrics, &node->exports);
    info_register(&node->info, constant_metrics, NULL);
}

node *node_create(settings *settings, node_host host) {
    node *created = memory_allocate(NULL, sizeof *created);
    *created = (node){host, settings, .account.machine_bytes = host.machine_bytes, .generator = {host.seed}};
    clock_start(&created->clock, host.clock);
    created->started_ms = created->clock.local_ms;
    history_make_id(created->run_id, &created->generator);
    create_command_path(created);
    create_replication(created);
    create_upkeep(created);
    create_compression(created);
    register_tables(created);
    follow_options(created);
    profiler_reconsider(created->profiler);

    recovery *recovery = &created->startup.recovery;
    if (dispatcher_rename(created->dispatcher, config_renamings(settings->config), &recovery->problem, NULL))
        startup_begin(&created->startup, &settings->files, host.directory, host.stays_stopped);
    else
        recovery->state = LOAD_FAILED;
    if (!host.stays_stopped) turn_follow_startup(created);
    config_on_change(settings->config, reconfigure, created);
    return created;
}

void node_destroy(node *node) {
    lag_page_free(&node->page);
    profiler_destroy(node->profiler);
    forwarding_free(&node->forwarding);
    clients_destroy(node->clients);
    migrations_free(&node->migrations);
    persist_destroy(node->persist);
    startup_free(&node->startup);
    switch_request_end(&node->shutdown.request);
    takeover_free(&node->takeover);
    follower_free(&node->follower);
    failover_free(&node->failover);
    repl_stream_destroy(node->stream);
    script_engine_destroy(node->scripts);
    command_catalog_free(&node->catalog);
    insight_free(&node->insight);
    dispatcher_destroy(node->dispatcher);
    trainer_free(&node->background.trainer);
    compressor_reset(&node->background.compressor);
    store_destroy(node->store);
    memory_free(NULL, node, sizeof *node);
}

void node_accept(node *node, transport *transport) {
    clock_tick(&node->clock);
    clients_accept(node->clients, transport);
}

void node_set_machine_bytes(node *node, size_t bytes) {
    if (bytes == node->account.machine_bytes) return;
    node->account.machine_bytes = bytes;
    allowance_reconsider(&node->allowance);
    log_write(node->host.logger, LOG_NOTICE, "The process may now use %zu bytes of memory; maxmemory is %" PRId64,
              bytes, node->settings->store.maxmemory_bytes);
}
