#include "replication/uptake.h"

#include <stdio.h>

#include "replication/reports.h"

static dataset *dataset_of(const sender *sender) { return sender->feed->host.dataset; }

/* Those whom the doorman turns away come back every moment, and log the reason themselves. */
static void turn_away(sender *sender, const char *reason) {
    if (reason && sender->state != REFUSING) sender_refuse(sender, LOG_DEBUG, reason);
}

static void note_stamp(sender *sender, int64_t stamp_us) {
    const cluster_clock *clock = sender->feed->host.clock;
    sender->stamp_us = stamp_us;
    sender->stamp_received_us = clock->now.us;
    sender->stamp_lead_us = clock->now.us - clock->local_us;
}

/* A link can break without this end hearing of it. */
static void end_older_links(const sender *newest) {
    list_each (each, &newest->feed->senders, sender, node)
        if (sender_supersedes(newest, each))
            snprintf(each->link.ended, sizeof each->link.ended, "it has connected again");
}

static const char *take_hello(sender *sender, const Wire__Hello *hello) {
    feed *feed = sender->feed;
    dataset *dataset = dataset_of(sender);
    if (hello->version != PROTOCOL_VERSION) return "the nodes speak different versions of the protocol";
    if ((*hello->host && !is_host_name(slice_of(hello->host))) || hello->port > UINT16_MAX)
        return "the announced address is malformed";
    if (hello->databases < (uint32_t)dataset->operations->size(dataset).databases)
        return "the replica has fewer databases than its primary";
    if (*hello->host) snprintf(sender->replica.host, sizeof sender->replica.host, "%s", hello->host);
    sender->replica.port = (int)hello->port;
    sender->vote.id = hello->id;
    note_stamp(sender, hello->stamp_us);

    feed_seal(feed);
    turn_away(sender, feed->doorman.admit(feed->doorman.context, sender, hello));
    if (sender->state == REFUSING) return NULL;
    /* Writes from before the first replica made no records. Starting at offset 1 puts a replica that holds them ahead
     * of this node, should it restart empty. */
    if (feed->is_primary && !feed_offset(feed) && list_is_empty(&feed->files)) backlog_restart(&feed->backlog, 1);
    bool resumes = feed->is_recording && hello->history && hello->history->end >= feed->backlog.start &&
                   line_holds(&feed->line, feed_offset(feed), hello->history);
    feed_start_recording(feed);
    sender_start_feeding(sender, !resumes, resumes ? hello->history->end : feed_offset(feed));
    sender->is_synced = resumes;
    if (!sender->is_candidate) {
        roll_join(sender);
        end_older_links(sender);
    }

    feed->resumes += resumes;
    feed->full_syncs += !resumes;
    feed->refused_resumes += !resumes && hello->history;
    feed->has_new_acknowledgements = true;
    sender_log(sender, LOG_NOTICE, resumes ? "resumes from the backlog" : "starts a full sync", "");
    return NULL;
}

static const char *take_acknowledgement(sender *sender, const Wire__Acknowledgement *acknowledgement) {
    if (acknowledgement->offset > sender->sent_offset || (acknowledgement->synced && sender->state != STREAMING))
        return "it acknowledged what it has not been sent";
    if (acknowledgement->synced && !sender->is_synced) sender_log(sender, LOG_NOTICE, "has finished its sync", "");
    if (sender->follower) roll_note_acknowledgement(sender, acknowledgement);
    sender->wanted_heartbeat_ms = acknowledgement->heartbeat_ms;
    sender->acknowledged_offset = acknowledgement->offset;
    sender->is_synced = acknowledgement->synced;
    sender->vote.promised = acknowledgement->promised;
    sender->vote.term = acknowledgement->term;
    sender->vote.revision = acknowledgement->revision;
    sender->vote.can_vote = acknowledgement->can_vote;
    sender->feed->has_new_acknowledgements = true;
    note_stamp(sender, acknowledgement->stamp_us);
    return NULL;
}

static const char *take_report(sender *sender, const Wire__ExpiredReport *report) {
    dataset *dataset = dataset_of(sender);
    const char *problem = reports_check(report, dataset->operations->size(dataset).databases);
    if (problem) return problem;
    for (size_t i = 0; i < report->n_keys; i++)
        dataset->operations->take_report(dataset, (int)report->databases[i], slice_of_field(report->keys[i]));
    dataset->operations->commit(dataset);
    return NULL;
}

static const char *take_reads(sender *sender, const Wire__ReadsReport *report) {
    dataset *dataset = dataset_of(sender);
    const char *problem = reads_check(report, dataset->operations->size(dataset).databases);
    if (problem) return problem;
    dataset->operations->take_reads(dataset, report);
    sender->feed->reads.received += report->n_lengths;
    sender->reads_taken_bytes += reads_cost_bytes(report->n_lengths, report->keys.len);
    if (sender->reads_taken_bytes - sender->reads_confirmed_bytes >= READS_CONFIRMED_EVERY_BYTES)
        sender->wants_acknowledgement = true;
    return NULL;
}

static const char *take_campaign_message(sender *sender, const Wire__Up *message) {
    const doorman *doorman = &sender->feed->doorman;
    if (sender_is_fed(sender) && !sender->is_candidate) return "a replica's link is not for campaigns";
    sender->is_candidate = true;
    turn_away(sender, message->message_case == WIRE__UP__MESSAGE_CANVASS
                          ? doorman->hear_canvass(doorman->context, sender, message->canvass)
                          : doorman->hear_opening(doorman->context, sender, message->opening));
    return NULL;
}

const char *uptake_message(sender *sender, const Wire__Up *message) {
    if (message->message_case == WIRE__UP__MESSAGE_CANVASS || message->message_case == WIRE__UP__MESSAGE_OPENING)
        return take_campaign_message(sender, message);
    if ((message->message_case == WIRE__UP__MESSAGE_HELLO) != (sender->state == AWAITING_HELLO))
        return "a link starts with one hello";
    switch (message->message_case) {
    case WIRE__UP__MESSAGE_HELLO: return take_hello(sender, message->hello);
    case WIRE__UP__MESSAGE_ACKNOWLEDGEMENT: return take_acknowledgement(sender, message->acknowledgement);
    case WIRE__UP__MESSAGE_EXPIRED: return take_report(sender, message->expired);
    case WIRE__UP__MESSAGE_READS: return take_reads(sender, message->reads);
    default: return "a frame holds an unknown message";
    }
}
