#include "replication/stream.h"

#include "common/time_slice.h"
#include "replication/feature_level.h"
#include "replication/lag/lag_limit.h"
#include "replication/sender.h"

/* A replica answers at least three heartbeats a second. */
enum { LIVE_FOR_MS = 1000 };

/* One that is reading acknowledges at least four times a second, even in the middle of a large frame. */
enum { READING_FOR_MS = 300 };

/* After a promotion the backlog may outgrow its size, but an idle node gives that memory back after this long. */
enum { IDLE_AFTER_MS = 5000 };

/* How long a replica that has left stays on the replica registry. */
enum { REMEMBERED_FOR_MS = 5 * 60 * 1000, REGISTRY_CHECK_MS = 100 };

enum { BULKY_RECORD_BYTES = 512 };

repl_stream *repl_stream_create(replication_host host, generator *generator) {
    repl_stream *created = memory_allocate(NULL, sizeof *created);
    *created = (repl_stream){
        .host = host, .backlog = backlog_make(host.meter), .slice_us = SHORTEST_SLICE_US, .frames.meter = host.meter};
    lineage_branch(&created->lineage, 0, generator);
    created->generator = generator;
    created->feature_level = FEATURE_LEVEL;
    vote_state_reset(&created->vote_state, generator);
    created->timeline.marks.meter = host.meter;
    created->created_us = host.clock->local_us;
    list_init(&created->senders);
    list_init(&created->registry);
    list_init(&created->files);
    batch_init(&created->unsealed, host.meter);
    batch_init(&created->chunk, host.meter);
    return created;
}

void repl_stream_destroy(repl_stream *stream) {
    sample_reports_stop(&stream->samples);
    repl_stream_drop_links(stream, "this node is stopping");
    stream->host.dataset->operations->set_journal(stream->host.dataset, NULL);
    replica_registry_forget(stream, NEVER);
    backlog_restart(&stream->backlog, 0);
    timeline_clear(&stream->timeline);
    batch_free(&stream->unsealed);
    batch_free(&stream->chunk);
    buffer_free(&stream->frames);
    memory_free(NULL, stream, sizeof *stream);
}

static void record_changes(repl_stream *stream) {
    stream->is_recording = true;
    bool makes_records = repl_stream_is_primary(stream) || stream->records_redis_commands;
    stream->host.dataset->operations->set_journal(stream->host.dataset, makes_records ? &stream->unsealed : NULL);
}

void repl_stream_set_follows_redis(repl_stream *stream, bool follows) {
    if (follows != stream->follows_redis) repl_stream_drop_links(stream, "the primary has changed");
    stream->follows_redis = follows;
    if (follows) stream->freshness.vouched_us = 0;
}

void repl_stream_record_redis_commands(repl_stream *stream, bool records) {
    if (records == stream->records_redis_commands) return;
    repl_stream_seal(stream);
    stream->records_redis_commands = records;
    record_changes(stream);
}

void repl_stream_start_recording(repl_stream *stream) {
    stream->records_until_ms = NEVER;
    record_changes(stream);
}

void repl_stream_record_for_a_while(repl_stream *stream) {
    stream->records_until_ms = stream->host.clock->local_ms + 1000 * stream->host.options->timeout_seconds;
}

/* From here on the data changes while the offset stands still. A fresh lineage keeps a node that has loaded one of this
 * one's files from resuming as if nothing had been written since. */
static void stop_recording(repl_stream *stream) {
    stream->is_recording = false;
    stream->host.dataset->operations->set_journal(stream->host.dataset, NULL);
    stream->lineage = (lineage){0};
    lineage_branch(&stream->lineage, repl_stream_offset(stream), stream->generator);
    backlog_restart(&stream->backlog, repl_stream_offset(stream));
    timeline_clear(&stream->timeline);
    batch_free(&stream->unsealed);
    buffer_free(&stream->frames);
}

static void drop_files(repl_stream *stream, const char *reason) {
    list_each (each, &stream->files, sender, node) sender_drop(each, reason);
}

static void tell_files_of_lineage(repl_stream *stream) {
    list_each (each, &stream->files, sender, node) sender_change_lineage(each);
}

/* A link learns the lineage only when it opens, so links are dropped when that changes. They resume. */
void repl_stream_promote(repl_stream *stream) {
    repl_stream_drop_links(stream, "this node has been promoted");
    if (!stream->host.dataset->is_whole) repl_stream_restart(stream, &(lineage){0}, 0);
    lineage_branch(&stream->lineage, repl_stream_offset(stream), stream->generator);
    stream->has_guessed_clock = stream->follows_redis = false;
    clock_run_on(stream->host.clock);
    stream->keeps_all_until_ms = stream->host.clock->local_ms + 1000 * stream->host.options->timeout_seconds;
    tell_files_of_lineage(stream);
    repl_stream_start_recording(stream);
}

void repl_stream_demote(repl_stream *stream) {
    stream->is_current = false;
    stream->is_unvouched = true;
    repl_stream_start_recording(stream);
}

bool repl_stream_follow_lineage(repl_stream *stream, const lineage *lineage) {
    bool has_changed = strcmp(lineage->histories[0].id, stream->lineage.histories[0].id) != 0;
    stream->lineage = *lineage;
    stream->is_unvouched = false;
    if (!has_changed) return false;
    repl_stream_drop_links(stream, "the primary has changed");
    replica_registry_forget(stream, NEVER);
    tell_files_of_lineage(stream);
    return true;
}

void repl_stream_restart(repl_stream *stream, const lineage *lineage, uint64_t offset) {
    repl_stream_drop_links(stream, "this node's data has been replaced");
    drop_files(stream, "this node's data has been replaced");
    replica_registry_forget(stream, NEVER);
    timeline_clear(&stream->timeline);
    stream->restarts++;
    stream->logged_end = 0;
    stream->is_unvouched = false;
    stream->lineage = *lineage;
    backlog_restart(&stream->backlog, offset);
}

/* The frame that holds them lies in the backlog, from `offset` on. */
static void note_records(repl_stream *stream, uint64_t offset, const Wire__Batch *records) {
    stream->recorded_ms = stream->host.clock->local_ms;
    bool has_stamp = !repl_stream_is_primary(stream) && records->vouched_us;
    timeline_mark(&stream->timeline, offset, has_stamp ? records->vouched_us : repl_stream_now_us(stream));
    list_each (each, &stream->senders, sender, node) sender_follow(each, records);
    list_each (each, &stream->files, sender, node) sender_follow(each, records);
}

void repl_stream_forward(repl_stream *stream, const records_frame *frame) {
    uint64_t offset = repl_stream_offset(stream);
    backlog_append(&stream->backlog, slice_first(frame->bytes, frame->value_at));
    if (frame->value.bytes) backlog_append_shared(&stream->backlog, segments_at(&frame->value, 0));
    backlog_append(&stream->backlog, slice_after(frame->bytes, frame->value_at));
    note_records(stream, offset, frame->records);
}

/* Packing straight into the backlog spares a copy of the data, but takes a call for each length and number. */
static void append_records(repl_stream *stream, Wire__Batch *records, const segment *value) {
    if (value || records->data.len > records->kinds.len * BULKY_RECORD_BYTES) {
        backlog_append_records(&stream->backlog, *records, value);
        return;
    }
    Wire__Down message = DOWN(RECORDS, records, records);
    frame_append(&stream->frames, &message.base);
    backlog_append(&stream->backlog, buffer_slice(&stream->frames));
    buffer_clear(&stream->frames);
}

static void seal_frame(repl_stream *stream, Wire__Batch records, const segment *value) {
    records.data_level = stream->data_level;
    records.vouched_us = repl_stream_vouch(stream);
    uint64_t offset = repl_stream_offset(stream);
    append_records(stream, &records, value);
    note_records(stream, offset, &records);
}

void repl_stream_seal(repl_stream *stream) {
    if (batch_is_empty(&stream->unsealed)) return;
    for (size_t i = 0; i < batch_frame_count(&stream->unsealed); i++)
        seal_frame(stream, batch_frame(&stream->unsealed, i), batch_frame_value(&stream->unsealed, i));
    batch_clear(&stream->unsealed);
}

void repl_stream_append_empty(repl_stream *stream) { seal_frame(stream, (Wire__Batch)WIRE__BATCH__INIT, NULL); }

void repl_stream_accept(repl_stream *stream, transport *transport, slice unsent, slice unread) {
    list_append(&stream->senders, &sender_create(stream, transport, unsent, unread)->node);
}

void repl_stream_accept_recall(repl_stream *stream, frame_link *link) {
    list_append(&stream->senders, &sender_create_for_recall(stream, link)->node);
}

sender *repl_stream_open_file(repl_stream *stream, transport *transport, file_content content) {
    repl_stream_seal(stream);
    record_changes(stream);
    sender *opened = sender_create_for_file(stream, transport, content);
    list_append(&stream->files, &opened->node);
    return opened;
}

size_t repl_stream_drop_links(repl_stream *stream, const char *reason) {
    size_t count = 0;
    list_each (each, &stream->senders, sender, node) {
        sender_drop(each, reason);
        count++;
    }
    return count;
}

void repl_stream_drop_ended_links(repl_stream *stream) {
    list_each (each, &stream->senders, sender, node)
        if (*each->link.ended) sender_drop(each, each->link.ended);
}

void repl_stream_receive(repl_stream *stream) {
    stream->turn_began_us = stream->host.clock->local_us;
    if (!stream->host.dataset->is_whole) {
        list_each (each, &stream->senders, sender, node)
            if (sender_is_replicating(each)) sender_drop(each, "this node has no data to pass on");
        drop_files(stream, "this node has no data to pass on");
    }
    list_each (each, &stream->senders, sender, node) sender_receive(each);
}

static reads_wanted own_reads_wanted(const repl_stream *stream) {
    read_interest interest = stream->host.dataset->operations->interest(stream->host.dataset);
    if (interest == IN_NO_READS) return (reads_wanted){0};
    return (reads_wanted){(uint32_t)stream->host.options->reads_bytes_per_second, interest == IN_EVERY_READ};
}

static void share_reads_budget(repl_stream *stream) {
    if (list_is_empty(&stream->senders)) return;
    reads_wanted share = repl_stream_is_primary(stream) ? own_reads_wanted(stream) : stream->reads_wanted;
    bool asks = share.bytes_per_second || share.with_repeats;
    if (!asks && !stream->has_asked_for_reads) return;
    stream->has_asked_for_reads = asks;
    uint32_t links = 0;
    list_each (each, &stream->senders, sender, node) links += sender_is_replicating(each);
    if (share.bytes_per_second && links) share.bytes_per_second = MAX(share.bytes_per_second / links, 1);
    list_each (each, &stream->senders, sender, node) sender_ask_for_reads(each, share);
}

static size_t longest_lag_bytes(const repl_stream *stream, const list_node *senders) {
    uint64_t oldest = repl_stream_offset(stream);
    list_each (each, senders, sender, node)
        if (sender_is_replicating(each)) oldest = MIN(oldest, each->sent_offset);
    return repl_stream_offset(stream) - oldest;
}

size_t repl_stream_longest_lag_bytes(const repl_stream *stream) {
    bool is_all_sent = stream->least_sent_offset == repl_stream_offset(stream);
    return MAX(is_all_sent ? 0 : longest_lag_bytes(stream, &stream->senders),
               longest_lag_bytes(stream, &stream->files));
}

static void trim_backlog(repl_stream *stream) {
    uint64_t kept_bytes = MIN((size_t)stream->host.options->backlog_bytes, stream->lag_limit_bytes);
    bool is_idle = stream->host.clock->local_ms - stream->recorded_ms > IDLE_AFTER_MS;
    bool has_grown =
        repl_stream_offset(stream) - stream->backlog.start > (is_idle ? kept_bytes : stream->lag_limit_bytes);
    if (has_grown) stream->keeps_all_until_ms = 0;
    if (stream->host.clock->local_ms < stream->keeps_all_until_ms) return;
    uint64_t kept_from =
        backlog_skip_shared(&stream->backlog, repl_stream_offset(stream) - MIN(repl_stream_offset(stream), kept_bytes));
    backlog_forget_before(&stream->backlog,
                          MIN(kept_from, repl_stream_offset(stream) - repl_stream_longest_lag_bytes(stream)));
}

static void forget_replicas_that_left(repl_stream *stream) {
    int64_t now_ms = stream->host.clock->local_ms;
    if (now_ms - stream->registry_checked_ms < REGISTRY_CHECK_MS) return;
    stream->registry_checked_ms = now_ms;
    replica_registry_forget(stream, now_ms - MAX(REMEMBERED_FOR_MS, 1000 * stream->host.options->timeout_seconds));
}

int64_t repl_stream_send(repl_stream *stream) {
    repl_stream_seal(stream);
    if (stream->is_recording && stream->host.clock->local_ms >= stream->records_until_ms &&
        list_is_empty(&stream->files))
        stop_recording(stream);
    share_reads_budget(stream);
    stream->slice_us = time_slice_us(repl_stream_turn_us(stream));
    int64_t next_ms = NEVER;
    list_each (each, &stream->senders, sender, node) {
        int64_t wanted_ms = sender_send(each);
        next_ms = MIN(next_ms, wanted_ms);
    }
    stream->least_sent_offset = repl_stream_offset(stream) - repl_stream_longest_lag_bytes(stream);
    trim_backlog(stream);
    forget_replicas_that_left(stream);
    return next_ms;
}

void repl_stream_ask_for_acknowledgements(repl_stream *stream) {
    list_each (each, &stream->senders, sender, node) each->wants_acknowledgement = true;
}

size_t repl_stream_count_acknowledged(const repl_stream *stream, uint64_t offset) {
    size_t count = 0;
    list_each (each, &stream->senders, sender, node) count += each->is_synced && each->acknowledged_offset >= offset;
    return count;
}

size_t repl_stream_count_logged(const repl_stream *stream, uint64_t offset) {
    size_t count = 0;
    list_each (each, &stream->senders, sender, node) count += each->is_synced && each->logged_end > offset;
    return count;
}

bool repl_stream_has_live_replica_behind(const repl_stream *stream, size_t bytes) {
    uint64_t offset = repl_stream_unsealed_offset(stream);
    list_each (each, &stream->senders, sender, node)
        if (sender_is_replicating(each) && offset - each->acknowledged_offset > bytes &&
            stream->host.clock->local_ms - each->heard_ms < LIVE_FOR_MS)
            return true;
    return false;
}

bool repl_stream_has_reader_past(const repl_stream *stream, size_t percent) {
    list_each (each, &stream->senders, sender, node)
        if (sender_is_replicating(each) && stream->turn_began_us / 1000 - each->heard_ms < READING_FOR_MS &&
            sender_unsent_bytes(each) > lag_limit_bytes(each) / 100 * percent)
            return true;
    return false;
}

int64_t repl_stream_count_good_replicas(const repl_stream *stream) {
    int64_t count = 0, now_ms = stream->host.clock->local_ms;
    list_each (each, &stream->senders, sender, node)
        count += each->is_synced && sender_is_replicating(each) &&
                 (now_ms - each->heard_ms) / 1000 <= stream->host.options->min_replicas_lag_seconds;
    return count;
}
