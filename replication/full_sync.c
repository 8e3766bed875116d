#include "replication/full_sync.h"

/* A list that is used as a queue is sent whole only if its cutting gains on its growth, so that counts this many times.
 */
enum { LIST_GROWTH_FACTOR = 3 };

/* A snapshot with fewer bytes of records is not oversized, however small the data. */
enum { SMALLEST_OVERSIZE_BYTES = 8 * MIB };

static dataset *dataset_of(const sender *sender) { return sender->stream->host.dataset; }

void full_sync_begin(sender *sender) {
    sender->scan.start_offset = repl_stream_offset(sender->stream);
    sender->snapshot = dataset_of(sender)->operations->open_snapshot(dataset_of(sender));
}

void full_sync_end(sender *sender) {
    if (sender->snapshot) dataset_of(sender)->operations->close_snapshot(sender->snapshot);
    sender->snapshot = NULL;
}

void full_sync_follow(sender *sender, const Wire__Batch *records) {
    if (!sender->snapshot) return;
    sender->scan.added_bytes +=
        dataset_of(sender)->operations->follow_snapshot(sender->snapshot, batch_read_message(records));
}

void full_sync_queue_chunk(sender *sender) {
    batch *chunk = &sender->stream->chunk;
    bool has_more = dataset_of(sender)->operations->cut_snapshot(sender->snapshot, chunk);
    for (size_t i = 0; !batch_is_empty(chunk) && i < batch_frame_count(chunk); i++) {
        Wire__Batch records = batch_frame(chunk, i);
        sender->scan.cut_bytes += sender_queue(sender, (Wire__Down)DOWN(CHUNK, chunk, &records));
    }
    batch_clear(chunk);
    if (has_more) return;

    Wire__SyncDone done = WIRE__SYNC_DONE__INIT;
    done.offset = repl_stream_offset(sender->stream);
    sender_queue(sender, (Wire__Down)DOWN(SYNC_DONE, sync_done, &done));
    full_sync_end(sender);
    batch_free(chunk);
    sender->state = STREAMING;
}

uint32_t full_sync_percent(const sender *sender) {
    if (sender->is_synced) return 100;
    return sender->snapshot ? MIN(99, dataset_of(sender)->operations->snapshot_percent(sender->snapshot)) : 99;
}

static uint64_t scanned_record_bytes(const sender *sender) {
    return repl_stream_offset(sender->stream) - sender->scan.start_offset;
}

/* Waiting chunks take at most half of the lag that is allowed. Records then have to fill the other half before the link
 * is dropped, so until then it still carries as many bytes of chunks as of records. */
bool full_sync_owes_chunk(const sender *sender) {
    uint64_t due_bytes = scanned_record_bytes(sender) / 3 * 2 + LIST_GROWTH_FACTOR * sender->scan.added_bytes;
    return sender->scan.cut_bytes < due_bytes && sender->stream->queued_bytes < sender->stream->lag_limit_bytes / 2;
}

bool full_sync_is_oversized(const sender *sender) {
    size_t data_bytes =
        MAX(dataset_of(sender)->operations->size(dataset_of(sender)).used_bytes, sender->scan.cut_bytes);
    return scanned_record_bytes(sender) > MAX(data_bytes / 4 * 7, SMALLEST_OVERSIZE_BYTES);
}
