/* Gathers a sender's frames into blocks, and hands them to a disk thread. */
#include "server/persist/writer.h"

#include "common/invariant.h"
#include "common/time_slice.h"

/* The sender has to wait once this much is gathered. So this is about the size of a block, and half of a writer's
 * memory. */
enum { GATHERED_BYTES = 192 * KIB, LOG_GATHERED_BYTES = MIB };

/* A turn starts at most one job, so a lagging file or a long turn needs a larger job. The extra is at most
 * EXTRA_LIMIT_BYTES, and at most 1/EXTRA_LIMIT_PART of what the backlog may hold. */
enum { EXTRA_LIMIT_BYTES = 16 * MIB, EXTRA_LIMIT_PART = 32 };

/* About how fast a snapshot is encoded. */
enum { SNAPSHOT_BYTES_PER_US = 512 };

static size_t block_bytes(const writer *writer) {
    return writer->sender->state == SENDING_SNAPSHOT ? GATHERED_BYTES : LOG_GATHERED_BYTES;
}

static size_t ready_bytes(const writer *writer) {
    return writer->whole_bytes + writer->shared.bytes - writer->unfinished_shared_bytes;
}

bool writer_has_full_block(const writer *writer) { return ready_bytes(writer) >= block_bytes(writer); }

static void update_congestion(writer *writer) {
    writer->transport.congested = ready_bytes(writer) >= block_bytes(writer) + writer->extra_bytes;
}

static void size_next_job(writer *writer) {
    const repl_stream *stream = writer->host.stream;
    size_t wanted_bytes = 2 * sender_unsent_bytes(writer->sender) +
                          SNAPSHOT_BYTES_PER_US * (size_t)(stream->slice_us - SHORTEST_SLICE_US);
    writer->extra_bytes = MIN(wanted_bytes, MIN(EXTRA_LIMIT_BYTES, stream->lag_limit_bytes / EXTRA_LIMIT_PART));
    update_congestion(writer);
}

static writer *writer_of(transport *transport) { return CONTAINER_OF(transport, writer, transport); }

static void count_whole_frames(writer *writer) {
    for (;;) {
        slice rest = slice_after(buffer_slice(&writer->gathered), writer->whole_bytes);
        if (frame_bytes(rest) > rest.length + writer->unfinished_shared_bytes) break;
        writer->whole_bytes += frame_bytes(rest) - writer->unfinished_shared_bytes;
        writer->unfinished_shared_bytes = 0;
    }
    update_congestion(writer);
}

/* The transport's `write`. It accepts all bytes, so the sender never splits a frame that it made itself. Only a frame
 * from the backlog can come in parts, which is why writer_gather can subtract the unfinished bytes from the offset. */
static size_t take_bytes(transport *transport, slice bytes) {
    buffer_append(&writer_of(transport)->gathered, bytes);
    count_whole_frames(writer_of(transport));
    return bytes.length;
}

/* The transport's `write_shared`: takes a reference to a large value. Only a whole frame makes the writer congested, so
 * the rest of the value's frame follows at once. */
static void take_shared(transport *transport, segment value) {
    writer *writer = writer_of(transport);
    value.position = writer->gathered.length;
    segments_append(&writer->shared, value);
    writer->unfinished_shared_bytes = value.bytes.length;
    count_whole_frames(writer);
}

static void set_reading(transport *transport, bool reading) { (void)transport, (void)reading; }

static void lose_sender(transport *transport) { writer_of(transport)->sender = NULL; }

static const transport_operations operations = {take_bytes, set_reading, lose_sender, .write_shared = take_shared};

static writer *writer_create(writer_host host, disk_file file, file_content content) {
    meter *meter = host.stream->host.meter;
    writer *created = memory_allocate(meter, sizeof *created);
    *created = (writer){.host = host,
                        .transport = {&operations, .descriptor = -1},
                        .gathered.meter = meter,
                        .shared.items.meter = meter,
                        .file = file,
                        .job = {.frames.meter = meter, .shared.items.meter = meter},
                        .file_bytes = file.position.bytes};
    created->sender = repl_stream_open_file(host.stream, &created->transport, content);
    created->whole_offset = repl_stream_offset(host.stream);
    return created;
}

writer *writer_create_temp(writer_host host, const files *files, file_kind kind) {
    return writer_create(host, (disk_file){files, kind, .is_temp = true, .descriptor = -1}, SNAPSHOT_AND_RECORDS);
}

writer *writer_continue_log(writer_host host, const files *files, file_position end) {
    return writer_create(host, (disk_file){files, LOG_FILE, .descriptor = -1, .position = end}, RECORDS_ONLY);
}

void writer_stop_gathering(writer *writer) {
    if (writer->sender) sender_drop(writer->sender, "its file is complete or given up");
}

void writer_discard(writer *writer) {
    writer->whole_bytes = writer->gathered.length = 0;
    segments_clear(&writer->shared);
}

void writer_destroy(writer *writer) {
    INVARIANT(!writer->is_busy);
    writer_stop_gathering(writer);
    disk_run(&writer->file, NULL, 0, DISK_CLOSE);
    list_remove(&writer->node);
    buffer_free(&writer->gathered);
    segments_clear(&writer->shared);
    buffer_free(&writer->job.frames);
    memory_free(writer->host.stream->host.meter, writer, sizeof *writer);
}

int64_t writer_gather(writer *writer) {
    if (writer->sender) size_next_job(writer);
    int64_t next_ms = writer->sender ? sender_send(writer->sender) : NEVER;
    if (writer->sender)
        writer->whole_offset = writer->sender->sent_offset - (writer->gathered.length - writer->whole_bytes);
    return next_ms;
}

bool writer_has_caught_up(const writer *writer) {
    const sender *sender = writer->sender;
    return sender && sender->state == STREAMING && !link_has_output(&sender->link) &&
           writer->whole_offset == repl_stream_offset(writer->host.stream);
}

static void run_job(void *argument) {
    writer *writer = argument;
    buffer parts = {0};
    segments_interleave(&writer->job.shared, buffer_slice(&writer->job.frames), &parts);
    disk_run(&writer->file, BUFFER_ITEMS(&parts, segment), BUFFER_COUNT(&parts, segment), writer->job.steps);
    buffer_free(&parts);
}

static void finish_job(void *argument) {
    writer *writer = argument;
    writer->is_busy = false;
    segments_clear(&writer->job.shared);
    if (writer->file.failed_to) return;
    writer->file_bytes = writer->file.position.bytes;
    writer->is_synced = writer->job.steps & DISK_SYNC;
    if (writer->is_synced) writer->synced_offset = writer->job.offset;
    if (writer->sender && writer->sender->snapshot)
        writer->job.frames.length = 0; /* it is about to be filled again */
    else
        buffer_clear(&writer->job.frames);
}

void writer_submit(writer *writer, unsigned steps) {
    INVARIANT(!writer->is_busy && !writer->unfinished_shared_bytes);
    buffer frames = writer->gathered;
    writer->gathered = writer->job.frames;
    buffer_append(&writer->gathered, slice_after(buffer_slice(&frames), writer->whole_bytes));
    frames.length = writer->whole_bytes;
    writer->whole_bytes = 0;
    writer->transport.congested = false;

    writer->job.frames = frames;
    writer->job.shared = writer->shared;
    writer->shared = (segment_list){.items.meter = frames.meter};
    writer->job.steps = steps;
    writer->job.offset = writer->whole_offset;
    writer->is_busy = true;
    writer->host.offload(writer->host.context, run_job, finish_job, writer);
}
