#include "replication/receiver.h"

#include "replication/acknowledgement.h"
#include "replication/downstream.h"
#include "replication/handshake.h"

#include <stdio.h>

enum {
    RECEIVE_SLICE_US = 1000,
    LONGEST_RECEIVE_SLICE_US = 32000,
    /* A slice that takes in this much has most likely left more in the socket. */
    BUSY_SLICE_BYTES = 64 * KIB,
    APPLIED_BYTES_PER_US = 256, /* about, for small records */
    REPORT_AGAIN_MS = 1000,
    /* A connection that takes longer has most likely lost its packets, and a new one gets through sooner. */
    CONNECT_TIMEOUT_MS = 3000,
};

receiver *receiver_create(repl_stream *stream, receiver_source source) {
    receiver *created = memory_allocate_zeroed(stream->host.meter, sizeof *created);
    created->stream = stream;
    created->source = source;
    created->state = source == FROM_FILE ? AWAITING_WELCOME : DISCONNECTED;
    created->group = held_frames_make(stream->host.meter);
    created->down_since_ms = NEVER;
    expired_reports_init(&created->expired_reports, stream->host.meter);
    read_reports_init(&created->read_reports, &stream->reads, stream->host.meter);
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
    if (is_news && receiver->source == FROM_VOTER)
        log_write(host->logger, LOG_VERBOSE, "No link to a voter: %s", problem);
    else if (is_news && receiver->source != FROM_FILE)
        log_write(host->logger, LOG_WARNING, "No link to the primary: %s", problem);
    receiver->vote_reply.term = 0;
    receiver->reads = (receiver_reads){0};
    receiver->has_settled = receiver->may_leave = receiver->is_one_of_many = false;
    memcpy(receiver->problem, problem, sizeof problem);

    if (receiver->state == LOADING_SNAPSHOT) host->dataset->operations->end_load(host->dataset, false);
    if (receiver->state == FOLLOWING) receiver->down_since_ms = host->clock->local_ms;
    receiver->state = DISCONNECTED;
    if (receiver->source != FROM_FILE) link_close(&receiver->link);
    held_frames_clear(&receiver->group);
    read_reports_stop(&receiver->read_reports);
    sample_reports_stop(&receiver->stream->samples);
}

void receiver_turn_around(receiver *receiver, frame_link *link) {
    link_move(&receiver->link, link, DOWN_FRAME_LIMIT_BYTES);
    receiver->state = ELECTING;
    receiver->heard_ms = receiver->stream->host.clock->local_ms;
}

void receiver_stop_listening(receiver *receiver) { receiver->state = MIN(receiver->state, ELECTING); }

void receiver_queue(receiver *receiver, Wire__Up message) { frame_append(&receiver->link.output, &message.base); }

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

int64_t receiver_begin_slice_us(receiver *receiver) {
    const cluster_clock *clock = receiver->stream->host.clock;
    int64_t others_us = receiver->is_behind ? clock->local_us - receiver->slice_ended_us : 0;
    int64_t slice_us = MIN(MAX(others_us, RECEIVE_SLICE_US), LONGEST_RECEIVE_SLICE_US);
    receiver->link.extra_read_bytes = APPLIED_BYTES_PER_US * (size_t)(slice_us - RECEIVE_SLICE_US);
    return slice_us;
}

void receiver_end_slice(receiver *receiver, bool is_behind) {
    receiver->is_behind = is_behind;
    receiver->slice_ended_us = receiver->stream->host.clock->local_us;
}

static void take_frames(receiver *receiver) {
    int64_t until_us = receiver->stream->host.clock->local_us + receiver_begin_slice_us(receiver);
    receiver_end_slice(receiver, take_frames_until(receiver, until_us));
}

void receiver_check_silence(receiver *receiver) {
    const replication_host *host = &receiver->stream->host;
    int64_t silent_ms = host->clock->local_ms - receiver->heard_ms;
    if (silent_ms > 1000 * host->options->timeout_seconds)
        receiver_disconnect(receiver, "it has been silent for longer than repl-timeout");
    else if (receiver->state == UPGRADING && receiver->link.transport->congested && silent_ms > CONNECT_TIMEOUT_MS)
        receiver_disconnect(receiver, "connecting timed out");
}

void receiver_receive(receiver *receiver) {
    const replication_host *host = &receiver->stream->host;
    frame_link *link = &receiver->link;
    if (link->has_news) receiver->heard_ms = host->clock->local_ms;
    link->has_news = false;

    handshake_take_replies(receiver);
    bool was_acknowledged = receiver_offset(receiver) == receiver->acknowledged_offset;
    if (receiver->state > UPGRADING) take_frames(receiver);
    if (was_acknowledged) receiver->applied_us = host->clock->local_us;
    if (receiver->state == DISCONNECTED) return;
    if (receiver->state == FOLLOWING && repl_stream_offset(receiver->stream) >= receiver->leader_offset)
        vote_state_note_caught_up(&receiver->stream->vote_state);

    if (receiver->state > UPGRADING && link_is_overrun(link))
        receiver_disconnect(receiver, "a frame is over the size limit");
    else if (*link->ended && (receiver->state == UPGRADING || !link_has_frame(link)))
        receiver_disconnect(receiver, link->ended);
    else
        receiver_check_silence(receiver);
}

/* One frame a millisecond at most, so that a report which goes round a ring of replicas keeps none of them busy.
 * Returns when the next is due. */
static int64_t write_expired_reports(receiver *receiver, int64_t now_ms) {
    if (receiver->state != FOLLOWING || batch_is_empty(&receiver->expired_reports.pending)) return NEVER;
    if (now_ms == receiver->reported_ms) return now_ms + 1;
    receiver->reported_ms = now_ms;
    receiver->stream->reports_sent += expired_reports_write(&receiver->expired_reports, &receiver->link.output);
    return NEVER;
}

/* Nothing is queued behind output that is stuck, so the output stays small. */
int64_t receiver_send(receiver *receiver) {
    if (receiver->state == DISCONNECTED) return NEVER;
    int64_t now_ms = receiver->stream->host.clock->local_ms, reports_due_ms = NEVER;
    bool has_room = link_flush(&receiver->link) && receiver->state >= LOADING_SNAPSHOT;
    if (has_room) {
        reports_due_ms = write_expired_reports(receiver, now_ms);
        if (acknowledgement_due_ms(receiver) <= now_ms) acknowledgement_queue(receiver);
        int64_t reads_due_ms = read_reports_write(&receiver->read_reports, &receiver->link.output, now_ms);
        int64_t samples_due_ms =
            sample_reports_write(&receiver->stream->samples, &receiver->read_reports, &receiver->link.output, now_ms);
        reports_due_ms = MIN(reports_due_ms, MIN(reads_due_ms, samples_due_ms));
        link_flush(&receiver->link);
    }
    if (now_ms - receiver->reports_forgotten_ms >= REPORT_AGAIN_MS) {
        expired_reports_forget(&receiver->expired_reports);
        receiver->reports_forgotten_ms = now_ms;
    }
    if (receiver->state > UPGRADING && link_has_frame(&receiver->link)) return 0;
    return has_room ? MIN(acknowledgement_due_ms(receiver), reports_due_ms) : NEVER;
}
