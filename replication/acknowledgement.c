#include "replication/acknowledgement.h"

enum { REPORT_REPLICAS_EVERY_MS = 90, QUIET_MS = 250 };

bool acknowledgement_can_wait(const receiver *receiver) {
    const repl_stream *stream = receiver->stream;
    return receiver->state == FOLLOWING && !vote_state_is_voter(&stream->vote_state) &&
           list_is_empty(&stream->registry) && !stream->host.options->max_staleness_ms;
}

int64_t acknowledgement_due_ms(const receiver *receiver) {
    const vote_state *vote_state = &receiver->stream->vote_state;
    bool is_awaited = receiver_offset(receiver) != receiver->acknowledged_offset && vote_state_is_voter(vote_state);
    bool has_vote_changed = receiver->told.term != vote_state->saved.term ||
                            receiver->told.revision != vote_state->saved.revision ||
                            receiver->told.can_vote != vote_state->can_vote;
    if (receiver->owes_acknowledgement || is_awaited || has_vote_changed) return 0;
    int64_t quiet_until_ms = receiver->acknowledged_ms + (acknowledgement_can_wait(receiver) ? QUIET_MS : 0);
    bool has_news = receiver_offset(receiver) != receiver->acknowledged_offset ||
                    receiver->stream->logged_end != receiver->acknowledged_logged_end ||
                    receiver->heard_ms > quiet_until_ms;
    return has_news ? receiver->acknowledged_ms + acknowledge_every_ms(receiver->is_one_of_many) : NEVER;
}

void acknowledgement_queue(receiver *receiver) {
    const cluster_clock *clock = receiver->stream->host.clock;
    Wire__Acknowledgement acknowledgement = WIRE__ACKNOWLEDGEMENT__INIT;
    acknowledgement.offset = receiver_offset(receiver);
    acknowledgement.logged_end = receiver->acknowledged_logged_end = receiver->stream->logged_end;
    acknowledgement.stamp_us = clock->local_us;
    acknowledgement.synced = receiver->state == FOLLOWING;
    const vote_state *vote_state = &receiver->stream->vote_state;
    acknowledgement.voted_term = vote_state->voted_term;
    acknowledgement.term = receiver->told.term = vote_state->saved.term;
    acknowledgement.revision = receiver->told.revision = vote_state->saved.revision;
    acknowledgement.can_vote = receiver->told.can_vote = vote_state->can_vote;
    acknowledgement.held_us =
        (uint32_t)MIN(clock->local_us - receiver->applied_us, 1000 * acknowledge_every_ms(receiver->is_one_of_many));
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
