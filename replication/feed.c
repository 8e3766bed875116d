#include "replication/feed.h"

#include "common/time_slice.h"
#include "replication/sender.h"

/* A replica answers at least three heartbeats a second. */
enum { LIVE_FOR_MS = 1000 };

/* One that is reading acknowledges at least four times a second, even in the middle of a large frame. */
enum { READING_FOR_MS = 300 };

/* After a promotion the backlog may outgrow its size, but an idle node gives that memory back after this long. */
enum { IDLE_AFTER_MS = 5000 };

/* How long a replica that has left stays on the roll. */
enum { REMEMBERED_FOR_MS = 5 * 60 * 1000 };

enum { BULKY_RECORD_BYTES = 512 };

feed *feed_create(replication_host host, generator *generator) {
    feed *created = memory_allocate(NULL, sizeof *created);
    *created = (feed){.host = host,
                      .backlog = backlog_make(host.meter),
                      .is_primary = true,
                      .slice_us = SHORTEST_SLICE_US,
                      .frames.meter = host.meter};
    line_branch(&created->line, 0, generator);
    created->generator = generator;
    created->standing.id = random_next(generator) | 1;
    created->timeline.marks.meter = host.meter;
    created->created_us = host.clock->local_us;
    list_init(&created->senders);
    list_init(&created->roll);
    list_init(&created->files);
    batch_init(&created->unsealed, host.meter);
    batch_init(&created->chunk, host.meter);
    return created;
}

void feed_destroy(feed *feed) {
    feed_drop_links(feed, "this node is stopping");
    feed->host.dataset->operations->set_journal(feed->host.dataset, NULL);
    roll_forget(feed, NEVER);
    backlog_restart(&feed->backlog, 0);
    timeline_clear(&feed->timeline);
    batch_free(&feed->unsealed);
    batch_free(&feed->chunk);
    buffer_free(&feed->frames);
    memory_free(NULL, feed, sizeof *feed);
}

static void record_changes(feed *feed) {
    feed->is_recording = true;
    feed->host.dataset->operations->set_journal(feed->host.dataset, feed->is_primary ? &feed->unsealed : NULL);
}

void feed_start_recording(feed *feed) {
    feed->records_until_ms = NEVER;
    record_changes(feed);
}

void feed_record_for_a_while(feed *feed) {
    feed->records_until_ms = feed->host.clock->local_ms + 1000 * feed->host.options->timeout_seconds;
}

/* From here on the data changes while the offset stands still. A fresh line keeps a node that has loaded one of this
 * one's files from resuming as if nothing had been written since. */
static void stop_recording(feed *feed) {
    feed->is_recording = false;
    feed->host.dataset->operations->set_journal(feed->host.dataset, NULL);
    feed->line = (history_line){0};
    line_branch(&feed->line, feed_offset(feed), feed->generator);
    backlog_restart(&feed->backlog, feed_offset(feed));
    timeline_clear(&feed->timeline);
    batch_free(&feed->unsealed);
    buffer_free(&feed->frames);
}

static void drop_files(feed *feed, const char *reason) {
    list_each (each, &feed->files, sender, node) sender_drop(each, reason);
}

static void tell_files_of_line(feed *feed) {
    list_each (each, &feed->files, sender, node) sender_change_line(each);
}

/* A link learns the line only when it opens, so links are dropped when the line changes. They resume. */
void feed_promote(feed *feed) {
    feed_drop_links(feed, "this node has been promoted");
    if (!feed->host.dataset->is_whole) feed_restart(feed, &(history_line){0}, 0);
    line_branch(&feed->line, feed_offset(feed), feed->generator);
    feed->is_primary = true;
    feed->has_guessed_clock = false;
    clock_run_on(feed->host.clock);
    feed->keeps_all_until_ms = feed->host.clock->local_ms + 1000 * feed->host.options->timeout_seconds;
    tell_files_of_line(feed);
    feed_start_recording(feed);
}

void feed_demote(feed *feed) {
    feed_seal(feed);
    feed_vouch(feed);
    feed->is_primary = feed->is_current = false;
    feed->is_unvouched = true;
    feed_start_recording(feed);
}

bool feed_follow_line(feed *feed, const history_line *line) {
    bool has_changed = strcmp(line->histories[0].id, feed->line.histories[0].id) != 0;
    feed->line = *line;
    feed->is_unvouched = false;
    if (!has_changed) return false;
    feed_drop_links(feed, "the primary has changed");
    roll_forget(feed, NEVER);
    tell_files_of_line(feed);
    return true;
}

void feed_restart(feed *feed, const history_line *line, uint64_t offset) {
    feed_drop_links(feed, "this node's data has been replaced");
    drop_files(feed, "this node's data has been replaced");
    roll_forget(feed, NEVER);
    timeline_clear(&feed->timeline);
    feed->restarts++;
    feed->is_unvouched = false;
    feed->line = *line;
    backlog_restart(&feed->backlog, offset);
}

/* The frame that holds them lies in the backlog, from `offset` on. */
static void note_records(feed *feed, uint64_t offset, const Wire__Batch *records) {
    feed->recorded_ms = feed->host.clock->local_ms;
    bool has_stamp = !feed->is_primary && records->vouched_us;
    timeline_mark(&feed->timeline, offset, has_stamp ? records->vouched_us : feed_now_us(feed));
    list_each (each, &feed->senders, sender, node) sender_follow(each, records);
    list_each (each, &feed->files, sender, node) sender_follow(each, records);
}

void feed_forward(feed *feed, const records_frame *frame) {
    uint64_t offset = feed_offset(feed);
    backlog_append(&feed->backlog, slice_first(frame->bytes, frame->value_at));
    if (frame->value.bytes) backlog_append_shared(&feed->backlog, segments_at(&frame->value, 0));
    backlog_append(&feed->backlog, slice_after(frame->bytes, frame->value_at));
    note_records(feed, offset, frame->records);
}

/* Packing straight into the backlog spares a copy of the data, but takes a call for each length and number. */
static void append_records(feed *feed, Wire__Batch *records, const segment *value) {
    if (value || records->data.len >= records->kinds.len * BULKY_RECORD_BYTES) {
        backlog_append_records(&feed->backlog, *records, value);
        return;
    }
    Wire__Down message = DOWN(RECORDS, records, records);
    frame_append(&feed->frames, &message.base);
    backlog_append(&feed->backlog, buffer_slice(&feed->frames));
    buffer_clear(&feed->frames);
}

void feed_seal(feed *feed) {
    if (batch_is_empty(&feed->unsealed)) return;
    for (size_t i = 0; i < batch_frame_count(&feed->unsealed); i++) {
        Wire__Batch records = batch_frame(&feed->unsealed, i);
        records.vouched_us = feed_vouch(feed);
        uint64_t offset = feed_offset(feed);
        append_records(feed, &records, batch_frame_value(&feed->unsealed, i));
        note_records(feed, offset, &records);
    }
    batch_clear(&feed->unsealed);
}

void feed_accept(feed *feed, transport *transport, slice unsent, slice unread) {
    list_append(&feed->senders, &sender_create(feed, transport, unsent, unread)->node);
}

void feed_accept_recall(feed *feed, frame_link *link) {
    list_append(&feed->senders, &sender_create_for_recall(feed, link)->node);
}

sender *feed_open_file(feed *feed, transport *transport, file_content content) {
    feed_seal(feed);
    record_changes(feed);
    sender *opened = sender_create_for_file(feed, transport, content);
    list_append(&feed->files, &opened->node);
    return opened;
}

size_t feed_drop_links(feed *feed, const char *reason) {
    size_t count = 0;
    list_each (each, &feed->senders, sender, node) {
        sender_drop(each, reason);
        count++;
    }
    return count;
}

void feed_receive(feed *feed) {
    feed->turn_began_us = feed->host.clock->local_us;
    if (!feed->host.dataset->is_whole) {
        list_each (each, &feed->senders, sender, node)
            if (sender_is_fed(each)) sender_drop(each, "this node has no data to pass on");
        drop_files(feed, "this node has no data to pass on");
    }
    list_each (each, &feed->senders, sender, node) sender_receive(each);
}

static reads_wanted own_reads_wanted(const feed *feed) {
    read_interest interest = feed->host.dataset->operations->interest(feed->host.dataset);
    if (interest == IN_NO_READS) return (reads_wanted){0};
    return (reads_wanted){(uint32_t)feed->host.options->reads_bytes_per_second, interest == IN_EVERY_READ};
}

static void share_reads_budget(feed *feed) {
    if (list_is_empty(&feed->senders)) return;
    reads_wanted share = feed->is_primary ? own_reads_wanted(feed) : feed->reads_wanted;
    uint32_t links = 0;
    list_each (each, &feed->senders, sender, node) links += sender_is_fed(each);
    if (share.bytes_per_second && links) share.bytes_per_second = MAX(share.bytes_per_second / links, 1);
    list_each (each, &feed->senders, sender, node) sender_ask_for_reads(each, share);
}

static size_t longest_lag_bytes(const feed *feed, const list_node *senders) {
    uint64_t oldest = feed_offset(feed);
    list_each (each, senders, sender, node)
        if (sender_is_fed(each)) oldest = MIN(oldest, each->sent_offset);
    return feed_offset(feed) - oldest;
}

size_t feed_longest_lag_bytes(const feed *feed) {
    return MAX(longest_lag_bytes(feed, &feed->senders), longest_lag_bytes(feed, &feed->files));
}

static void trim_backlog(feed *feed) {
    uint64_t kept_bytes = MIN((size_t)feed->host.options->backlog_bytes, feed->lag_limit_bytes);
    bool is_idle = feed->host.clock->local_ms - feed->recorded_ms > IDLE_AFTER_MS;
    bool has_grown = feed_offset(feed) - feed->backlog.start > (is_idle ? kept_bytes : feed->lag_limit_bytes);
    if (has_grown) feed->keeps_all_until_ms = 0;
    if (feed->host.clock->local_ms < feed->keeps_all_until_ms) return;
    uint64_t kept_from = backlog_skip_shared(&feed->backlog, feed_offset(feed) - MIN(feed_offset(feed), kept_bytes));
    backlog_forget_before(&feed->backlog, MIN(kept_from, feed_offset(feed) - feed_longest_lag_bytes(feed)));
}

int64_t feed_send(feed *feed) {
    feed_seal(feed);
    if (feed->is_recording && feed->host.clock->local_ms >= feed->records_until_ms && list_is_empty(&feed->files))
        stop_recording(feed);
    share_reads_budget(feed);
    feed->slice_us = time_slice_us(feed_turn_us(feed));
    int64_t next_ms = NEVER;
    list_each (each, &feed->senders, sender, node) {
        int64_t wanted_ms = sender_send(each);
        next_ms = MIN(next_ms, wanted_ms);
    }
    trim_backlog(feed);
    roll_forget(feed, feed->host.clock->local_ms - REMEMBERED_FOR_MS);
    return next_ms;
}

void feed_ask_for_acknowledgements(feed *feed) {
    list_each (each, &feed->senders, sender, node) each->wants_acknowledgement = true;
}

size_t feed_count_acknowledged(const feed *feed, uint64_t offset) {
    size_t count = 0;
    list_each (each, &feed->senders, sender, node) count += each->is_synced && each->acknowledged_offset >= offset;
    return count;
}

bool feed_has_live_replica_behind(const feed *feed, size_t bytes) {
    uint64_t offset = feed_unsealed_offset(feed);
    list_each (each, &feed->senders, sender, node)
        if (sender_is_fed(each) && offset - each->acknowledged_offset > bytes &&
            feed->host.clock->local_ms - each->heard_ms < LIVE_FOR_MS)
            return true;
    return false;
}

bool feed_has_reader_past(const feed *feed, size_t percent) {
    list_each (each, &feed->senders, sender, node)
        if (sender_is_fed(each) && feed->turn_began_us / 1000 - each->heard_ms < READING_FOR_MS &&
            sender_unsent_bytes(each) > sender_lag_limit_bytes(each) / 100 * percent)
            return true;
    return false;
}
