#include "replication/upstream.h"

#include <stdio.h>

#include "replication/feature_level.h"
#include "replication/read_index.h"
#include "replication/reports/expired_reports.h"

enum { REPORT_STALENESS_LIMIT_US = 1000 * 1000 };

static dataset *dataset_of(const sender *sender) { return sender->stream->host.dataset; }

/* Those whom the vote handler turns away come back every moment, and log the reason themselves. */
static void turn_away(sender *sender, const char *reason) {
    if (reason && sender->state != REFUSING) sender_refuse(sender, LOG_DEBUG, reason);
}

static void note_stamp(sender *sender, int64_t stamp_us) {
    const cluster_clock *clock = sender->stream->host.clock;
    sender->stamp_us = stamp_us;
    sender->stamp_received_us = clock->now.us;
    sender->stamp_lead_us = clock->now.us - clock->local_us;
}

/* A link can break without this end hearing of it. */
static void end_older_links(const sender *newest) {
    list_each (each, &newest->stream->senders, sender, node)
        if (sender_supersedes(newest, each)) sender_end(each, "it has connected again");
}

static const char *take_hello(sender *sender, const Wire__Hello *hello) {
    repl_stream *stream = sender->stream;
    dataset *dataset = dataset_of(sender);
    if (hello->version != PROTOCOL_VERSION) return "the nodes speak different versions of the protocol";
    if ((*hello->host && !is_host_name(slice_of(hello->host))) || hello->port > UINT16_MAX)
        return "the announced address is malformed";
    if (hello->databases < (uint32_t)dataset->operations->size(dataset).databases)
        return "the replica has fewer databases than its primary";
    if (*hello->host) snprintf(sender->replica.host, sizeof sender->replica.host, "%s", hello->host);
    sender->replica.port = (int)hello->port;
    sender->vote.id = hello->id;
    sender->vote.run = hello->run;
    sender->feature_level = hello->feature_level;
    note_stamp(sender, hello->stamp_us);

    repl_stream_seal(stream);
    turn_away(sender, stream->vote_handler.admit(stream->vote_handler.context, sender, hello));
    if (sender->state == REFUSING || feature_level_refuse_old(sender)) return NULL;
    /* Writes from before the first replica made no records. Starting at offset 1 puts a replica that holds them ahead
     * of this node, should it restart empty. */
    if (repl_stream_is_primary(stream) && !repl_stream_offset(stream) && list_is_empty(&stream->files))
        backlog_restart(&stream->backlog, 1);
    bool resumes = stream->is_recording && hello->history && hello->history->end >= stream->backlog.start &&
                   lineage_holds(&stream->lineage, repl_stream_offset(stream), hello->history);
    repl_stream_start_recording(stream);
    sender_start_replicating(sender, !resumes, resumes ? hello->history->end : repl_stream_offset(stream));
    sender->is_synced = resumes;
    if (!sender->is_candidate) {
        replica_registry_join(sender);
        end_older_links(sender);
    }

    stream->resumes += resumes;
    stream->full_syncs += !resumes;
    stream->refused_resumes += !resumes && hello->history;
    stream->has_new_acknowledgements = true;
    sender_log(sender, LOG_NOTICE, resumes ? "resumes from the backlog" : "starts a full sync", "");
    return NULL;
}

static const char *take_acknowledgement(sender *sender, const Wire__Acknowledgement *acknowledgement) {
    if (acknowledgement->offset > sender->sent_offset || (acknowledgement->synced && sender->state != STREAMING))
        return "it acknowledged what it has not been sent";
    if (acknowledgement->synced && !sender->is_synced) sender_log(sender, LOG_NOTICE, "has finished its sync", "");
    if (sender->registered) replica_registry_note_acknowledgement(sender, acknowledgement);
    sender->wanted_heartbeat_ms = acknowledgement->heartbeat_ms;
    sender->acknowledged_offset = acknowledgement->offset;
    sender->logged_end = MIN(acknowledgement->logged_end, acknowledgement->offset + 1);
    sender->is_synced = acknowledgement->synced;
    sender->vote.voted_term = acknowledgement->voted_term;
    sender->vote.term = acknowledgement->term;
    sender->vote.revision = acknowledgement->revision;
    sender->vote.has_acknowledged = true;
    sender->vote.can_vote = acknowledgement->can_vote;
    sender->stream->has_new_acknowledgements = true;
    note_stamp(sender, acknowledgement->stamp_us);
    return NULL;
}

/* Replicas that follow each other in a ring would pass a report round for ever. None of them is fresh for long. */
static const char *take_report(sender *sender, const Wire__ExpiredReport *report) {
    dataset *dataset = dataset_of(sender);
    const char *problem = expired_reports_check(report, dataset->operations->size(dataset).databases);
    if (problem || repl_stream_staleness_us(sender->stream) > REPORT_STALENESS_LIMIT_US) return problem;
    for (size_t i = 0; i < report->n_keys; i++)
        dataset->operations->take_report(dataset, (int)report->databases[i], slice_of_field(report->keys[i]));
    dataset->operations->commit(dataset);
    return NULL;
}

static void move_window(sender *sender, size_t taken_bytes) {
    sender->reads_taken_bytes += taken_bytes;
    if (sender->reads_taken_bytes - sender->reads_confirmed_bytes >= READS_CONFIRMED_EVERY_BYTES)
        sender->wants_acknowledgement = true;
}

static const char *take_reads(sender *sender, const Wire__ReadsReport *report) {
    dataset *dataset = dataset_of(sender);
    const char *problem = read_reports_check(report, dataset->operations->size(dataset).databases);
    if (problem) return problem;
    dataset->operations->take_reads(dataset, report);
    sender->stream->reads.received += report->n_lengths;
    move_window(sender, read_reports_cost_bytes(report->n_lengths, report->keys.len));
    return NULL;
}

static const char *take_samples(sender *sender, const Wire__SampleReport *report) {
    const dataset *dataset = dataset_of(sender);
    const char *problem = sample_report_check(report, dataset->operations->size(dataset).databases);
    if (problem) return problem;
    sample_reports *samples = &sender->stream->samples;
    if (repl_stream_is_primary(sender->stream))
        samples->owed_bytes += (double)(sample_report_cost_bytes(report) + SAMPLE_FRAME_BYTES);
    if (samples->take) samples->take(samples->context, report);
    move_window(sender, sample_report_cost_bytes(report));
    return NULL;
}

static const char *take_election_message(sender *sender, const Wire__Up *message) {
    const vote_handler *vote_handler = &sender->stream->vote_handler;
    if (sender_is_replicating(sender) && !sender->is_candidate) return "a replica's link is not for elections";
    sender->is_candidate = sender->stream->may_have_candidates = true;
    turn_away(sender, message->message_case == WIRE__UP__MESSAGE_VOTE_REQUEST
                          ? vote_handler->hear_vote_request(vote_handler->context, sender, message->vote_request)
                          : vote_handler->hear_leader_announcement(vote_handler->context, sender,
                                                                   message->leader_announcement));
    return NULL;
}

const char *upstream_message(sender *sender, const Wire__Up *message) {
    if (message->message_case == WIRE__UP__MESSAGE_VOTE_REQUEST ||
        message->message_case == WIRE__UP__MESSAGE_LEADER_ANNOUNCEMENT)
        return take_election_message(sender, message);
    const vote_handler *vote_handler = &sender->stream->vote_handler;
    if (message->message_case == WIRE__UP__MESSAGE_PROBE && sender->state == AWAITING_HELLO)
        return vote_handler->hear_probe(vote_handler->context, sender, message->probe);
    if ((message->message_case == WIRE__UP__MESSAGE_HELLO) != (sender->state == AWAITING_HELLO))
        return "a link starts with one hello";
    switch (message->message_case) {
    case WIRE__UP__MESSAGE_HELLO: return take_hello(sender, message->hello);
    case WIRE__UP__MESSAGE_ACKNOWLEDGEMENT: return take_acknowledgement(sender, message->acknowledgement);
    case WIRE__UP__MESSAGE_EXPIRED: return take_report(sender, message->expired);
    case WIRE__UP__MESSAGE_READS: return take_reads(sender, message->reads);
    case WIRE__UP__MESSAGE_SAMPLES: return take_samples(sender, message->samples);
    case WIRE__UP__MESSAGE_READ_REQUEST: return read_index_take_request(sender, message->read_request);
    case WIRE__UP__MESSAGE_CONFIRMATION: return read_index_take_confirmation(sender, message->confirmation);
    default: return NULL; /* of a newer release */
    }
}
