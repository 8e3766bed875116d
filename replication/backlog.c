#include "replication/backlog.h"

#include "common/invariant.h"

/* Blocks start at multiples of their size, so an offset says where it lies. */
enum { BLOCK_BYTES = 128 * KIB };

static size_t block_index(const backlog *backlog, uint64_t offset) {
    return offset / BLOCK_BYTES - backlog->start / BLOCK_BYTES;
}

static char *byte_at(const backlog *backlog, uint64_t offset) {
    return BUFFER_ITEMS(&backlog->blocks, char *)[block_index(backlog, offset)] + offset % BLOCK_BYTES;
}

static void free_first_blocks(backlog *backlog, size_t count) {
    count = MIN(count, BUFFER_COUNT(&backlog->blocks, char *));
    for (size_t i = 0; i < count; i++) {
        char *block = BUFFER_ITEMS(&backlog->blocks, char *)[i];
        backlog->block_count -= block != NULL;
        memory_free(backlog->blocks.meter, block, BLOCK_BYTES);
    }
    buffer_remove_first(&backlog->blocks, count * sizeof(char *));
}

void backlog_restart(backlog *backlog, uint64_t offset) {
    free_first_blocks(backlog, SIZE_MAX);
    buffer_free(&backlog->blocks);
    segments_clear(&backlog->shared);
    backlog->start = backlog->end = offset;
}

size_t backlog_held_bytes(const backlog *backlog) {
    return backlog->block_count * BLOCK_BYTES + backlog->blocks.capacity;
}

static void add_last_block(backlog *backlog) {
    while (block_index(backlog, backlog->end) > BUFFER_COUNT(&backlog->blocks, char *))
        *BUFFER_PUSH(&backlog->blocks, char *) = NULL;
    *BUFFER_PUSH(&backlog->blocks, char *) = memory_allocate(backlog->blocks.meter, BLOCK_BYTES);
    backlog->block_count++;
}

void backlog_append(backlog *backlog, slice bytes) {
    while (bytes.length) {
        if (block_index(backlog, backlog->end) >= BUFFER_COUNT(&backlog->blocks, char *)) add_last_block(backlog);
        slice part = slice_first(bytes, BLOCK_BYTES - backlog->end % BLOCK_BYTES);
        slice_copy(byte_at(backlog, backlog->end), part);
        backlog->end += part.length;
        bytes = slice_after(bytes, part.length);
    }
}

void backlog_append_shared(backlog *backlog, const segment *value) {
    segments_append(&backlog->shared, (segment){value->blob, value->bytes, backlog->end});
    backlog->end += value->bytes.length;
}

typedef struct backlog_sink {
    ProtobufCBuffer base;
    backlog *backlog;
    ProtobufCBinaryData data; /* as the message has it, with the length of the shared value */
    const segment *value;
} backlog_sink;

/* protobuf-c hands over a field of bytes in one call, without reading it. */
static void append_part(ProtobufCBuffer *base, size_t length, const uint8_t *bytes) {
    const backlog_sink *sink = CONTAINER_OF(base, backlog_sink, base);
    const segment *value = bytes == sink->data.data && length == sink->data.len ? sink->value : NULL;
    backlog_append(sink->backlog, (slice){(const char *)bytes, length - (value ? value->bytes.length : 0)});
    if (value) backlog_append_shared(sink->backlog, value);
}

void backlog_append_records(backlog *backlog, Wire__Batch records, const segment *value) {
    if (value) records.data.len += value->bytes.length;
    Wire__Down message = DOWN(RECORDS, records, &records);
    frame_write(&(backlog_sink){{append_part}, backlog, records.data, value}.base, &message.base);
}

static uint64_t end_of(const segment *value) { return value->position + value->bytes.length; }

segment backlog_read(const backlog *backlog, uint64_t from, uint64_t to) {
    INVARIANT(backlog->start <= from && from < to && to <= backlog->end);
    size_t begun = segments_count_up_to(&backlog->shared, from);
    const segment *last = begun ? segments_at(&backlog->shared, begun - 1) : NULL;
    if (last && from < end_of(last))
        return (segment){last->blob, slice_first(slice_after(last->bytes, from - last->position), to - from), from};
    if (begun < segments_count(&backlog->shared)) to = MIN(to, segments_at(&backlog->shared, begun)->position);
    return (segment){NULL, {byte_at(backlog, from), MIN(to - from, BLOCK_BYTES - from % BLOCK_BYTES)}, from};
}

uint64_t backlog_skip_shared(const backlog *backlog, uint64_t offset) {
    size_t begun = segments_count_up_to(&backlog->shared, offset);
    return begun ? MAX(offset, end_of(segments_at(&backlog->shared, begun - 1))) : offset;
}

void backlog_forget_before(backlog *backlog, uint64_t offset) {
    if (offset <= backlog->start) return;
    free_first_blocks(backlog, block_index(backlog, offset));
    while (backlog->shared.bytes && end_of(segments_at(&backlog->shared, 0)) <= offset)
        segments_drop_bytes(&backlog->shared, segments_at(&backlog->shared, 0)->bytes.length);
    backlog->start = offset;
}
