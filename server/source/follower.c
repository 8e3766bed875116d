#include "server/source/follower.h"

#include <stdio.h>

#include "common/number.h"
#include "replication/feature_level.h"
#include "replication/handshake.h"

enum {
    READ_AHEAD_BYTES = 128 * KIB,
    KEPT_INPUT_BYTES = 16 * MIB,
    ACKNOWLEDGE_PERIOD_MS = 100,
    REDIAL_MS = 100, /* after a link that worked */
    SHORTEST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 60 * 1000,
};

static receiver *receiver_of(const follower *follower) { return follower->failover->receiver; }

static frame_link *link_of(const follower *follower) { return &receiver_of(follower)->link; }

static int64_t now_ms(const follower *follower) { return follower->failover->clock->local_ms; }

/* The link's input. It is a run of bytes, where the link's own handler expects frames. */

static char *reserve(void *owner, size_t *capacity) {
    const follower *follower = owner;
    frame_link *link = link_of(follower);
    size_t unread_bytes = link_unread(link).length;
    *capacity = 0;
    if (follower->is_applying || unread_bytes >= MAX(READ_AHEAD_BYTES + link->extra_read_bytes, follower->wanted_bytes))
        return NULL;
    if (link->taken) buffer_remove_first(&link->input, link->taken);
    link->taken = 0;
    if (unread_bytes < READ_AHEAD_BYTES && link->input.capacity > KEPT_INPUT_BYTES) buffer_shrink(&link->input);
    *capacity = 2 * READ_AHEAD_BYTES;
    return buffer_reserve(&link->input, *capacity);
}

static void received(void *owner, size_t count) {
    link_of(owner)->input.length += count;
    link_of(owner)->has_news |= count != 0;
}

static void writable(void *owner) { (void)owner; }

static void ended(void *owner, const char *reason) {
    snprintf(link_of(owner)->ended, sizeof link_of(owner)->ended, "%s", reason);
}

static const transport_handler handler = {reserve, received, writable, ended};

/* Beginning and ending. */

static void close_importer(follower *follower) {
    if (follower->importer) import_close(follower->importer);
    follower->importer = NULL;
}

static void forget_position(follower *follower) {
    if (follower->replayer) replayer_destroy(follower->replayer);
    follower->replayer = NULL;
    follower->position.id[0] = '\0';
}

void follower_free(follower *follower) {
    close_importer(follower);
    forget_position(follower);
}

static void activate(follower *follower) {
    failover *failover = follower->failover;
    repl_stream *stream = failover->stream;
    follower->is_active = true;
    follower->forks = 0;
    follower->dial_at_ms = 0;
    if (strcmp(follower->history_id, stream->lineage.histories[0].id) != 0) forget_position(follower);
    receiver_of(follower)->redis_offset = *follower->position.id ? follower->position.offset : 0;
    repl_stream_set_follows_redis(stream, true);
    log_write(failover->logger, LOG_VERBOSE, "%s is a Redis or Valkey", endpoint_named(&failover->primary).text);
}

/* Each full sync makes the source fork, so those that do not last are spaced out more and more. */
static void note_lost_link(follower *follower) {
    bool has_followed = follower->following_since_ms != NEVER;
    if (has_followed && now_ms(follower) - follower->following_since_ms >= LONGEST_RETRY_MS)
        follower->forks = 0;
    else
        follower->forks += follower->psync.may_fork;
    int64_t wait_ms = has_followed ? REDIAL_MS : SHORTEST_RETRY_MS;
    if (follower->psync.may_fork && follower->forks > has_followed)
        wait_ms = MIN((int64_t)SHORTEST_RETRY_MS << MIN(follower->forks - 1, 10), LONGEST_RETRY_MS);
    follower->dial_at_ms = now_ms(follower) + wait_ms;
    follower->has_link = false;
    close_importer(follower);
    if (follower->replayer) replayer_forget_rest(follower->replayer);
}

/* Catches up with what has been done to the receiver. Returns whether this module drives it. */
static bool look_at_receiver(follower *follower) {
    const receiver *receiver = receiver_of(follower);
    bool is_redis = receiver && receiver->is_redis;
    if (follower->has_link && (!is_redis || receiver->state == DISCONNECTED)) note_lost_link(follower);
    if (is_redis && !follower->is_active) activate(follower);
    follower->is_active = is_redis;
    return is_redis;
}

/* Resuming would meet the same command again, so the next REPLICAOF makes a full sync. */
static void give_up(follower *follower, const char *problem) {
    receiver_disconnect(receiver_of(follower), problem);
    receiver_of(follower)->has_given_up = true;
    log_write(follower->failover->logger, LOG_WARNING, "Stopped following %s until the next REPLICAOF: %s",
              endpoint_named(&follower->failover->primary).text, problem);
    forget_position(follower);
}

static void dial(follower *follower) {
    failover *failover = follower->failover;
    const replication_host *host = &failover->stream->host;
    receiver *receiver = receiver_of(follower);
    if (!host->dataset->is_whole) forget_position(follower);
    link_open(&receiver->link, failover->host.dial(failover->host.context, &failover->primary), 0, host->meter);
    transport_attach(receiver->link.transport, &handler, follower);
    receiver->state = UPGRADING;
    receiver->heard_ms = now_ms(follower);
    follower->has_link = true;
    follower->wanted_bytes = 0;
    follower->following_since_ms = NEVER;
    psync_begin(&follower->psync, &receiver->link, host->options, failover->host.own_port(failover->host.context),
                follower->position);
}

/* The node's clock is now the one that its replicas go by, and Unix deadlines are read by its own wall clock. */
static void lead_the_clock(repl_stream *stream) {
    cluster_clock *clock = stream->host.clock;
    clock_run_on(clock);
    clock->now.unix_offset_ms = (clock->wall_lead_us - clock->lead_us) / 1000;
    freshness_set_lead(&stream->freshness, clock, clock->lead_us);
    stream->has_guessed_clock = false;
}

static void start_following(follower *follower, const char *how) {
    receiver *receiver = receiver_of(follower);
    follower->position = follower->psync.position;
    follower->following_since_ms = now_ms(follower);
    receiver->redis_offset = follower->position.offset;
    receiver->state = FOLLOWING;
    receiver->has_followed = receiver->owes_acknowledgement = true;
    receiver->problem[0] = '\0';
    receiver->load.lineage = (lineage){0};
    repl_stream_record_redis_commands(receiver->stream, true);
    log_write(follower->failover->logger, LOG_NOTICE, "Following the Redis or Valkey at %s from offset %" PRIu64 ", %s",
              endpoint_named(&follower->failover->primary).text, follower->position.offset, how);
}

/* A full sync. */

static void begin_load(follower *follower) {
    repl_stream *stream = follower->failover->stream;
    dataset *dataset = stream->host.dataset;
    log_write(stream->host.logger, LOG_NOTICE, "Starting a full sync from a Redis or Valkey");
    repl_stream_record_redis_commands(stream, false);
    lead_the_clock(stream);
    receiver_of(follower)->state = LOADING_SNAPSHOT;
    dataset->operations->begin_load(dataset, 0);
    follower->importer = import_open_sync(follower->data->loading);
}

/* The history starts at offset 1, as a primary's does whose first writes made no records. */
static void finish_load(follower *follower) {
    repl_stream *stream = follower->failover->stream;
    dataset *dataset = stream->host.dataset;
    import_progress progress = import_progress_of(follower->importer);
    forget_position(follower);
    follower->replayer = replayer_create(follower->dispatcher, stream->host.meter);
    if (progress.is_of_redis_6) replayer_expect_redis_6(follower->replayer);
    if (!replayer_select(follower->replayer, MAX(progress.selected_database, 0))) {
        give_up(follower, "it is writing to a database that this node does not have. Raise `databases`");
        return;
    }
    lineage lineage = {0};
    lineage_branch(&lineage, 1, stream->generator);
    memcpy(follower->history_id, lineage.histories[0].id, sizeof follower->history_id);
    dataset->operations->end_load(dataset, true);
    repl_stream_restart(stream, &lineage, 1);
    stream->data_level = progress.feature_level;
    start_following(follower, "after a full sync");

    const char *modules = import_skipped_modules(follower->importer);
    if (*modules)
        log_write(stream->host.logger, LOG_WARNING, "Lapse has no modules, and skipped the data of: %s", modules);
    if (import_finish_sync(follower->importer, follower->data->store) == IMPORT_FAILED) {
        dataset->is_whole = false;
        give_up(follower, import_problem(follower->importer));
    }
    close_importer(follower);
}

/* Each of the next three returns whether it has more to do with the bytes that have come. */

static bool load(follower *follower) {
    import_state state = import_step(follower->importer);
    store_dataset_make_room(follower->data);
    if (state == IMPORT_NEEDS_BYTES) {
        bool is_last;
        slice data = psync_take_data(&follower->psync, link_of(follower), &is_last);
        if (!data.length && !is_last) return false;
        import_add_bytes(follower->importer, data, is_last);
    }
    if (state == IMPORT_FAILED) give_up(follower, import_problem(follower->importer));
    if (state == IMPORT_DONE) finish_load(follower);
    return true;
}

static bool take_replies(follower *follower) {
    psync_result result = psync_take_replies(&follower->psync, link_of(follower));
    if (result == PSYNC_FAILED) receiver_disconnect(receiver_of(follower), follower->psync.problem);
    if (result == PSYNC_RESUMES) start_following(follower, "out of its backlog");
    if (result == PSYNC_FULL_SYNC) begin_load(follower);
    if (result == PSYNC_WAITING && follower->psync.may_fork) receiver_of(follower)->state = AWAITING_WELCOME;
    return result != PSYNC_WAITING;
}

static bool apply(follower *follower) {
    receiver *receiver = receiver_of(follower);
    slice unread = link_unread(&receiver->link), rest = unread;
    follower->is_applying = true;
    replay_status status = replayer_step(follower->replayer, &rest);
    follower->is_applying = false;
    receiver->link.taken += unread.length - rest.length;
    receiver->redis_offset = follower->position.offset += unread.length - rest.length;
    receiver->owes_acknowledgement |= replayer_take_ack_request(follower->replayer);
    follower->wanted_bytes = status == REPLAY_NEEDS_BYTES ? 2 * rest.length : 0;

    if (status == REPLAY_FAILED) {
        if (replayer_has_left_a_part(follower->replayer)) follower->data->dataset.is_whole = false;
        give_up(follower, replayer_problem(follower->replayer));
    } else if (rest.length > follower->data->store->host.account->machine_bytes / 2) {
        give_up(follower, "a command or a transaction takes more than half of this machine's memory");
    }
    return status == REPLAY_APPLIED;
}

static bool step(follower *follower) {
    switch (receiver_of(follower)->state) {
    case DISCONNECTED: return false;
    case LOADING_SNAPSHOT: return load(follower);
    case FOLLOWING: return apply(follower);
    default: return take_replies(follower);
    }
}

void follower_receive(follower *follower) {
    if (!look_at_receiver(follower) || !follower->has_link) return;
    receiver *receiver = receiver_of(follower);
    cluster_clock *clock = follower->failover->clock;
    if (receiver->link.has_news || receiver->is_behind) receiver->heard_ms = clock->local_ms;
    receiver->link.has_news = false;

    int64_t until_us = clock->local_us + receiver_begin_slice_us(receiver);
    bool has_more = true;
    for (; has_more && clock->local_us < until_us; clock_tick(clock)) has_more = step(follower);
    receiver_end_slice(receiver, has_more);
    if (has_more || receiver->state == DISCONNECTED) return;
    if (*receiver->link.ended)
        receiver_disconnect(receiver, receiver->link.ended);
    else
        receiver_check_silence(receiver);
}

static void acknowledge(follower *follower) {
    receiver *receiver = receiver_of(follower);
    char digits[INTEGER_TEXT_BYTES];
    slice offset = format_integer(digits, (int64_t)follower->position.offset);
    handshake_queue_command(&receiver->link, (slice[]){SLICE("REPLCONF"), SLICE("ACK"), offset}, 3);
    receiver->owes_acknowledgement = false;
    receiver->acknowledged_ms = now_ms(follower);
    link_flush(&receiver->link);
}

/* A source that Lapse has replaced, at the same address, is handed back to the receiver. */
static int64_t redial(follower *follower) {
    if (receiver_of(follower)->has_given_up) return NEVER;
    if (now_ms(follower) < follower->dial_at_ms) return follower->dial_at_ms;
    if (follower->psync.is_lapse)
        failover_follow(follower->failover, follower->failover->primary, false);
    else
        dial(follower);
    follower->psync.is_lapse = false;
    return 0;
}

int64_t follower_send(follower *follower) {
    if (!look_at_receiver(follower)) return NEVER;
    if (!follower->has_link) return redial(follower);
    const receiver *receiver = receiver_of(follower);
    int64_t due_ms = NEVER;
    if (link_flush(link_of(follower)) && receiver->state == FOLLOWING) {
        if (receiver->owes_acknowledgement || now_ms(follower) >= receiver->acknowledged_ms + ACKNOWLEDGE_PERIOD_MS)
            acknowledge(follower);
        due_ms = receiver->acknowledged_ms + ACKNOWLEDGE_PERIOD_MS;
    }
    return receiver->is_behind ? 0 : due_ms;
}

/* Metrics. */

static bool has_source(const void *module) { return receiver_of(module) && receiver_of(module)->is_redis; }

static bool has_problem(const void *module) { return has_source(module) && *receiver_of(module)->problem; }

static bool is_waiting(const void *module) {
    return has_source(module) && !((const follower *)module)->has_link && !receiver_of(module)->has_given_up;
}

static int64_t read_stopped(const void *module) { return receiver_of(module)->has_given_up; }

static void write_state(const void *module, buffer *text) {
    receiver_state state = receiver_of(module)->state;
    buffer_print(text, read_stopped(module)        ? "stopped"
                       : state == FOLLOWING        ? "following"
                       : state >= AWAITING_WELCOME ? "syncing"
                                                   : "connecting");
}

static void write_problem(const void *module, buffer *text) { buffer_print(text, "%s", receiver_of(module)->problem); }

static int64_t read_retry_ms(const void *module) {
    return MAX(0, ((const follower *)module)->dial_at_ms - now_ms(module));
}

const metric follower_metrics[] = {
    {"Replication", "source_state", METRIC_TEXT, .applies = has_source, .write = write_state, .read = read_stopped,
     .series = "source_stopped",
     .help = "If its primary is a Redis or Valkey: `connecting`, `syncing` or `following` (0); or `stopped` (1) until "
             "the next `REPLICAOF`."},
    {"Replication", "source_error", METRIC_TEXT, .applies = has_problem, .write = write_problem,
     .help = "Why it has stopped, or why the last link to that server ended."},
    {"Replication", "source_retry_ms", METRIC_GAUGE, .applies = is_waiting, .read = read_retry_ms, .series = NO_SERIES,
     .help = "While it has no link to that server: the time until it tries again."},
    {0},
};
