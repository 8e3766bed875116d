#include "replication/sender.h"

#include "replication/full_sync.h"
#include "replication/heartbeat.h"
#include "replication/lag/lag_limit.h"
#include "replication/upstream.h"

typedef struct queued_frame {
    list_node node;
    uint64_t offset; /* where it is due */
    buffer bytes;
} queued_frame;

static sender *allocate(repl_stream *stream, const transport *transport) {
    sender *created = memory_allocate(stream->host.meter, sizeof *created);
    *created = (sender){.stream = stream,
                        .replica = transport->peer,
                        .unanswered_since_ms = NEVER,
                        .over_soft_limit_since_ms = NEVER,
                        .opened_ms = stream->host.clock->local_ms,
                        .heard_ms = stream->host.clock->local_ms};
    list_init(&created->queue);
    return created;
}

sender *sender_create_for_recall(repl_stream *stream, frame_link *link) {
    sender *created = allocate(stream, link->transport);
    created->is_candidate = created->is_recalled = stream->may_have_candidates = true;
    link_move(&created->link, link, UP_FRAME_LIMIT_BYTES);
    return created;
}

sender *sender_create(repl_stream *stream, transport *transport, slice unsent, slice unread) {
    sender *created = allocate(stream, transport);
    link_open(&created->link, transport, UP_FRAME_LIMIT_BYTES, stream->host.meter);
    buffer_append(&created->link.output, unsent);
    buffer_append(&created->link.input, unread);
    return created;
}

/* The caller takes over its bytes. */
static queued_frame take_queued(sender *sender) {
    queued_frame *first = CONTAINER_OF(sender->queue.next, queued_frame, node), taken = *first;
    list_remove(&first->node);
    memory_free(sender->stream->host.meter, first, sizeof *first);
    sender->queued_bytes -= taken.bytes.capacity;
    sender->stream->queued_bytes -= taken.bytes.capacity;
    return taken;
}

static void stop_replicating(sender *sender) {
    full_sync_end(sender);
    while (!list_is_empty(&sender->queue)) {
        queued_frame dropped = take_queued(sender);
        buffer_free(&dropped.bytes);
    }
}

void sender_log(const sender *sender, log_level level, const char *what, const char *detail) {
    log_write(sender->stream->host.logger, level, "Replica %s %s%s", endpoint_named(&sender->replica).text, what,
              detail);
}

void sender_drop_at_level(sender *sender, log_level level, const char *reason) {
    if (sender_is_replicating(sender) && !sender->is_file && !sender->is_candidate)
        sender_log(sender, level, "is disconnected: ", reason);
    if (sender->registered) replica_registry_leave(sender);
    stop_replicating(sender);
    link_close(&sender->link);
    list_remove(&sender->node);
    memory_free(sender->stream->host.meter, sender, sizeof *sender);
}

void sender_drop(sender *sender, const char *reason) { sender_drop_at_level(sender, LOG_NOTICE, reason); }

size_t sender_queue(sender *sender, Wire__Down message) {
    buffer *output = &sender->link.output;
    if (!sender_is_replicating(sender) || !link_has_output(&sender->link)) {
        size_t before = output->length;
        sender->output_offset = repl_stream_offset(sender->stream);
        frame_append(output, &message.base);
        return output->length - before;
    }
    queued_frame *added = memory_allocate(output->meter, sizeof *added);
    *added = (queued_frame){.offset = repl_stream_offset(sender->stream), .bytes.meter = output->meter};
    frame_append(&added->bytes, &message.base);
    list_append(&sender->queue, &added->node);
    sender->queued_bytes += added->bytes.capacity;
    sender->stream->queued_bytes += added->bytes.capacity;
    return added->bytes.length;
}

/* The reason can follow only a whole frame. A link that is in the middle of the backlog closes without it. */
void sender_refuse(sender *sender, log_level level, const char *reason) {
    sender_log(sender, level, "is refused: ", reason);
    bool is_behind = sender_is_replicating(sender) && sender->sent_offset != repl_stream_offset(sender->stream);
    stop_replicating(sender);
    sender->state = REFUSING;
    sender->is_synced = false;
    if (is_behind)
        sender->link.written = sender->link.output.length;
    else
        sender_queue(sender, (Wire__Down)DOWN(REFUSAL, refusal, (char *)reason));
}

void sender_finish_with(sender *sender, Wire__Down message) {
    sender_queue(sender, message);
    sender->state = REFUSING;
}

void sender_end(sender *sender, const char *reason) {
    snprintf(sender->link.ended, sizeof sender->link.ended, "%s", reason);
}

frame_link *sender_recall(sender *sender) {
    sender_finish_with(sender, (Wire__Down)DOWN(RECALL, recall, true));
    return &sender->link;
}

void sender_start_replicating(sender *sender, bool full_sync, uint64_t offset) {
    heartbeat_queue_welcome(sender, full_sync);
    sender->sent_offset = sender->output_offset = sender->acknowledged_offset = offset;
    sender->stream->least_sent_offset = MIN(sender->stream->least_sent_offset, offset);
    sender->group_start = repl_stream_offset(sender->stream);
    sender->told_ms = INT64_MIN;
    sender->state = full_sync ? SENDING_SNAPSHOT : STREAMING;
    if (full_sync) full_sync_begin(sender);
}

sender *sender_create_for_file(repl_stream *stream, transport *transport, file_content content) {
    sender *created = sender_create(stream, transport, SLICE(""), SLICE(""));
    created->is_file = true;
    created->told_offset = repl_stream_offset(stream);
    created->told_unix_offset_ms = stream->host.clock->now.unix_offset_ms;
    sender_start_replicating(created, content == SNAPSHOT_AND_RECORDS, repl_stream_offset(stream));
    return created;
}

void sender_change_lineage(sender *sender) {
    if (sender->state == STREAMING)
        heartbeat_queue_welcome(sender, false);
    else
        sender_drop(sender, "the history has changed");
}

static void take_frames(sender *sender) {
    for (slice frame; sender->state != REFUSING && (frame = link_take_frame(&sender->link)).length;) {
        Wire__Up *message = frame_unpack(&wire__up__descriptor, frame);
        const char *problem = message ? upstream_message(sender, message) : "a frame is malformed";
        frame_release(message);
        if (problem) sender_refuse(sender, LOG_WARNING, problem);
        sender->unanswered_since_ms = NEVER;
        sender->heard_ms = sender->stream->host.clock->local_ms;
        sender->has_spoken = true;
    }
    if (sender->state != REFUSING && link_is_overrun(&sender->link))
        sender_refuse(sender, LOG_WARNING, "a frame is over 1 MB");
}

void sender_receive(sender *sender) {
    if (sender->link.input.length) take_frames(sender);
    int64_t silent_ms = sender->stream->host.clock->local_ms - sender->heard_ms;
    if (*sender->link.ended)
        sender_drop(sender, sender->link.ended);
    else if (silent_ms > 1000 * sender->stream->host.options->timeout_seconds)
        sender_drop(sender, "it has been silent for longer than repl-timeout");
}

void sender_ask_for_reads(sender *sender, reads_wanted wanted) {
    sender->wants_acknowledgement |= wanted.bytes_per_second != sender->reads_wanted.bytes_per_second ||
                                     wanted.with_repeats != sender->reads_wanted.with_repeats;
    sender->reads_wanted = wanted;
}

void sender_follow(sender *sender, const Wire__Batch *records) {
    full_sync_follow(sender, records);
    if (!records->continued) lag_limit_end_group(sender);
}

/* A large value lies apart from the records around it, so one write takes several pieces. */
static size_t write_pieces(sender *sender, uint64_t offset) {
    slice parts[PARTS_PER_WRITE];
    size_t count = 0;
    for (uint64_t at = sender->sent_offset; at < offset && count < PARTS_PER_WRITE; at += parts[count++].length)
        parts[count] = backlog_read(&sender->stream->backlog, at, offset).bytes;
    return transport_write_parts(sender->link.transport, parts, count);
}

static bool write_backlog_to(sender *sender, uint64_t offset) {
    transport *transport = sender->link.transport;
    while (sender->sent_offset < offset && !transport->congested) {
        segment next = backlog_read(&sender->stream->backlog, sender->sent_offset, offset);
        if (next.blob && transport->operations->write_shared) {
            transport->operations->write_shared(transport, next);
            sender->sent_offset += next.bytes.length;
        } else if (transport->operations->write_shared || sender->sent_offset + next.bytes.length == offset) {
            sender->sent_offset += transport_write(transport, next.bytes);
        } else {
            sender->sent_offset += write_pieces(sender, offset);
        }
    }
    return sender->sent_offset == offset;
}

/* Returns whether the link has room for more. */
static bool write_all(sender *sender) {
    while (link_has_output(&sender->link)) {
        if (!write_backlog_to(sender, sender->output_offset) || !link_flush(&sender->link)) return false;
        if (list_is_empty(&sender->queue)) break;
        queued_frame next = take_queued(sender);
        buffer_free(&sender->link.output);
        sender->link.output = next.bytes;
        sender->output_offset = next.offset;
    }
    return write_backlog_to(sender, repl_stream_offset(sender->stream)) && !sender->link.transport->congested;
}

/* A heartbeat that is nearly due goes in one write with the records, and so costs no packet of its own. */
static void write_records_with_heartbeat(sender *sender) {
    const repl_stream *stream = sender->stream;
    uint64_t unsent_bytes = repl_stream_offset(stream) - sender->sent_offset;
    if (link_has_output(&sender->link) || sender->link.transport->congested || !heartbeat_can_go_early(sender)) return;
    segment records = backlog_read(&stream->backlog, sender->sent_offset, repl_stream_offset(stream));
    if (records.blob || records.bytes.length != unsent_bytes) return;
    heartbeat_queue_early(sender);
    slice parts[] = {records.bytes, buffer_slice(&sender->link.output)};
    size_t written = transport_write_parts(sender->link.transport, parts, COUNT_OF(parts));
    sender->sent_offset += MIN(written, unsent_bytes);
    sender->link.written = written - MIN(written, unsent_bytes);
}

int64_t sender_send(sender *sender) {
    cluster_clock *clock = sender->stream->host.clock;
    if (!sender_is_replicating(sender)) {
        bool is_written = link_flush(&sender->link) && !sender->link.transport->congested;
        if (is_written && sender->state == REFUSING) sender_drop(sender, "it was refused");
        return NEVER;
    }

    if (sender->sent_offset != repl_stream_offset(sender->stream)) {
        write_records_with_heartbeat(sender);
    } else if (!link_has_output(&sender->link) && !sender->snapshot && !sender->link.transport->congested) {
        int64_t due_ms = heartbeat_due_ms(sender);
        if (clock->local_ms < due_ms) return due_ms;
    }

    bool has_room = write_all(sender);
    if (!link_has_output(&sender->link) && (has_room || !sender->is_file) &&
        clock->local_ms >= heartbeat_due_ms(sender)) {
        heartbeat_queue(sender);
        has_room = write_all(sender);
    }
    for (int64_t until_us = clock->local_us + sender->stream->slice_us; sender->snapshot; clock_tick(clock)) {
        if (!full_sync_owes_chunk(sender) && (!has_room || clock->local_us >= until_us)) break;
        full_sync_queue_chunk(sender);
        has_room = write_all(sender);
    }
    if (lag_limit_enforce(sender) || !has_room) return NEVER;
    return sender->snapshot ? 0 : heartbeat_due_ms(sender);
}
