#include "replication/receiver.h"

#include <stdio.h>

#include "proto/reply.h"
#include "replication/downstream.h"

enum {
    RECEIVE_SLICE_US = 1000,
    LONGEST_RECEIVE_SLICE_US = 32000,
    /* A slice that takes in this much has most likely left more in the socket. */
    BUSY_SLICE_BYTES = 64 * KIB,
    APPLIED_BYTES_PER_US = 256, /* about, for small records */
    REPORT_AGAIN_MS = 1000,
    REPORT_REPLICAS_EVERY_MS = 90,
    BYSTANDER_QUIET_MS = 250,
    /* A connection that takes longer has most likely lost its packets, and a new one gets through sooner. */
    CONNECT_TIMEOUT_MS = 3000,
    REPLY_LIMIT_BYTES = 4 * KIB,
};

/* A frame is cut at a megabyte, but its last record may hold three strings of the largest size. */
#define DOWN_FRAME_LIMIT_BYTES (3 * STRING_LIMIT_BYTES + 2 * MIB)

receiver *receiver_create(repl_stream *stream) {
    receiver *created = memory_allocate_zeroed(stream->host.meter, sizeof *created);
    created->stream = stream;
    created->group = held_frames_make(stream->host.meter);
    created->down_since_ms = NEVER;
    expired_reports_init(&created->expired_reports, stream->host.meter);
    read_reports_init(&created->read_reports, &stream->reads, stream->host.meter);
    return created;
}

receiver *receiver_create_for_file(repl_stream *stream) {
    receiver *created = receiver_create(stream);
    created->is_for_file = true;
    created->state = AWAITING_WELCOME;
    return created;
}

receiver *receiver_create_for_vote_link(repl_stream *stream) {
    receiver *created = receiver_create(stream);
    created->is_for_vote_link = true;
    return created;
}

void receiver_destroy(receiver *receiver) {
    receiver_disconnect(receiver, "this node no longer follows it");
    expired_reports_free(&receiver->expired_reports);
    memory_free(receiver->stream->host.meter, receiver, sizeof *receiver);
}

/* A primary that stays unreachable for one reason is logged once. */
void receiver_disconnect(receiver *receiver, const char *reason) {
    if (receiver->state == DISCONNECTED) return;
    const replication_host *host = &receiver->stream->host;
    char problem[sizeof receiver->problem];
    snprintf(problem, sizeof problem, "%s", reason);
    bool is_news = receiver->state >= LOADING_SNAPSHOT || strcmp(problem, receiver->problem) != 0;
    if (is_news && receiver->is_for_vote_link)
        log_write(host->logger, LOG_VERBOSE, "No link to a voter: %s", problem);
    else if (is_news && !receiver->is_for_file)
        log_write(host->logger, LOG_WARNING, "No link to the primary: %s", problem);
    receiver->vote_reply.term = 0;
    memcpy(receiver->problem, problem, sizeof problem);

    if (receiver->state == LOADING_SNAPSHOT) host->dataset->operations->end_load(host->dataset, false);
    if (receiver->state == FOLLOWING) receiver->down_since_ms = host->clock->local_ms;
    receiver->state = DISCONNECTED;
    if (!receiver->is_for_file) link_close(&receiver->link);
    held_frames_clear(&receiver->group);
    read_reports_stop(&receiver->read_reports);
}

static void queue_command(receiver *receiver, const slice *words, size_t count) {
    reply request = {receiver->link.output, 2};
    reply_array(&request, count);
    for (size_t i = 0; i < count; i++) reply_bulk(&request, words[i]);
    receiver->link.output = request.bytes;
    receiver->awaited_replies++;
}

void receiver_connect(receiver *receiver, transport *transport, int port) {
    const replication_host *host = &receiver->stream->host;
    link_open(&receiver->link, transport, DOWN_FRAME_LIMIT_BYTES, host->meter);
    receiver->state = UPGRADING;
    receiver->port = port;
    receiver->awaited_replies = 0;
    receiver->heard_ms = host->clock->local_ms;
    slice user = buffer_slice(&host->options->user), password = buffer_slice(&host->options->password);
    if (user.length)
        queue_command(receiver, (slice[]){SLICE("AUTH"), user, password}, 3);
    else if (password.length)
        queue_command(receiver, (slice[]){SLICE("AUTH"), password}, 2);
    queue_command(receiver, &SLICE("REPLICATE"), 1);
}

void receiver_turn_around(receiver *receiver, frame_link *link) {
    link_move(&receiver->link, link, DOWN_FRAME_LIMIT_BYTES);
    receiver->state = ELECTING;
    receiver->heard_ms = receiver->stream->host.clock->local_ms;
}

void receiver_stop_listening(receiver *receiver) { receiver->state = MIN(receiver->state, ELECTING); }

void receiver_queue(receiver *receiver, Wire__Up message) { frame_append(&receiver->link.output, &message.base); }

void receiver_say_hello(receiver *receiver) {
    const repl_stream *stream = receiver->stream;
    const replication_options *options = stream->host.options;
    Wire__History position = lineage_describe(&stream->lineage, 0, repl_stream_offset(stream));
    position.term = repl_stream_position(stream).term;
    voter_set_message voter_set;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.id = stream->vote_state.id;
    hello.voted_term = stream->vote_state.voted_term;
    hello.voter_set = voter_set_describe(&stream->vote_state.voter_set, &voter_set);
    hello.may_seed_primary = stream->vote_state.may_seed_primary;
    hello.version = PROTOCOL_VERSION;
    hello.history = stream->host.dataset->is_whole && (receiver->has_followed || position.end) ? &position : NULL;
    hello.stamp_us = stream->host.clock->local_us;
    if (options->announced_host.length) hello.host = options->announced_host.data;
    hello.port = (uint32_t)(options->announced_port ? options->announced_port : receiver->port);
    hello.databases = (uint32_t)stream->host.dataset->operations->size(stream->host.dataset).databases;
    receiver_queue(receiver, (Wire__Up)UP(HELLO, hello, &hello));
    receiver->state = AWAITING_WELCOME;
}

/* A primary that has no password objects to AUTH with a plain ERR, and still takes the replica. */
static void take_replies(receiver *receiver) {
    while (receiver->state == UPGRADING) {
        slice unread = link_unread(&receiver->link);
        const char *end = memmem(unread.data, unread.length, "\r\n", 2);
        if (!end) {
            if (unread.length > REPLY_LIMIT_BYTES) receiver_disconnect(receiver, "it does not answer as Lapse does");
            return;
        }
        slice line = {unread.data, (size_t)(end - unread.data)};
        receiver->link.taken += line.length + 2;
        bool is_last = --receiver->awaited_replies == 0;
        if (slice_equals(line, SLICE("+OK"))) {
            if (is_last) receiver->state = ELECTING;
            if (is_last && !receiver->is_for_vote_link) receiver_say_hello(receiver);
        } else if (is_last || !slice_equals(slice_first(line, 9), SLICE("-ERR AUTH"))) {
            char reason[sizeof receiver->problem];
            /* A server that does not know AUTH quotes its arguments. */
            const char *quote = is_last ? NULL : memchr(line.data, '\'', line.length);
            if (quote) line.length = (size_t)(quote - line.data);
            snprintf(reason, sizeof reason, "it answered %.*s", SLICE_QUOTE(line));
            receiver_disconnect(receiver, reason);
        }
    }
}

/* Returns its size, or 0 if none has come whole. */
static size_t take_frame(receiver *receiver) {
    const replication_host *host = &receiver->stream->host;
    blob *large = link_take_large_frame(&receiver->link, host->account);
    slice frame = large ? blob_slice(large) : link_take_frame(&receiver->link);
    if (!frame.length) return 0;
    const char *problem = NULL;
    Wire__Down *message = NULL;
    if (!large || !downstream_large_frame(receiver, large, &problem)) {
        message = frame_unpack(&wire__down__descriptor, frame);
        problem = message ? downstream_message(receiver, message, frame) : "a frame is malformed";
        if (large) blob_release(large, host->meter);
    }
    if (problem) receiver_disconnect(receiver, problem);
    frame_release(message);
    return frame.length;
}

/* Returns whether it has left a frame, or taken in so much that more is likely to be waiting. */
static bool take_frames_until(receiver *receiver, int64_t until_us) {
    cluster_clock *clock = receiver->stream->host.clock;
    for (size_t taken_bytes = 0; clock->local_us < until_us; clock_tick(clock)) {
        if (downstream_size_tables(receiver)) continue;
        size_t frame_bytes = take_frame(receiver);
        if (!frame_bytes) return taken_bytes >= BUSY_SLICE_BYTES;
        taken_bytes += frame_bytes;
    }
    return true;
}

static void take_frames(receiver *receiver) {
    const cluster_clock *clock = receiver->stream->host.clock;
    int64_t others_us = receiver->is_behind ? clock->local_us - receiver->slice_ended_us : 0;
    int64_t slice_us = MIN(MAX(others_us, RECEIVE_SLICE_US), LONGEST_RECEIVE_SLICE_US);
    receiver->is_behind = take_frames_until(receiver, clock->local_us + slice_us);
    receiver->slice_ended_us = clock->local_us;
    receiver->link.extra_read_bytes = APPLIED_BYTES_PER_US * (size_t)(slice_us - RECEIVE_SLICE_US);
}

static uint64_t offset_reached(const receiver *receiver) {
    return receiver->state == FOLLOWING ? repl_stream_offset(receiver->stream) : receiver->load.offset;
}

void receiver_receive(receiver *receiver) {
    const replication_host *host = &receiver->stream->host;
    frame_link *link = &receiver->link;
    if (link->has_news) receiver->heard_ms = host->clock->local_ms;
    link->has_news = false;

    take_replies(receiver);
    bool was_acknowledged = offset_reached(receiver) == receiver->acknowledged_offset;
    if (receiver->state > UPGRADING) take_frames(receiver);
    if (was_acknowledged) receiver->applied_us = host->clock->local_us;
    if (receiver->state == DISCONNECTED) return;
    if (receiver->state == FOLLOWING && repl_stream_offset(receiver->stream) >= receiver->leader_offset)
        receiver->stream->vote_state.may_lack_acknowledged_writes = false;

    int64_t silent_ms = host->clock->local_ms - receiver->heard_ms;
    if (receiver->state > UPGRADING && link_is_overrun(link))
        receiver_disconnect(receiver, "a frame is over the size limit");
    else if (*link->ended && (receiver->state == UPGRADING || !link_has_frame(link)))
        receiver_disconnect(receiver, link->ended);
    else if (silent_ms > 1000 * host->options->timeout_seconds)
        receiver_disconnect(receiver, "it has been silent for longer than repl-timeout");
    else if (receiver->state == UPGRADING && link->transport->congested && silent_ms > CONNECT_TIMEOUT_MS)
        receiver_disconnect(receiver, "connecting timed out");
}

bool receiver_is_bystander(const receiver *receiver) {
    const repl_stream *stream = receiver->stream;
    return receiver->state == FOLLOWING && !voter_set_includes(&stream->vote_state.voter_set, stream->vote_state.id) &&
           list_is_empty(&stream->registry) && !stream->host.options->max_staleness_ms;
}

static int64_t acknowledgement_due_ms(const receiver *receiver) {
    const vote_state *vote_state = &receiver->stream->vote_state;
    bool is_awaited = offset_reached(receiver) != receiver->acknowledged_offset &&
                      voter_set_includes(&vote_state->voter_set, vote_state->id);
    if (receiver->owes_acknowledgement || is_awaited) return 0;
    int64_t quiet_until_ms = receiver->acknowledged_ms + (receiver_is_bystander(receiver) ? BYSTANDER_QUIET_MS : 0);
    bool has_news = offset_reached(receiver) != receiver->acknowledged_offset || receiver->heard_ms > quiet_until_ms;
    return has_news ? receiver->acknowledged_ms + ACKNOWLEDGE_EVERY_MS : NEVER;
}

static void queue_acknowledgement(receiver *receiver) {
    const cluster_clock *clock = receiver->stream->host.clock;
    Wire__Acknowledgement acknowledgement = WIRE__ACKNOWLEDGEMENT__INIT;
    acknowledgement.offset = offset_reached(receiver);
    acknowledgement.stamp_us = clock->local_us;
    acknowledgement.synced = receiver->state == FOLLOWING;
    const vote_state *vote_state = &receiver->stream->vote_state;
    acknowledgement.voted_term = vote_state->voted_term;
    acknowledgement.term = vote_state->is_saved ? vote_state->voter_set.term : 0;
    acknowledgement.revision = vote_state->voter_set.revision;
    acknowledgement.can_vote = vote_state->can_vote;
    acknowledgement.held_us =
        (uint32_t)MIN(clock->local_us - receiver->applied_us, 1000 * (int64_t)ACKNOWLEDGE_EVERY_MS);
    acknowledgement.heartbeat_ms = repl_stream_wanted_heartbeat_ms(receiver->stream);
    replica_list_message room = {0};
    if (clock->local_ms >= receiver->registry_due_ms) {
        acknowledgement.replicas = replica_registry_describe(receiver->stream, &room);
        receiver->registry_due_ms = clock->local_ms + REPORT_REPLICAS_EVERY_MS;
    }
    receiver_queue(receiver, (Wire__Up)UP(ACKNOWLEDGEMENT, acknowledgement, &acknowledgement));
    replica_list_message_free(&room);
    receiver->owes_acknowledgement = false;
    receiver->acknowledged_offset = acknowledgement.offset;
    receiver->acknowledged_ms = clock->local_ms;
}

/* Nothing is queued behind output that is stuck, so the output stays small. */
int64_t receiver_send(receiver *receiver) {
    if (receiver->state == DISCONNECTED) return NEVER;
    int64_t now_ms = receiver->stream->host.clock->local_ms, reads_due_ms = NEVER;
    bool has_room = link_flush(&receiver->link) && receiver->state >= LOADING_SNAPSHOT;
    if (has_room) {
        if (receiver->state == FOLLOWING)
            receiver->stream->reports_sent += expired_reports_write(&receiver->expired_reports, &receiver->link.output);
        if (acknowledgement_due_ms(receiver) <= now_ms) queue_acknowledgement(receiver);
        reads_due_ms = read_reports_write(&receiver->read_reports, &receiver->link.output, now_ms);
        link_flush(&receiver->link);
    }
    if (now_ms - receiver->reports_forgotten_ms >= REPORT_AGAIN_MS) {
        expired_reports_forget(&receiver->expired_reports);
        receiver->reports_forgotten_ms = now_ms;
    }
    if (receiver->state > UPGRADING && link_has_frame(&receiver->link)) return 0;
    return has_room ? MIN(acknowledgement_due_ms(receiver), reads_due_ms) : NEVER;
}
