/* One turn of a node: the order in which its modules run. */
#include "server/node/turn.h"

/* How long the reply to a write may wait: for a disk or a slow voter, and if there is no second voter at all. */
enum { DEFERRED_REPLY_LIMIT_MS = 10000, WITHOUT_QUORUM_LIMIT_MS = 2000 };

/* The offset up to which writes may be acknowledged. */
static uint64_t safe_offset(const node *node) {
    uint64_t quorum_offset = forwarding_safe_offset(&node->forwarding, membership_safe_offset(&node->failover));
    return persist_holds_replies(node->persist) ? MIN(quorum_offset, persist_synced_offset(node->persist))
                                                : quorum_offset;
}

/* No reply is released here, since this turn's writes may not be sealed yet. */
void turn_prepare_commands(node *node) {
    availability_count_replicas(&node->availability);
    node->clients->deferred.safe_offset = safe_offset(node);
}

static void receive(node *node) {
    failover_receive(&node->failover);
    follower_receive(&node->follower);
    takeover_receive(&node->takeover);
    node->stream->logged_end = persist_logged_end(node->persist);
    role_control_hold_commands(&node->role_control);
    position_waits_serve(&node->position_waits);
    replica_waits_serve(&node->replica_waits);
    forwarding_receive(&node->forwarding);
}

void turn_follow_startup(node *node) {
    if (node->startup.recovery.state == LOAD_FAILED) shutdown_begin(&node->shutdown, (stop_order){STOP_WITHOUT_SAVING});
    if (node->startup.recovery.state != LOAD_DONE) return;
    startup_finish(&node->startup);
    role_control_start(&node->role_control);
    receive(node);
}

static int64_t starting_turn(node *node) {
    if (!node->shutdown.is_stopping) {
        startup_step(&node->startup);
        turn_follow_startup(node);
    }
    if (!node->shutdown.is_stopping && !node->failover.has_started) clients_serve(node->clients);
    repl_stream_drop_ended_links(node->stream);
    shutdown_run(&node->shutdown);
    clients_flush(node->clients);
    return 0;
}

static int64_t run_background(node *node) {
    if (node->shutdown.is_stopping) return NEVER;
    int64_t sample_ms =
        lag_page_sample(&node->page, node->settings->process.http_port || node->settings->process.https_port);
    int64_t migrations_ms = migrations_run(&node->migrations);
    int64_t background_ms = background_run(&node->background);
    memory_report_answer_waiting(&node->memory);
    return MIN(MIN(sample_ms, migrations_ms), background_ms);
}

/* Returns when there is more to do. The log's sync may have moved the safe offset since the turn began. */
static int64_t release_replies(node *node) {
    uint64_t safe = safe_offset(node);
    int64_t limit_ms = node->failover.membership.lacks_quorum ? WITHOUT_QUORUM_LIMIT_MS : DEFERRED_REPLY_LIMIT_MS;
    deferred_replies_advance(node->clients, repl_stream_offset(node->stream), safe, limit_ms);
    bool has_news = read_index_update(&node->read_index, safe);
    int64_t reads_ms = fresh_reads_release(node->clients);
    return has_news ? 0 : reads_ms;
}

/* Sentinels that greet a node whose data comes from a Redis are that server's, and must not make it form a group. */
static int64_t send_on_links(node *node) {
    if (node->stream->follows_redis) node->clients->pubsub.sentinels.count = 0;
    int64_t follower_ms = follower_send(&node->follower), takeover_ms = takeover_send(&node->takeover);
    int64_t reads_ms = fresh_reads_send(node->clients);
    int64_t failover_ms = failover_send(&node->failover);
    return MIN(MIN(failover_ms, reads_ms), MIN(follower_ms, takeover_ms));
}

static void flush_transports(const node *node) {
    if (node->host.flush) node->host.flush(node->host.context);
}

/* Records go out before replies, so a replica has a head start on a client that reads its own write there. An export
 * comes last, so that no reply waits for its slice. */
int64_t node_turn(node *node) {
    clock_watch_wall(&node->clock, !store_is_replica(node->store) || node->stream->records_redis_commands);
    clock_tick(&node->clock);
    allowance_share(&node->allowance);
    if (!node->failover.has_started) return starting_turn(node);

    receive(node);
    turn_prepare_commands(node);
    read_index_update(&node->read_index, node->clients->deferred.safe_offset);
    fresh_reads_wake(node->clients);
    if (!node->shutdown.is_stopping) clients_serve(node->clients);
    int64_t background_ms = run_background(node);
    memory_report_note_peak(&node->memory);
    buffers_review(node->clients);

    int64_t links_ms = send_on_links(node);
    flush_transports(node);
    int64_t files_ms = persist_run(node->persist);
    int64_t reads_ms = release_replies(node);
    int64_t shutdown_ms = shutdown_run(&node->shutdown);
    node->has_new_link = false;
    int64_t clients_ms = clients_flush(node->clients);
    int64_t forwarding_ms = forwarding_send(&node->forwarding);
    flush_transports(node);
    int64_t exports_ms = exports_run(&node->exports, repl_stream_turn_us(node->stream));
    if (node->has_new_link) return 0;
    int64_t next_ms = MIN(MIN(background_ms, files_ms), MIN(links_ms, MIN(clients_ms, forwarding_ms)));
    return MAX(0, MIN(MIN(next_ms, reads_ms), MIN(exports_ms, shutdown_ms)) - node->clock.local_ms);
}
