#include "replication/sender.h"

#include "replication/upstream.h"

enum { HEARTBEAT_MS = 100, SHORTEST_HEARTBEAT_MS = 2, FILE_HEARTBEAT_MS = 1000 };

/* A list that is used as a queue is sent whole only if its cutting gains on its growth, so that counts this many times.
 */
enum { LIST_GROWTH_FACTOR = 3 };

/* A snapshot with fewer bytes of records is not oversized, however small the data. */
enum { SMALLEST_OVERSIZE_BYTES = 8 * MIB };

typedef struct queued_frame {
    list_node node;
    uint64_t offset; /* where it is due */
    buffer bytes;
} queued_frame;

static dataset *dataset_of(const sender *sender) { return sender->stream->host.dataset; }

static sender *allocate(repl_stream *stream, const transport *transport) {
    sender *created = memory_allocate(stream->host.meter, sizeof *created);
    *created = (sender){.stream = stream,
                        .replica = transport->peer,
                        .unanswered_since_ms = NEVER,
                        .over_soft_limit_since_ms = NEVER,
                        .heard_ms = stream->host.clock->local_ms};
    list_init(&created->queue);
    return created;
}

sender *sender_create_for_recall(repl_stream *stream, frame_link *link) {
    sender *created = allocate(stream, link->transport);
    created->is_candidate = created->is_recalled = true;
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

static void close_snapshot(sender *sender) {
    if (sender->snapshot) dataset_of(sender)->operations->close_snapshot(sender->snapshot);
    sender->snapshot = NULL;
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
    close_snapshot(sender);
    while (!list_is_empty(&sender->queue)) {
        queued_frame dropped = take_queued(sender);
        buffer_free(&dropped.bytes);
    }
}

void sender_log(const sender *sender, log_level level, const char *what, const char *detail) {
    log_write(sender->stream->host.logger, level, "Replica %s %s%s", endpoint_named(&sender->replica).text, what,
              detail);
}

static void drop_at_level(sender *sender, log_level level, const char *reason) {
    if (sender->state != REFUSING && !sender->is_file && !sender->is_candidate)
        sender_log(sender, level, "is disconnected: ", reason);
    if (sender->registered) replica_registry_leave(sender);
    stop_replicating(sender);
    link_close(&sender->link);
    list_remove(&sender->node);
    memory_free(sender->stream->host.meter, sender, sizeof *sender);
}

void sender_drop(sender *sender, const char *reason) { drop_at_level(sender, LOG_NOTICE, reason); }

/* Returns the size of the frame. */
static size_t queue_frame(sender *sender, const Wire__Down *message) {
    buffer *output = &sender->link.output;
    if (!sender_is_replicating(sender) || !link_has_output(&sender->link)) {
        size_t before = output->length;
        sender->output_offset = repl_stream_offset(sender->stream);
        frame_append(output, &message->base);
        return output->length - before;
    }
    queued_frame *added = memory_allocate(output->meter, sizeof *added);
    *added = (queued_frame){.offset = repl_stream_offset(sender->stream), .bytes.meter = output->meter};
    frame_append(&added->bytes, &message->base);
    list_append(&sender->queue, &added->node);
    sender->queued_bytes += added->bytes.capacity;
    sender->stream->queued_bytes += added->bytes.capacity;
    return added->bytes.length;
}

void sender_queue(sender *sender, Wire__Down message) { queue_frame(sender, &message); }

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

frame_link *sender_recall(sender *sender) {
    sender_queue(sender, (Wire__Down)DOWN(RECALL, recall, true));
    sender->state = REFUSING;
    return &sender->link;
}

/* The most by which the primary's clock was ahead of the time that the other end goes by: when its stamp came, or for a
 * file now. It is negative on a replica whose own clock is standing still, waiting for a primary's that is behind. */
static int64_t gap_to_primary_us(const sender *sender) {
    const cluster_clock *clock = sender->stream->host.clock;
    if (sender->is_file) return repl_stream_now_us(sender->stream) - clock->now.us;
    return repl_stream_now_us(sender->stream) - clock->local_us - sender->stamp_lead_us;
}

/* The reading points to `origin`. */
static Wire__Clock read_clock(const sender *sender, Wire__Origin *origin) {
    cluster_clock *clock = sender->stream->host.clock;
    clock_tick(clock);
    wire__origin__init(origin);
    origin->wall_us = clock_wall_us(clock);
    origin->boot_us = clock->local_us;
    origin->boot_id = clock->source.boot_id;
    origin->is_primary = sender->stream->is_primary || sender->stream->is_unvouched;
    Wire__Clock reading = WIRE__CLOCK__INIT;
    reading.origin = origin;
    reading.now_us = clock->now.us;
    reading.unix_offset_ms = clock->now.unix_offset_ms;
    reading.vouched_us = repl_stream_vouch(sender->stream);
    int64_t gap_us = gap_to_primary_us(sender);
    reading.doubt_us = MAX(0, gap_us);
    reading.overshoot_us = MAX(0, -gap_us);
    reading.stamp_us = sender->stamp_us;
    reading.stamp_received_us = sender->stamp_received_us;
    return reading;
}

/* Returns how many of the counts are worth sending. */
static size_t count_keys(const dataset *dataset, uint64_t counts[static COUNTED_DATABASES]) {
    size_t used = 0;
    for (int i = 0; i < MIN(dataset->operations->size(dataset).databases, COUNTED_DATABASES); i++) {
        counts[i] = dataset->operations->count_keys(dataset, i);
        if (counts[i]) used = (size_t)i + 1;
    }
    return used;
}

static void queue_welcome(sender *sender, bool full_sync) {
    const repl_stream *stream = sender->stream;
    Wire__History histories[LINEAGE_LIMIT], *lineage[LINEAGE_LIMIT];
    for (size_t i = 0; i < stream->lineage.count; i++) {
        histories[i] = lineage_describe(&stream->lineage, i, repl_stream_offset(stream));
        lineage[i] = &histories[i];
    }
    Wire__Origin origin;
    Wire__Clock clock = read_clock(sender, &origin);
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.full_sync = full_sync;
    welcome.n_lineage = stream->lineage.count;
    welcome.lineage = lineage;
    welcome.clock = &clock;
    welcome.data_bytes = dataset_of(sender)->operations->size(dataset_of(sender)).used_bytes;
    uint64_t key_counts[COUNTED_DATABASES];
    voter_set_message voter_set;
    if (!sender->is_file) welcome.voter_set = voter_set_describe(&stream->vote_state.voter_set, &voter_set);
    welcome.is_leader = stream->is_primary;
    welcome.key_counts = key_counts;
    welcome.n_key_counts = full_sync ? count_keys(dataset_of(sender), key_counts) : 0;
    sender_queue(sender, (Wire__Down)DOWN(WELCOME, welcome, &welcome));
}

void sender_start_replicating(sender *sender, bool full_sync, uint64_t offset) {
    queue_welcome(sender, full_sync);
    sender->sent_offset = sender->output_offset = sender->acknowledged_offset = offset;
    sender->group_start = sender->scan.start_offset = repl_stream_offset(sender->stream);
    sender->told_ms = INT64_MIN;
    sender->state = full_sync ? SENDING_SNAPSHOT : STREAMING;
    if (full_sync) sender->snapshot = dataset_of(sender)->operations->open_snapshot(dataset_of(sender));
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
        queue_welcome(sender, false);
    else
        sender_drop(sender, "the line has changed");
}

void sender_receive(sender *sender) {
    for (slice frame; sender->state != REFUSING && (frame = link_take_frame(&sender->link)).length;) {
        Wire__Up *message = frame_unpack(&wire__up__descriptor, frame);
        const char *problem = message ? upstream_message(sender, message) : "a frame is malformed";
        frame_release(message);
        if (problem) sender_refuse(sender, LOG_WARNING, problem);
        sender->unanswered_since_ms = NEVER;
        sender->heard_ms = sender->stream->host.clock->local_ms;
    }
    if (sender->state != REFUSING && link_is_overrun(&sender->link))
        sender_refuse(sender, LOG_WARNING, "a frame is over 1 MB");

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

static uint64_t excused_bytes(const sender *sender) {
    uint64_t first_unsent = MAX(sender->excused.start, sender->sent_offset);
    return sender->excused.end - MIN(sender->excused.end, first_unsent);
}

void sender_follow(sender *sender, const Wire__Batch *records) {
    if (sender->snapshot)
        sender->scan.added_bytes +=
            dataset_of(sender)->operations->follow_snapshot(sender->snapshot, batch_read_message(records));
    if (records->continued) return;
    uint64_t end = repl_stream_offset(sender->stream);
    if (end - sender->group_start >= excused_bytes(sender)) {
        sender->excused.start = sender->group_start;
        sender->excused.end = end;
    }
    sender->group_start = end;
}

static bool write_backlog_to(sender *sender, uint64_t offset) {
    transport *transport = sender->link.transport;
    while (sender->sent_offset < offset && !transport->congested) {
        segment next = backlog_read(&sender->stream->backlog, sender->sent_offset, offset);
        if (next.blob && transport->operations->write_shared) {
            transport->operations->write_shared(transport, next);
            sender->sent_offset += next.bytes.length;
        } else {
            sender->sent_offset += transport_write(transport, next.bytes);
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

/* A replica passes each of its primary's heartbeats on at once, and needs its own only when they fail to come. */
static int64_t heartbeat_period_ms(const sender *sender) {
    if (sender->is_file) return FILE_HEARTBEAT_MS;
    if (!sender->stream->is_primary) return HEARTBEAT_MS + HEARTBEAT_MS / 2;
    uint32_t wanted_ms = sender->wanted_heartbeat_ms;
    return wanted_ms ? MIN(MAX(wanted_ms, SHORTEST_HEARTBEAT_MS), HEARTBEAT_MS) : HEARTBEAT_MS;
}

static void queue_heartbeat(sender *sender) {
    Wire__Origin origin;
    Wire__Clock clock = read_clock(sender, &origin);
    Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
    heartbeat.clock = &clock;
    voter_set_message voter_set;
    if (!sender->is_file) heartbeat.voter_set = voter_set_describe(&sender->stream->vote_state.voter_set, &voter_set);
    heartbeat.term = sender->stream->lineage.histories[0].term;
    heartbeat.offset = repl_stream_offset(sender->stream);
    heartbeat.is_routine = !sender->is_file && !sender->wants_acknowledgement;
    heartbeat.maxmemory_bytes = dataset_of(sender)->operations->size(dataset_of(sender)).limit_bytes;
    heartbeat.reads_bytes_per_second = sender->reads_wanted.bytes_per_second;
    heartbeat.reads_with_repeats = sender->reads_wanted.with_repeats;
    heartbeat.reads_taken_bytes = sender->reads_confirmed_bytes = sender->reads_taken_bytes;
    sender_queue(sender, (Wire__Down)DOWN(HEARTBEAT, heartbeat, &heartbeat));
    sender->wants_acknowledgement = false;
    sender->unanswered_since_ms = MIN(sender->unanswered_since_ms, sender->stream->host.clock->local_ms);
    sender->told_offset = heartbeat.offset;
    sender->told_unix_offset_ms = clock.unix_offset_ms;
    sender->told_ms = sender->stream->host.clock->local_ms;
}

/* A primary's heartbeats fall on multiples of their period, so that it wakes once for all of its replicas. */
static int64_t heartbeat_due_ms(const sender *sender) {
    int64_t period_ms = heartbeat_period_ms(sender), due_ms = sender->told_ms + period_ms;
    if (!sender->is_file && sender->wants_acknowledgement) return 0;
    if (!sender->is_file) return sender->stream->is_primary ? due_ms - due_ms % period_ms : due_ms;
    if (sender->told_unix_offset_ms != sender->stream->host.clock->now.unix_offset_ms) return 0;
    return sender->told_offset == repl_stream_offset(sender->stream) ? NEVER : due_ms;
}

static void queue_chunk(sender *sender) {
    batch *chunk = &sender->stream->chunk;
    bool has_more = dataset_of(sender)->operations->cut_snapshot(sender->snapshot, chunk);
    for (size_t i = 0; !batch_is_empty(chunk) && i < batch_frame_count(chunk); i++) {
        Wire__Batch records = batch_frame(chunk, i);
        sender->scan.cut_bytes += queue_frame(sender, &(Wire__Down)DOWN(CHUNK, chunk, &records));
    }
    batch_clear(chunk);
    if (has_more) return;

    Wire__SyncDone done = WIRE__SYNC_DONE__INIT;
    done.offset = repl_stream_offset(sender->stream);
    sender_queue(sender, (Wire__Down)DOWN(SYNC_DONE, sync_done, &done));
    close_snapshot(sender);
    batch_free(chunk);
    sender->state = STREAMING;
}

uint32_t sender_sync_percent(const sender *sender) {
    if (sender->is_synced) return 100;
    return sender->snapshot ? MIN(99, dataset_of(sender)->operations->snapshot_percent(sender->snapshot)) : 99;
}

static uint64_t scanned_record_bytes(const sender *sender) {
    return repl_stream_offset(sender->stream) - sender->scan.start_offset;
}

/* Waiting chunks take at most half of the lag that is allowed. Records then have to fill the other half before the link
 * is dropped, so until then it still carries as many bytes of chunks as of records. */
static bool owes_chunk(const sender *sender) {
    uint64_t due_bytes = scanned_record_bytes(sender) / 3 * 2 + LIST_GROWTH_FACTOR * sender->scan.added_bytes;
    return sender->scan.cut_bytes < due_bytes && sender->stream->queued_bytes < sender->stream->lag_limit_bytes / 2;
}

bool sender_is_oversized(const sender *sender) {
    size_t data_bytes =
        MAX(dataset_of(sender)->operations->size(dataset_of(sender)).used_bytes, sender->scan.cut_bytes);
    return scanned_record_bytes(sender) > MAX(data_bytes / 4 * 7, SMALLEST_OVERSIZE_BYTES);
}

/* As in Redis, it is no lower than the backlog's size, so that a replica that resumes is not dropped for that. */
static size_t hard_limit_bytes(const repl_stream *stream) {
    size_t hard_bytes = stream->replica_limit.hard_bytes;
    return hard_bytes ? MAX(hard_bytes, (size_t)stream->host.options->backlog_bytes) : SIZE_MAX;
}

static size_t soft_limit_bytes(const repl_stream *stream) {
    return stream->replica_limit.soft_bytes ? stream->replica_limit.soft_bytes : SIZE_MAX;
}

size_t sender_lag_limit_bytes(const sender *sender) {
    const repl_stream *stream = sender->stream;
    return MIN(stream->lag_limit_bytes, MIN(hard_limit_bytes(stream), soft_limit_bytes(stream)));
}

static bool is_over_output_limit(sender *sender) {
    const repl_stream *stream = sender->stream;
    size_t record_bytes = repl_stream_offset(stream) - sender->sent_offset;
    int64_t now_ms = stream->host.clock->local_ms, *since_ms = &sender->over_soft_limit_since_ms;
    *since_ms = record_bytes >= soft_limit_bytes(stream) ? MIN(*since_ms, now_ms) : NEVER;
    return record_bytes >= hard_limit_bytes(stream) ||
           (*since_ms != NEVER && (now_ms - *since_ms) / 1000 > stream->replica_limit.soft_seconds);
}

/* The option whose limit the link has passed, or NULL. */
static const char *passed_limit(sender *sender) {
    const repl_stream *stream = sender->stream;
    if (sender->is_file && stream->is_primary) return NULL;
    size_t record_bytes = repl_stream_offset(stream) - sender->sent_offset - excused_bytes(sender);
    if (record_bytes && record_bytes + stream->queued_bytes > stream->lag_limit_bytes) return "buffer-allowance";
    return !sender->is_file && is_over_output_limit(sender) ? "client-output-buffer-limit" : NULL;
}

static void drop_for_lag(sender *sender, const char *option) {
    buffer reason = {0};
    buffer_print(&reason, "%s, with %zu bytes still to be sent. To allow more, raise %s",
                 sender->is_synced ? "it has fallen too far behind" : "its full sync cannot keep up with the writes",
                 sender_unsent_bytes(sender), option);
    drop_at_level(sender, LOG_WARNING, buffer_text(&reason));
    buffer_free(&reason);
}

int64_t sender_send(sender *sender) {
    cluster_clock *clock = sender->stream->host.clock;
    if (!sender_is_replicating(sender)) {
        bool is_written = link_flush(&sender->link) && !sender->link.transport->congested;
        if (is_written && sender->state == REFUSING) sender_drop(sender, "it was refused");
        return NEVER;
    }

    bool has_room = write_all(sender);
    if (!link_has_output(&sender->link) && (has_room || !sender->is_file) &&
        clock->local_ms >= heartbeat_due_ms(sender)) {
        queue_heartbeat(sender);
        has_room = write_all(sender);
    }
    for (int64_t until_us = clock->local_us + sender->stream->slice_us; sender->snapshot; clock_tick(clock)) {
        if (!owes_chunk(sender) && (!has_room || clock->local_us >= until_us)) break;
        queue_chunk(sender);
        has_room = write_all(sender);
    }
    const char *option = passed_limit(sender);
    if (option) drop_for_lag(sender, option);
    if (option || !has_room) return NEVER;
    return sender->snapshot ? 0 : heartbeat_due_ms(sender);
}
