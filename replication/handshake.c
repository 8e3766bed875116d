#include "replication/handshake.h"

#include "proto/request.h"

enum { REPLY_LIMIT_BYTES = 4 * KIB };

void handshake_queue_command(frame_link *link, const slice *words, size_t count) {
    request_write(&link->output, words, count);
}

bool handshake_queue_auth(frame_link *link, const buffer *user, const buffer *password) {
    if (user->length)
        handshake_queue_command(link, (slice[]){SLICE("AUTH"), buffer_slice(user), buffer_slice(password)}, 3);
    else if (password->length)
        handshake_queue_command(link, (slice[]){SLICE("AUTH"), buffer_slice(password)}, 2);
    return user->length || password->length;
}

bool handshake_take_line(frame_link *link, slice *line) {
    slice unread = link_unread(link);
    const char *end = memmem(unread.data, unread.length, "\r\n", 2);
    if (!end) return false;
    *line = (slice){unread.data, (size_t)(end - unread.data)};
    link->taken += line->length + 2;
    return true;
}

void handshake_begin(receiver *receiver, transport *transport, int port) {
    const replication_host *host = &receiver->stream->host;
    link_open(&receiver->link, transport, DOWN_FRAME_LIMIT_BYTES, host->meter);
    receiver->state = UPGRADING;
    receiver->port = port;
    receiver->heard_ms = host->clock->local_ms;
    receiver->awaited_replies =
        1 + handshake_queue_auth(&receiver->link, &host->options->user, &host->options->password);
    receiver->may_be_redis = receiver->source == FROM_PRIMARY && !receiver->stream->vote_state.voter_set.count;
    if (receiver->may_be_redis)
        handshake_queue_command(&receiver->link, (slice[]){SLICE("REPLCONF"), SLICE(LAPSE_TEST_SETTING), SLICE("0")},
                                3);
    else
        handshake_queue_command(&receiver->link, &SLICE("REPLICATE"), 1);
}

void handshake_say_hello(receiver *receiver) {
    const repl_stream *stream = receiver->stream;
    const replication_options *options = stream->host.options;
    Wire__History position = lineage_describe(&stream->lineage, 0, repl_stream_offset(stream));
    position.term = repl_stream_position(stream).term;
    voter_set_message voter_set;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.id = stream->vote_state.id;
    hello.run = stream->vote_state.run;
    hello.voted_term = stream->vote_state.voted_term;
    hello.voter_set = voter_set_describe(&stream->vote_state.voter_set, &voter_set);
    hello.may_seed_primary = stream->vote_state.may_seed_primary;
    hello.feature_level = stream->feature_level;
    hello.version = PROTOCOL_VERSION;
    hello.history = stream->host.dataset->is_whole && (receiver->has_followed || position.end) ? &position : NULL;
    hello.stamp_us = stream->host.clock->local_us;
    if (options->announced_host.length) hello.host = options->announced_host.data;
    hello.port = (uint32_t)(options->announced_port ? options->announced_port : receiver->port);
    hello.databases = (uint32_t)stream->host.dataset->operations->size(stream->host.dataset).databases;
    receiver_queue(receiver, (Wire__Up)UP(HELLO, hello, &hello));
    receiver->state = AWAITING_WELCOME;
}

/* Older releases of Lapse refuse the setting in their own words. A user who may not send REPLCONF, or a server that
 * lacks it, can be followed only if it is Lapse. Returns false if the answer tells nothing. */
static bool identify_primary(receiver *receiver, slice answer) {
    if (slice_equals(answer, SLICE("+OK")) || slice_starts_with(answer, SLICE("-ERR Unrecognized REPLCONF"))) {
        link_close(&receiver->link);
        receiver->state = DISCONNECTED;
        receiver->is_redis = true;
    } else if (slice_equals(answer, SLICE("+" LAPSE_TEST_ANSWER)) || slice_starts_with(answer, SLICE("-NOPERM")) ||
               slice_starts_with(answer, SLICE("-ERR unknown command")) ||
               slice_starts_with(answer, SLICE("-ERR Redis's replication protocol"))) {
        handshake_queue_command(&receiver->link, &SLICE("REPLICATE"), 1);
        receiver->awaited_replies = 1;
    } else {
        return false;
    }
    receiver->may_be_redis = false;
    return true;
}

/* A primary that has no password objects to AUTH with a plain ERR, and still takes the replica. */
void handshake_take_replies(receiver *receiver) {
    while (receiver->state == UPGRADING) {
        slice line;
        if (!handshake_take_line(&receiver->link, &line)) {
            if (link_unread(&receiver->link).length > REPLY_LIMIT_BYTES)
                receiver_disconnect(receiver, "it does not answer as Lapse does");
            return;
        }
        bool is_last = --receiver->awaited_replies == 0;
        if (is_last && receiver->may_be_redis && identify_primary(receiver, line)) continue;
        if (slice_equals(line, SLICE("+OK"))) {
            if (is_last) receiver->state = ELECTING;
            if (is_last && receiver->source != FROM_VOTER) handshake_say_hello(receiver);
        } else if (is_last && receiver->source == FROM_PRIMARY && receiver->stream->vote_state.voter_set.count &&
                   slice_starts_with(line, SLICE("-ERR unknown command"))) {
            receiver_disconnect(receiver, "it is not Lapse. To leave the group and follow it, add FORCE to REPLICAOF");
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
