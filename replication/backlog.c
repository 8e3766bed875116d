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
    for (size_t i = 0; i < count; i++)
        memory_free(backlog->blocks.meter, BUFFER_ITEMS(&backlog->blocks, char *)[i], BLOCK_BYTES);
    buffer_remove_first(&backlog->blocks, count * sizeof(char *));
}

void backlog_restart(backlog *backlog, uint64_t offset) {
    free_first_blocks(backlog, BUFFER_COUNT(&backlog->blocks, char *));
    buffer_free(&backlog->blocks);
    backlog->start = backlog->end = offset;
}

size_t backlog_held_bytes(const backlog *backlog) {
    return BUFFER_COUNT(&backlog->blocks, char *) * BLOCK_BYTES + backlog->blocks.capacity;
}

void backlog_append(backlog *backlog, slice bytes) {
    while (bytes.length) {
        if (block_index(backlog, backlog->end) == BUFFER_COUNT(&backlog->blocks, char *))
            *BUFFER_PUSH(&backlog->blocks, char *) = memory_allocate(backlog->blocks.meter, BLOCK_BYTES);
        slice part = slice_first(bytes, BLOCK_BYTES - backlog->end % BLOCK_BYTES);
        slice_copy(byte_at(backlog, backlog->end), part);
        backlog->end += part.length;
        bytes = slice_after(bytes, part.length);
    }
}

typedef struct backlog_sink {
    ProtobufCBuffer base;
    backlog *backlog;
} backlog_sink;

static void append_part(ProtobufCBuffer *sink, size_t length, const uint8_t *bytes) {
    backlog_append(CONTAINER_OF(sink, backlog_sink, base)->backlog, (slice){(const char *)bytes, length});
}

void backlog_append_frame(backlog *backlog, const ProtobufCMessage *message) {
    frame_write(&(backlog_sink){{append_part}, backlog}.base, message);
}

slice backlog_read(const backlog *backlog, uint64_t from, uint64_t to) {
    INVARIANT(backlog->start <= from && from < to && to <= backlog->end);
    return (slice){byte_at(backlog, from), MIN(to - from, BLOCK_BYTES - from % BLOCK_BYTES)};
}

void backlog_forget_before(backlog *backlog, uint64_t offset) {
    if (offset <= backlog->start) return;
    free_first_blocks(backlog, block_index(backlog, offset));
    backlog->start = offset;
}
